"""Columns of categories to a grid of keys with a row for each example, in one kernel call for all of them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Ints, Keys, helper, kernel
from clickodds.compiled.memory import (
    Address,
    Word,
    address_of,
    count_ones,
    peek,
    peek_singly,
    poke,
    prefetch,
    signed,
    trailing_zeros,
)
from clickodds.compiled.places import first_bits
from clickodds.compiled.vectors import bit_mask, load
from clickodds.features.hashing import column_seed, load_word, missing_key
from clickodds.features.plain_cells import SCRATCH, TILE, Cells, hash_plain, span
from clickodds.features.spelling import text_key
from clickodds.features.whole_cells import ROOM, hash_wholes
from clickodds.logs.split_rows import PADDING, SplitRows

TEXT, SPLIT, CODES, INT32, INT64, UINT64, READY, CONSTANT = range(8)
INTEGERS = {pa.int32().id: INT32, pa.int64().id: INT64, pa.uint64().id: UINT64}

_LONGEST_SHARE = 1 << 13  # bytes of text that are worth fetching ahead
_LOWEST, _LISTED = -16, 4096  # the small integers whose keys are looked up
_SCRATCH = max(SCRATCH, (1 + ROOM) * TILE)  # words
_AHEAD = 8  # lanes
_NO_COPIES = np.empty((0, 0), np.uint64)


class Lane(NamedTuple):
    """Where the kernel finds a column."""

    form: int
    seed: int
    cells: Address  # the first row's text offset, dictionary code, integer or key
    step: int  # bytes from there to the next row's
    table: Address  # the text, or the key of each code or small integer
    size: int  # of the table
    validity: Address  # 0 with no nulls
    first_bit: int
    owners: Any  # keeps that memory alive


_RECORD = np.dtype([(name, np.uint64 if name == "seed" else np.int64) for name in Lane._fields[:-1]])


class Dictionary:
    """The `keys` of each code and, last, that of a null. The values of the `blanks` are missing."""

    def __init__(self, keys: Keys, blanks: Sequence[int] = ()) -> None:
        self.keys, self.blanks, self.address = keys, blanks, keys.ctypes.data


def lane_of(form: int, seed: np.uint64, array: pa.Array, dictionary: Dictionary | None = None) -> Lane:
    validity, cells, *text = array.buffers()
    if form == TEXT:
        address, size = (text[0].address, text[0].size) if text[0] else (0, 0)
    else:
        dictionary = dictionary or _small_integers(int(seed))
        address, size = dictionary.address, len(dictionary.keys)
    step = 8 if form in (INT64, UINT64) else 4
    return Lane(
        form,
        int(seed),
        (cells.address if cells else 0) + array.offset * step,
        step,
        address,
        size,
        validity.address if array.null_count else 0,
        array.offset,
        (array, dictionary),
    )


def split_lanes(rows: SplitRows, names: Iterable[str]) -> dict[str, Lane]:
    bounds, step, text = (
        rows.bounds.ctypes.data,
        rows.bounds.strides[0],
        (rows.text.ctypes.data, len(rows.text)),
    )
    return {
        name: Lane(SPLIT, int(column_seed(name)), bounds + 4 * rows.positions[name], step, *text, 0, 0, rows)
        for name in names
    }


def constant_lane(key: np.uint64) -> Lane:
    return Lane(CONSTANT, int(key), 0, 0, 0, 0, 0, 0, None)


def ready_lane(seed: np.uint64, keys: Keys) -> Lane:
    return Lane(READY, int(seed), keys.ctypes.data, 8, 0, 0, 0, 0, keys)


def fill_grid(
    lanes: Sequence[Lane], grid: Keys, copied: Sequence[int] = (), copies: Keys = _NO_COPIES
) -> Ints:
    """Write each lane to a column of `grid`, and count each lane's cells that are not missing.

    The lanes that are `copied` also go to the rows of `copies`, while they are in the cache.
    """
    present = np.zeros(len(lanes), np.int64)
    _fill(lane_table(lanes), grid, present, np.array(copied, np.int64), copies, np.empty(_SCRATCH, np.uint64))
    return present


def lane_table(lanes: Sequence[Lane]) -> Array:
    """For a kernel: a record for each lane, of all but its owners."""
    return np.array([lane[:-1] for lane in lanes], _RECORD)


@lru_cache(maxsize=1024)
def _small_integers(seed: int) -> Dictionary:
    numbers, keys = np.arange(_LOWEST, _LISTED), np.empty((_LISTED - _LOWEST, 1), np.uint64)
    fill_grid([Lane(INT64, seed, numbers.ctypes.data, 8, 0, 0, 0, 0, numbers)], keys)
    return Dictionary(keys)


@helper
def nulls_in(lane: Lane, first: int, count: int, rows: int) -> Word:
    """A bit for each null among up to `TILE` cells, of the lane's `rows`."""
    if not lane.validity:
        return np.uint64(0)
    bit, limit = lane.first_bit + first, lane.validity + (lane.first_bit + rows + 7) // 8
    at, end = lane.validity + bit // 8, lane.validity + (bit + count + 7) // 8
    return ~load_word(at, end - at, limit) >> np.uint64(bit % 8) & first_bits(count)


@helper
def clipped_code(cell: Address, size: int) -> int:
    """A null's code may be anything."""
    return min(signed(peek_singly(np.uint32, cell)), size - 1)


@helper
def _spread(keys: Address, count: int, missing: Word, out: Address, stride: int) -> int:
    """Copy keys down a column of the grid, and count the missing."""
    absent, whole = 0, count & -8
    for i in range(0, whole, 8):
        absent += count_ones(bit_mask(load(np.uint64, 8, keys + 8 * i) == missing))
        for lane in range(8):
            poke(np.uint64, out, peek_singly(np.uint64, keys + 8 * (i + lane)))
            out += stride
    for i in range(whole, count):
        poke(np.uint64, out, peek_singly(np.uint64, keys + 8 * i))
        out, absent = out + stride, absent + (peek_singly(np.uint64, keys + 8 * i) == missing)
    return absent


@helper
def _hash_texts(lane: Lane, first: Address, count: int, scratch: Address) -> None:
    """Leaves the keys at `scratch`."""
    cells, readable = Cells(first, lane.step, signed(lane.form == SPLIT), lane.table), PADDING
    if lane.form == TEXT:
        readable = lane.size - peek(np.int32, first + 4 * count)
        for line in range(0, 8 * TILE, 64):
            prefetch(lane.table + lane.size - readable + line)
    odd = hash_plain(np.uint64(lane.seed), cells, readable, scratch) if count == TILE else ~np.uint64(0)
    odd &= first_bits(count)
    while odd:
        i, odd = trailing_zeros(odd), odd & odd - np.uint64(1)
        start, end = span(cells, i)
        poke(np.uint64, scratch + 8 * i, text_key(np.uint64(lane.seed), start, end, lane.table + lane.size))


@helper
def _hash_integers(lane: Lane, first: Address, count: int, scratch: Address) -> None:
    """Leaves the keys at `scratch`."""
    lowest, farthest = _LOWEST * (lane.form != UINT64), np.uint64(0)
    for i in range(count):
        number = (
            signed(peek(np.int32, first + 4 * i)) if lane.form == INT32 else peek(np.int64, first + 8 * i)
        )
        poke(np.int64, scratch + 8 * i, number)
        farthest |= np.uint64(number - lowest)
    if farthest < np.uint64(min(lane.size, _LISTED)):
        for place in range(scratch, scratch + 8 * count, 8):
            poke(np.uint64, place, peek(np.uint64, lane.table + 8 * (peek_singly(np.int64, place) - _LOWEST)))
    else:
        hash_wholes(np.uint64(lane.seed), scratch, count, lane.form != UINT64, scratch + 8 * TILE)


@helper
def _fetch_cells(lane: Lane, first: int) -> None:
    """There are too many columns for the processor to follow by itself."""
    for line in range(0, TILE * lane.step + 64 if lane.form != SPLIT else 0, 64):
        prefetch(lane.cells + first * lane.step + line)


@helper
def _fetch_split(lane: Lane, first: int, number: int, share: int) -> None:
    """Each lane fetches a `share` of the next tile, in 65,536ths."""
    cells = lane.cells + first * lane.step
    start, end = peek(np.int32, cells), peek(np.int32, cells + TILE * lane.step)
    size = (end - start) * share >> 16
    if size < _LONGEST_SHARE:  # a quoted row lies elsewhere
        for line in range(size * number, size * (number + 1), 64):
            prefetch(lane.table + end + line)
    for line in range(0, 4 * TILE, 64):
        prefetch(cells + TILE * (lane.step + 4 * number) + line)


@helper
def _fill_tile(
    lane: Lane, first: int, count: int, rows: int, out: Address, stride: int, scratch: Address
) -> int:
    form, seed, table, size, step = lane.form, np.uint64(lane.seed), lane.table, lane.size, lane.step
    cells, missing, absent = lane.cells + step * first, missing_key(seed), 0
    key: Word
    if form == CODES:
        for i in range(count):
            key = peek(np.uint64, table + 8 * clipped_code(cells + 4 * i, size))
            poke(np.uint64, out + i * stride, key)
            absent += key == missing
    elif form == CONSTANT:
        for i in range(count):
            poke(np.uint64, out + i * stride, seed)
    else:
        if form <= SPLIT:
            _hash_texts(lane, cells, count, scratch)
        elif form != READY:
            _hash_integers(lane, cells, count, scratch)
        absent = _spread(cells if form == READY else scratch, count, missing, out, stride)
    nulls = nulls_in(lane, first, count, rows)
    while nulls:
        place = out + trailing_zeros(nulls) * stride
        absent += peek(np.uint64, place) != missing
        poke(np.uint64, place, missing)
        nulls &= nulls - np.uint64(1)
    return count - absent


@kernel
def _fill(lanes: Array, grid: Keys, present: Ints, copied: Ints, copies: Keys, scratch: Keys) -> None:
    stride, share = 8 * len(lanes), 65_536 // max(len(lanes) - 1, 1)
    for first in range(0, len(grid), TILE):
        count, out = min(TILE, len(grid) - first), address_of(grid) + first * stride
        for lane in range(len(lanes)):
            for line in range(0, 8 * TILE, 64):
                prefetch(out + TILE * (stride + 8 * lane) + line)
            tiles, later = divmod(lane + _AHEAD, len(lanes))
            _fetch_cells(lanes[later], first + TILE * tiles)
            if lanes[lane].form == SPLIT and first + TILE < len(grid):
                _fetch_split(lanes[lane], first, lane - 1, share)
            present[lane] += _fill_tile(
                lanes[lane], first, count, len(grid), out + 8 * lane, stride, address_of(scratch)
            )
        for copy in range(len(copied)):
            for i in range(count):
                copies[copy, first + i] = peek_singly(np.uint64, out + i * stride + 8 * copied[copy])
