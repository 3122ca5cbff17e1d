"""Times in any stated format to UTC seconds, and seconds to hour and weekday."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.memory import Word, signed
from clickodds.features.hashing import pair
from clickodds.features.spelling import spell

ISO = "iso"
EXCEL = "excel"  # days since 30 December 1899, as spreadsheets count them
UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # counts since 1970
NOT_A_TIME = "not a time in the spec's format"
LATEST = 253_402_300_800.0  # the year 10000

_PLAUSIBLE = (datetime(1995, 1, 1, tzinfo=UTC).timestamp(), datetime(2050, 1, 1, tzinfo=UTC).timestamp())
_DIGITS = {
    6: ["%y%m%d"],
    8: ["%Y%m%d", "%y%m%d%H"],
    10: ["%Y%m%d%H"],
    12: ["%Y%m%d%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
_EXCEL_1970 = 25_569
_DATES = [
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%a, %d %b %Y"),
]
CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]  # alone, they give only the hour
_WRITTEN = [
    *_DATES,
    *(f"{day} {clock}" for day in _DATES for clock in (*CLOCKS, "%H:%M:%S %z", "%H:%M:%S %Z")),
    *(f"{day}, {clock}" for day in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y") for clock in CLOCKS),
    *("%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"),
]
_COLON_BEFORE_FRACTION = re.compile(r"(?<=\d\d:\d\d:\d\d):(?=\d)")
_DAY_WITH_NO_YEAR = re.compile(r"(?!.*%[yYG]).*%[de]")
_LONG_MONTH = re.compile(r"(?i)\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)[a-z]+")


def read_time(cell: Any, time_format: str | None) -> float:
    """UTC seconds. NaN if the cell is missing, infinity if it is unreadable."""
    if isinstance(cell, date | np.datetime64):
        return _parse(spell(cell), ISO)
    try:
        return _parse(
            str(cell) if isinstance(cell, float) and cell > 2**53 else spell(cell), time_format or ISO
        )
    except ValueError:
        return math.inf


@lru_cache(maxsize=4096)
def _parse(text: str, time_format: str) -> float:
    if not (text := text.strip()):
        return math.nan
    try:
        if time_format in UNITS:
            seconds = float(text) / UNITS[time_format]
            return math.inf if abs(seconds) > LATEST else seconds
        if time_format == EXCEL:
            return float(round((float(text.replace(",", ".")) - _EXCEL_1970) * 86_400))
        if "%b" in time_format:
            text = _LONG_MONTH.sub(r"\1", text)
        if time_format == ISO:
            moment = datetime.fromisoformat(_COLON_BEFORE_FRACTION.sub(".", text.removesuffix(" UTC")))
        else:
            text = text.removesuffix(".0") if text[:-2].isdigit() else text
            if _DAY_WITH_NO_YEAR.match(time_format):  # which `strptime` refuses. This one has a 29 February
                text, time_format = f"1904 {text}", f"%Y {time_format}"
            moment = datetime.strptime(text, time_format)
    except ValueError, OverflowError:
        return math.inf
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def time_formats(cells: Iterable[str]) -> list[str]:
    """Each format that reads nearly all these cells as times between 1995 and 2050."""
    texts = [text for cell in cells if (text := cell.strip().removesuffix(".0"))]
    if not texts:
        return []
    typical = sorted(texts, key=len)[len(texts) // 2]
    if re.fullmatch(r"\d+([.,]\d+)?", typical):
        groups = [_DIGITS.get(len(typical), []), list(UNITS), [EXCEL]]
    elif re.search(r"\d[-/.:]\d+[-/.:T]|\d:\d\d|\dT\d|\d[- ][A-Za-z]{3}|[A-Za-z]{3} \d", typical):
        groups = [[ISO], CLOCKS, _WRITTEN]
    else:
        return []  # trying every format takes a tenth of a second

    def reads(text: str, time_format: str) -> bool:
        seconds = _parse(text, time_format)
        return seconds < math.inf if time_format in CLOCKS else _PLAUSIBLE[0] <= seconds < _PLAUSIBLE[1]

    for group in groups:
        likely = [form for form in group if any(reads(text, form) for text in (typical, texts[0]))]
        fits = {form: sum(reads(text, form) for text in texts) for form in likely}
        if (best := max(fits.values(), default=0)) >= 0.9 * len(texts):
            return [form for form in fits if fits[form] == best]
    return []


@helper
def time_keys(seed: Word, seconds: float) -> tuple[Word, Word]:
    """Keys for the hour of the day, 0 to 23, and the weekday, 24 (Monday) to 30."""
    hours = signed(np.floor(seconds / 3600))
    return pair(seed, hours % 24), pair(seed, 24 + (hours // 24 + 3) % 7)
