"""The settings that every peer is given, and how Vowpal Wabbit is told them."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

DATATABLE = Path(__file__).parents[1] / ".venv" / "datatable"  # the environment that `make bench` gives it
VW = (sys.executable, "-m", "bench.vw")
RATES = {"alpha": 0.05, "beta": 1.0, "l1": 1.0, "l2": 1.0}  # for us and for every peer
FEW_ROWS = 1000

_BITS = 24
_FEW_BITS = 18  # VW's default. A larger table would cost a small log more than its rows do


def bits(rows: int | None) -> int:
    return _FEW_BITS if rows and rows <= FEW_ROWS else _BITS


def vw_ftrl(rates: Mapping[str, float] = RATES, rows: int | None = None) -> tuple[str, ...]:
    """The flags for logistic FTRL, less its input and output."""
    flags = {"alpha": "--ftrl_alpha", "beta": "--ftrl_beta", "l1": "--l1", "l2": "--l2"}
    settings = (f"{flags[name]}={value}" for name, value in rates.items())
    return "--ftrl", *settings, "--loss_function=logistic", "--link=logistic", "-b", str(bits(rows))


def vw_summary(stderr: str, name: str) -> float:
    return float(dict(re.findall(r"^([a-z ]+) = (\S+)", stderr, re.MULTILINE))[name])


def vw_loss(stderr: str, rows: int) -> float:
    """VW's progressive log loss. It can read nothing and still succeed, so its row count is checked."""
    if (read := vw_summary(stderr, "number of examples")) != rows:
        raise RuntimeError(f"VW read {read:.0f} rows of {rows}.")
    return vw_summary(stderr, "average loss")
