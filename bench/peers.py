"""Vowpal Wabbit and datatable, each run the fastest way that we found."""

import re
import sys
import time
from collections.abc import Mapping

VW = (sys.executable, "-m", "vowpalwabbit")
RATES = {"alpha": 0.05, "beta": 1.0, "l1": 1.0, "l2": 1.0}  # for us and for every peer
BITS = 24


def vw_ftrl(rates: Mapping[str, float] = RATES) -> tuple[object, ...]:
    """The command for logistic FTRL, less its input and output."""
    flags = {"alpha": "--ftrl_alpha", "beta": "--ftrl_beta", "l1": "--l1", "l2": "--l2"}
    settings = (f"{flags[name]}={value}" for name, value in rates.items())
    return (*VW, "--ftrl", *settings, "--loss_function=logistic", "--link=logistic", "-b", BITS)


def vw_loss(stderr: str, rows: int) -> float:
    """VW's progressive log loss. It can read nothing and still succeed, so its row count is checked."""
    summary = dict(re.findall(r"^(number of examples|average loss) = (\S+)", stderr, re.MULTILINE))
    if int(summary["number of examples"]) != rows:
        raise RuntimeError(f"VW read {summary['number of examples']} rows of {rows}.")
    return float(summary["average loss"])


def datatable_train(tsv: str, model: str = "") -> float:
    """Read a log, fit it and perhaps save the model. Returns the seconds that the fit alone took."""
    import datatable
    from datatable.models import Ftrl

    frame = datatable.fread(tsv, sep="\t", header=True)
    features, labels = frame[:, 1:], frame[:, "click"]
    alpha, beta, l1, l2 = RATES.values()
    learner = Ftrl(alpha=alpha, beta=beta, lambda1=l1, lambda2=l2, nbins=1 << BITS, model_type="binomial")
    began = time.perf_counter()
    learner.fit(features, labels)
    seconds = time.perf_counter() - began
    if model:
        learner.model.to_jay(model)  # three times as fast as pickling
    return seconds
