"""Ways to guess from one column which rows were clicked, tried on many columns at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Flags, Floats, Ints, Keys, empty, helper, kernel

RULES = (
    "has a value",
    "is empty or zero",
    "differs from its usual value",
    "has one of a few telling values",
    "is at least {0:g}",
    "is at most {1:g}",
)
PRESENT, ABSENT, UNUSUAL, TELLING, HIGH, LOW = range(len(RULES))

_COMMON, _FEW = 5, 8  # a telling value is in this many rows, and is one of so few that they cannot fit noise
_SPREADER = np.uint64(0x9E3779B97F4A7C15)
_VALUE = np.dtype([("key", np.uint64), ("seen", np.int32), ("clicks", np.int32)])


class Cells(NamedTuple):
    """The values of some columns, one column after another, each in the order of the rows."""

    starts: Ints  # of each column, and then where the last ends
    rows: Array  # int32
    keys: Keys  # a row repeats none
    numbers: Floats  # NaN or zero for no value, and infinite where the value is no number


def try_rules(cells: Cells, clicked: Flags, almost_all: float) -> tuple[Ints, Floats]:
    """How many rows each rule flags, by [column, rule, label]; and each column's numbers for the `RULES`."""
    bounds, most = np.array(list(_bounds(cells, clicked))), int(np.diff(cells.starts).max())
    flagged = np.zeros((len(bounds), len(RULES), 2), np.int64)
    slots, values = empty(2 << most.bit_length(), np.uint32), empty(1 + most, _VALUE)
    _try(cells, clicked, bounds, almost_all, slots, values, np.empty(_FEW, np.uint64), flagged)
    flagged[:, ABSENT] = np.bincount(clicked, minlength=2) - flagged[:, PRESENT]
    return flagged, bounds


def _bounds(cells: Cells, clicked: Flags) -> Iterator[tuple[float, float]]:
    """For each column, the range of nearly all its numbers on clicked rows."""
    numbers, starts = empty(len(cells.numbers) + 1, np.float64), np.zeros_like(cells.starts)
    _list_clicked(cells, clicked, starts, numbers)
    for start, end in pairwise(starts.tolist()):
        (own := numbers[start:end]).sort()
        yield (own[len(own) // 50], own[-1 - len(own) // 50]) if len(own) else (np.nan, np.nan)


@kernel
def _list_clicked(cells: Cells, clicked: Flags, starts: Ints, numbers: Floats) -> None:
    count = 0
    for column in range(len(starts) - 1):
        for at in range(cells.starts[column], cells.starts[column + 1]):
            numbers[count] = number = cells.numbers[at]
            count += clicked[cells.rows[at]] & (abs(number) > 0) & (abs(number) < np.inf)
        starts[column + 1] = count


@kernel
def _try(
    cells: Cells, clicked: Flags, bounds: Floats, almost_all: float,
    slots: Array, values: Array, telling: Keys, flagged: Ints,
) -> None:  # fmt: skip
    for column in range(len(bounds)):
        start, end = cells.starts[column], cells.starts[column + 1]
        count = _count_values(cells, start, end, clicked, slots, values)
        told = _find_telling(values, count, almost_all, telling)
        usual, low, high = values[_usual(values, count)], bounds[column, 0], bounds[column, 1]
        rules = 0  # a bit for each that flags this row
        for at in range(start, end):
            number, key, row = cells.numbers[at], cells.keys[at], cells.rows[at]
            present = abs(number) > 0
            known = present & (abs(number) < np.inf)
            rules |= (
                present << PRESENT | (known & (number >= low)) << HIGH | (known & (number <= high)) << LOW
            )
            for place in range(told):
                rules |= (present & (key == telling[place])) << TELLING
            if at + 1 == end or cells.rows[at + 1] != row:
                for rule in (PRESENT, TELLING, HIGH, LOW):
                    flagged[column, rule, int(clicked[row])] += rules >> rule & 1
                rules = 0
        flagged[column, UNUSUAL, 0] = flagged[column, PRESENT, 0] - (usual.seen - usual.clicks)
        flagged[column, UNUSUAL, 1] = flagged[column, PRESENT, 1] - usual.clicks


@helper
def _count_values(cells: Cells, start: int, end: int, clicked: Flags, slots: Array, values: Array) -> int:
    """List a column's distinct values from `values[1]` on, and say where they end. `slots` is their hash table."""
    size, count = 2, 1
    while size < (end - start) * 3 // 2 + 1:
        size *= 2
    for slot in range(size):
        slots[slot] = 0
    values[0].seen = values[0].clicks = 0
    for at in range(start, end):
        if abs(cells.numbers[at]) > 0:
            key = cells.keys[at]
            slot = np.int64((key ^ key >> np.uint64(32)) * _SPREADER >> np.uint64(32)) & (size - 1)  # type: ignore[assignment]
            while slots[slot] and values[slots[slot]].key != key:
                slot = (slot + 1) & (size - 1)
            if not slots[slot]:
                values[count].key, values[count].seen, values[count].clicks = key, 0, 0
                slots[slot], count = count, count + 1
            values[slots[slot]].seen += 1
            values[slots[slot]].clicks += clicked[cells.rows[at]]
    return count


@helper
def _usual(values: Array, count: int) -> int:
    """The commonest value of unclicked rows. Here and below, the least key wins a tie."""
    best, most = 0, -1
    for at in range(1, count):
        others = values[at].seen - values[at].clicks
        if others > most or (others == most and values[at].key < values[best].key):
            best, most = at, others
    return best


@helper
def _find_telling(values: Array, count: int, almost_all: float, telling: Keys) -> int:
    """List the commonest few of the values that almost only clicked rows have, and count them."""
    for told in range(_FEW):
        best = 0
        for at in range(1, count):
            value, seen = values[at], values[best].seen
            tells = value.seen >= _COMMON and value.clicks >= almost_all * value.seen
            if tells and (value.seen > seen or (value.seen == seen and value.key < values[best].key)):
                listed = False
                for place in range(told):
                    listed |= telling[place] == value.key
                best = best if listed else at
        if not best:
            return told
        telling[told] = values[best].key
    return _FEW
