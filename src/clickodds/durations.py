"""Lengths of time as people write them."""

import re

from clickodds.errors import InputError

_SECONDS = {"d": 86_400.0, "h": 3_600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?) ?(ms|[dhms]) ?"


def parse_duration(duration: str | float, what: str) -> float:
    """Seconds. Text needs a unit, as a bare 60 could as well be minutes.

    >>> parse_duration("1h30m", "--window")
    5400.0
    """
    text = duration.strip().lower().replace("min", "m") if isinstance(duration, str) else f"{duration:f}s"
    if text != "0" and not re.fullmatch(f"({_PART})+", text):
        raise InputError(f"{what} must be a length of time, such as 90s, 15m, 1h or 2d, not {duration!r}.")
    return float(sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text)))


def show_duration(seconds: float) -> str:
    """
    >>> show_duration(5400), show_duration(90), show_duration(-0.25)
    ('1.5h', '1.5m', '-250ms')
    """
    unit = next((unit for unit, size in _SECONDS.items() if abs(seconds) >= size), "ms" if seconds else "s")
    return f"{round(seconds / _SECONDS[unit], 1):g}{unit}"
