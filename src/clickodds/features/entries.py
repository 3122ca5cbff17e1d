"""The kernels that copy a matrix's rows, and check them on the way, so that each is read only once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clickodds.compiled import Array, Bytes, Ints, empty, helper, kernel
from clickodds.compiled.memory import address_of, prefetch, signed
from clickodds.compiled.places import STREAMED
from clickodds.compiled.vectors import bit_mask, convert, lane_numbers, load_where, maximum, store
from clickodds.features.numbers import MAX_VALUE

INTERCEPT_PLACE, FIRST_PLACE = 1, 2  # of the intercept and of column 0. Place 0 is left for padding
SCALED, UNSORTED, ABSURD, OUTSIDE = 1, 2, 4, 8  # what some rows were found to have, as bits
FAULTY = ABSURD | OUTSIDE
MOST_SEEN = 1 << 25  # columns that `may_repeat` tells apart

_LANES = 16
_AHEAD = 8  # rows


class Stored(NamedTuple):
    """Where some rows lie among a matrix's values."""

    starts: Ints
    ends: Ints
    values: Array
    width: int


class Entries(NamedTuple):
    """Rows as `Features` has them, but with a place for each key. The arrays run on for a vector's length."""

    offsets: Ints
    places: Array
    values: Array

    @staticmethod
    def allocate(rows: int, stored: int, dtype: DTypeLike) -> Entries:
        room = rows + stored + _LANES
        return Entries(np.zeros(rows + 1, np.int64), empty(room, dtype), empty(room, np.float32))


@kernel
def copy_rows(stored: Stored, indices: Array | None, first: int, out: Entries) -> tuple[int, int]:
    """Copy rows from `first` until one is faulty or does not fit. Gives that row, and what they all have.

    Dense rows have no `indices`.
    """
    starts, ends, values, width = stored
    end, found = 0, 0
    for row in range(first, min(len(starts), first + len(out.offsets) - 1)):
        start, stop, later = signed(starts[row]), signed(ends[row]), min(row + _AHEAD, len(starts) - 1)
        if end + 1 + stop - start + _LANES > len(out.places):
            return row, found
        _fetch(indices, starts[later], ends[later])  # shuffled rows lie far apart
        _fetch(values, starts[later], ends[later])
        out.places[end], out.values[end] = INTERCEPT_PLACE, 1
        whole, own = _copy_whole(indices, values, start, stop, width, out, end + 1)
        if whole:
            end, found = end + 1 + stop - start, found | own
        else:
            end, fault = _copy_nonzero(indices, values, start, stop, width, out, end + 1)
            found |= own | fault
            if fault:
                return row, found
        out.offsets[row + 1 - first] = end
    return min(len(starts), first + len(out.offsets) - 1), found


@helper
def _copy_whole(
    indices: Array | None, values: Array, first: int, last: int, width: int, out: Entries, end: int
) -> tuple[bool, int]:
    """Copy a row a vector at a time. Gives whether each entry is a feature, and what the row has."""
    odd = scaled = unsorted = np.uint64(0)
    for i in range(first, last, _LANES):
        lanes, left, to = lane_numbers(np.int32, _LANES), np.int32(last - i), end + i - first
        inside = lanes < left
        if indices is None:
            places = convert(out.places.dtype, lanes + (i - first))
        else:
            at = address_of(indices) + indices.itemsize * i
            prefetch(at + STREAMED)
            own, followed = load_where(indices.dtype, at, inside), lanes < left - 1
            following = load_where(indices.dtype, at + indices.itemsize, followed)
            unsorted |= bit_mask(following <= own) & bit_mask(followed)
            odd |= bit_mask(own < 0) | bit_mask(own > width - 1)
            places = convert(out.places.dtype, own)
        at = address_of(values) + values.itemsize * i
        for line in range(0, _LANES * values.itemsize, 64):
            prefetch(at + STREAMED + line)
        numbers = convert(np.float32, load_where(values.dtype, at, inside))
        sizes = maximum(numbers, 0 - numbers)
        odd |= bit_mask(inside) & ~(bit_mask(sizes > 0) & bit_mask(sizes <= MAX_VALUE))
        scaled |= bit_mask(sizes > 0) & bit_mask(numbers != 1)
        prefetch(address_of(out.places) + out.places.itemsize * to + STREAMED)
        prefetch(address_of(out.values) + 4 * to + STREAMED)
        store(address_of(out.places) + out.places.itemsize * to, places + FIRST_PLACE)
        store(address_of(out.values) + 4 * to, numbers)
    return odd == 0, SCALED * (scaled != 0) | UNSORTED * (unsorted != 0)


@helper
def _copy_nonzero(
    indices: Array | None, values: Array, first: int, last: int, width: int, out: Entries, end: int
) -> tuple[int, int]:
    """Copy a row's features one by one. Gives their end, and the row's fault or 0."""
    for i in range(first, last):
        index = i - first if indices is None else signed(indices[np.uint64(i)])
        value = np.float32(values[np.uint64(i)])
        if abs(value) > MAX_VALUE or not 0 <= index < width:
            return end, ABSURD if abs(value) > MAX_VALUE else OUTSIDE
        out.places[np.uint64(end)], out.values[np.uint64(end)] = index + FIRST_PLACE, value
        end += signed(abs(value) > 0)
    return end, 0


@helper
def _fetch(array: Array | None, start: int, end: int) -> None:
    """Of a long row only the start, after which it is a stream."""
    if array is not None:
        for offset in range(start * array.itemsize, min(end, start + 64) * array.itemsize + 63, 64):
            prefetch(address_of(array) + offset)


@kernel
def may_repeat(entries: Entries, seen: Bytes) -> bool:
    """Whether two features of a row have the same bit in `seen`, which starts as zeros."""
    offsets, places, bits = entries.offsets, entries.places, np.uint64(MOST_SEEN - 1)
    for row in range(len(offsets) - 1):
        for i in range(offsets[row] + 1, offsets[row + 1]):
            bit = signed(np.uint64(places[i]) - np.uint64(FIRST_PLACE) & bits)
            if seen[bit >> 3] >> (bit & 7) & 1:
                return True
            seen[bit >> 3] |= 1 << (bit & 7)
        for i in range(offsets[row] + 1, offsets[row + 1]):
            seen[signed(np.uint64(places[i]) - np.uint64(FIRST_PLACE) & bits) >> 3] = 0
    return False
