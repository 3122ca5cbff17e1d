"""What a feed is usually like, and the evidence that it no longer is.

Each guard keeps a CUSUM: evidence of a change adds to its doubt, and ordinary rows wear that down to 0.
A habit is updated only while it is not in doubt, so it follows slow change and never learns a fault.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

import msgspec
import numpy as np

from clickodds.features.examples import Rows
from clickodds.training.following.glances import Glance, Part

SUSPECT = 0.28  # of an alarm. Above this, rows wait for the next ones to settle the matter

# In the odds of a click. Evidence builds above about 1.7 times the usual rate, and below 0.6.
_JUMPS = {"click rate up": 2.7, "click rate down": 1 / 3.2}
_ALARM_NATS = 25.0  # chance alone gets this far about once in 10^11 clicks
_BLOCKS, _FEWEST_ROWS = 32, 64
_FEWEST_CLICKS, _MEMORY_CLICKS, _MEMORY_SECONDS = 100, 500, 3600

_LEAST_COVERAGE, _EMPTY, _ALARM_CELLS, _MEMORY_ROWS = 0.1, 0.2, 300, 50_000

_FEWEST_CELLS, _MEMORY_CELLS = 200, 4000
_RARE, _MOSTLY, _ALARM_ODD = 0.01, 0.7, 100
_MISSING = "empty cells"
_CLASSES: dict[str, Callable[[str], bool]] = {
    "digits": str.isdigit,
    "lower case": str.islower,
    "upper case": str.isupper,
    "signs": lambda text: not (text.isascii() and text.isalnum()),
}


class Doubts:
    """By guard, from 0 up to an alarm at 1."""

    def __init__(self, levels: dict[str, float]) -> None:
        self.levels = dict(levels)
        self.alarms: dict[str, str] = {}

    @property
    def suspect(self) -> bool:
        return any(level > SUSPECT for level in self.levels.values())

    def add(self, key: str, evidence: float, reason: Callable[[], str]) -> bool:
        """Gives whether this guard is at ease."""
        level = min(self.levels.pop(key, 0.0) + evidence, 1.0)
        if level > 0:
            self.levels[key] = level
        if level == 1 and key not in self.alarms:
            self.alarms[key] = reason()
        return level <= SUSPECT


class ClickRate(msgspec.Struct):
    """Fading sums over the last 500 clicks or the last hour of the log, whichever is longer."""

    weight: float = 0.0
    clicked: float = 0.0
    squares: float = 0.0  # of the weights, which say how many rows they are worth
    time: float | None = None
    may_fade: float = 0.0
    prior: float | None = None  # the rate that the model was used to before it followed

    def weigh(self, rows: Rows, doubts: Doubts) -> None:
        starts = np.arange(0, len(rows), max(len(rows) // _BLOCKS, _FEWEST_ROWS))
        terms = (rows.weight, rows.weight * rows.label, rows.weight**2)
        sums = np.array([np.add.reduceat(each, starts) for each in terms])
        if self.prior and sums[0].any():
            each = float(sums[2].sum() / sums[0].sum())
            self.clicked = 2 * _FEWEST_CLICKS * each
            self.weight = self.clicked / self.prior
            self.squares, self.prior = self.weight * each, None
        self.may_fade = min(self.may_fade, 1) + self._elapsed(rows) / _MEMORY_SECONDS
        for block, (weight, clicked, squares) in enumerate(sums.T.tolist()):
            if not weight:
                continue
            scale = (self.weight + weight) / (self.squares + squares)
            if scale * min(self.clicked, self.weight - self.clicked) >= _FEWEST_CLICKS:
                usual = self.clicked / self.weight

                def reason(usual: float = usual, first: int = max(block - 1, 0)) -> str:
                    rate = sums[1, first:].sum() / sums[0, first:].sum()
                    return f"the click rate has gone from {usual:.2%} to {rate:.2%}."

                at_ease = True
                for key, odds in _JUMPS.items():
                    nats = scale * (clicked * math.log(odds) - weight * math.log1p(usual * (odds - 1)))
                    at_ease &= doubts.add(key, nats / _ALARM_NATS, reason)
                if not at_ease:
                    continue
                fade = min(scale * weight * min(usual, 1 - usual) / _MEMORY_CLICKS, self.may_fade, 0.5)
                self.may_fade -= fade
                self.weight, self.clicked = self.weight * (1 - fade), self.clicked * (1 - fade)
                self.squares *= 1 - fade
            self.weight, self.clicked = self.weight + weight, self.clicked + clicked
            self.squares += squares

    def _elapsed(self, rows: Rows) -> float:
        if rows.time is None or not len(known := rows.time[np.isfinite(rows.time)]):
            return float(_MEMORY_SECONDS * _BLOCKS)
        before = float(np.median(known[:15])) if self.time is None else self.time
        self.time = float(np.median(known[-15:]))
        return max(self.time - before, 0.0)


class Coverage(msgspec.Struct, array_like=True):
    """How often a column has a value."""

    rows: float = 0.0
    present: float = 0.0

    def weigh(self, name: str, rows: int, present: int, doubts: Doubts) -> None:
        if self.present >= max(_ALARM_CELLS, _LEAST_COVERAGE * self.rows):
            usual = self.present / self.rows
            if not doubts.add(
                f"{name} empty",
                (usual * rows - present / _EMPTY) / _ALARM_CELLS,
                lambda: (
                    f"the column {name!r} is filled in {present / rows:.0%} of rows, where {usual:.0%} is usual."
                ),
            ):
                return
        kept = min(_MEMORY_ROWS / (self.rows + rows), 1)
        self.rows, self.present = kept * (self.rows + rows), kept * (self.present + present)


class Forms(msgspec.Struct, array_like=True):
    """What a column's cells look like. As a rule only the last few of a batch are looked at."""

    cells: float = 0.0
    counts: dict[str, float] = {}

    def weigh(self, name: str, glance: Glance, column: str, numeric: bool, doubts: Doubts) -> None:
        key = f"{name} changed"

        def look(part: Part) -> list[str]:
            return [_form(text.strip()[:64], numeric) for text in glance.texts(column, part)]

        if self.cells < _FEWEST_CELLS:
            return self._learn(look("spread"))
        found = look("probe")
        if key not in doubts.levels and all(map(self._usual, set(found))):
            return self._learn(found)
        for found in (look("head"), look("tail")):
            odd = Counter({form: count for form, count in Counter(found).items() if not self._usual(form)})
            telling = len(found) - (found.count(_MISSING) if self._usual(_MISSING) else 0)

            def reason(odd: Counter[str] = odd) -> str:
                return f"the column {name!r} has gone from {self._commonest} to {odd.most_common(1)[0][0]}."

            if doubts.add(key, (odd.total() - _MOSTLY * telling) / ((1 - _MOSTLY) * _ALARM_ODD), reason):
                self._learn(found)
        return None

    @property
    def _commonest(self) -> str:
        return max(self.counts, key=lambda form: (form != _MISSING, self.counts[form]))

    def _usual(self, form: str) -> bool:
        return sum([self.counts.get(like, 0) for like in _alike(form)]) >= _RARE * self.cells

    def _learn(self, found: list[str]) -> None:
        for form in found:
            self.counts[form] = self.counts.get(form, 0) + 1
        self.cells += len(found)
        if self.cells > _MEMORY_CELLS:
            self.cells /= 2
            self.counts = {form: count / 2 for form, count in self.counts.items() if count > 1}


@lru_cache(maxsize=4096)
def _form(text: str, numeric: bool) -> str:
    """
    >>> _form("7.0", False), _form("ad-7", False), _form("250", True)
    ('whole numbers', 'text of digits, lower case and signs', 'numbers near 1e2')
    """
    if not text:
        return _MISSING
    if numeric:
        try:
            if not (number := float(text.replace(",", "."))):
                return "zeros"
            return f"{'negative ' * (number < 0)}numbers near 1e{math.floor(math.log10(abs(number)))}"
        except ValueError, OverflowError:
            return _MISSING  # as NA is. Rows with other text are rejected, which has a guard of its own
    if text.lstrip("-").removesuffix(".0").isdigit():
        return "whole numbers"
    return _text_of(frozenset(map(_classes_of, text)))


@lru_cache(maxsize=1024)
def _classes_of(character: str) -> tuple[str, ...]:
    return tuple(name for name, test in _CLASSES.items() if test(character))


@cache
def _text_of(classes: frozenset[tuple[str, ...]]) -> str:
    *first, last = [name for name in _CLASSES if any(name in each for each in classes)]
    return f"text of {', '.join(first)}{' and ' * bool(first)}{last}"


@lru_cache(maxsize=1024)
def _alike(form: str) -> tuple[str, ...]:
    """Numbers may grow or shrink tenfold without having changed their unit."""
    words, mark, power = form.rpartition("1e")
    return tuple(f"{words}1e{int(power) + step}" for step in (-1, 0, 1)) if mark else (form,)
