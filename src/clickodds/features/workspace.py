"""The arrays that a few rows pass through, kept from call to call, and the kernels that finish them."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Flags, Floats, Ints, helper, kernel
from clickodds.features.crosses import Crosses, _measure, cross_rows, cross_scratch, merge_rows
from clickodds.features.examples import MAX_FEATURES, Features
from clickodds.features.numbers import MAX_VALUE
from clickodds.features.unpacking import Notes

NO_ROOM, TOO_MANY, TOO_LARGE = range(3)  # why a kernel stopped


class Scratch(NamedTuple):
    row: Features  # one row with its context, before it is crossed
    work: Features
    starts: Ints
    by_column: Floats
    size: Ints
    largest: Floats


class Workspace:
    """Room for `rows` rows and `size` features. Pages that are never written cost nothing."""

    def __init__(self, rows: int, size: int, columns: int, crosses: Crosses | None) -> None:
        self.most_rows, self.size = rows, size
        self.rows = self.count = 0  # of the rows and features that it now holds
        self.uncrossed = self.features = self.crossed = Features.allocate(rows, size)
        self.notes = Notes(np.zeros(columns, np.int64), np.zeros(rows), np.zeros(rows, np.uint64))
        self.weights, self.rates, self.p, self.spread = map(np.empty, (size, size, rows, rows))
        longest = min(size, MAX_FEATURES)
        self.seen = np.empty(16 << longest.bit_length(), np.int32)
        if crosses is not None:
            self.crossed = Features.allocate(rows, size)
            self.scratch = Scratch(
                Features.allocate(1, 2 * longest),
                *cross_scratch(crosses, 2 * longest),
                np.empty((2, columns)),
                np.empty(1, np.int64),
                np.empty(1),
            )

    def own_features(self) -> Features:
        """With offsets for just the rows that it holds."""
        return self.features.between(0, self.rows)


@helper
def _stopped(row: int, cause: int) -> int:
    return ~(3 * row + cause)


@kernel
def merge(features: Features, rows: int, seen: Array) -> int:
    """Add up repeated keys. Returns the number of features, or ~(3·row + cause)."""
    offsets, slots = features.offsets, 16
    for row in range(rows):
        if offsets[row + 1] - offsets[row] > MAX_FEATURES:
            return _stopped(row, TOO_MANY)
        while slots < 8 * (offsets[row + 1] - offsets[row]):
            slots *= 2
    for slot in range(slots):
        seen[slot] = -1
    merge_rows(Features(offsets[: rows + 1], features.keys, features.values, features.columns), seen[:slots])
    return int(offsets[rows])


@helper
def _append(source: Features, first: int, end: int, row: Features, count: int) -> int:
    for i in range(first, end):
        row.keys[count], row.values[count], row.columns[count] = (
            source.keys[i],
            source.values[i],
            source.columns[i],
        )
        count += 1
    return count


@kernel
def cross(
    context: Features,
    lent: Flags,
    features: Features,
    rows: int,
    crosses: Crosses,
    scratch: Scratch,
    out: Features,
) -> int:
    """Cross each row together with the `lent` columns of the one row of `context`. Returns as `merge` does."""
    row, shared, count = scratch.row, 0, 0
    if 2 * context.offsets[1] > len(row.keys):
        return _stopped(0, NO_ROOM)
    for i in range(context.offsets[1]):
        if lent[context.columns[i]]:
            shared = _append(context, i, i + 1, row, shared)
    for number in range(rows):
        if shared + features.offsets[number + 1] - features.offsets[number] > len(row.keys):
            return _stopped(number, TOO_MANY)
        row.offsets[1] = _append(
            features, features.offsets[number], features.offsets[number + 1], row, shared
        )
        _measure(row, crosses, scratch.by_column, scratch.size, scratch.largest)
        if scratch.size[0] > MAX_FEATURES or scratch.largest[0] > MAX_VALUE:
            return _stopped(number, TOO_MANY if scratch.size[0] > MAX_FEATURES else TOO_LARGE)
        if count + scratch.size[0] >= len(out.keys):
            return _stopped(number, NO_ROOM)
        rest = Features(
            out.offsets[number : number + 2], out.keys[count:], out.values[count:], out.columns[count:]
        )
        cross_rows(row, crosses, scratch.work, scratch.starts, rest)
        count += out.offsets[number + 1]
        out.offsets[number + 1] = count
    return count
