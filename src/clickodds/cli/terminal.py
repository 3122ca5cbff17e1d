"""Text for people. What comes from a log is never allowed to steer the terminal."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from clickodds.escaping import harmless


def say(text: str) -> None:
    """Messages go to standard error, which leaves standard output to results."""
    print(harmless(text), file=sys.stderr, flush=True)


def show(text: str = "") -> None:
    print(harmless(text), flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest are numbers."""
    lines = [[harmless(cell).replace("\n", r"\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def figure(number: float | None, form: str) -> str:
    return "-" if number is None else format(number, form)
