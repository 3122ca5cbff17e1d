"""Dictionary codes straight to state rows. Each value is looked up once, and not once for each cell."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from clickodds.compiled import Array, Ints, aligned_zeros, brief, empty, helper, kernel
from clickodds.compiled.arrays import moved
from clickodds.compiled.memory import (
    Address,
    address_of,
    peek,
    peek_singly,
    poke,
    prefetch,
    signed,
    trailing_zeros,
)
from clickodds.compiled.vectors import bit_mask, load
from clickodds.features.grid import Grid
from clickodds.features.lanes import Dictionary, clipped_code, lane_table, nulls_in
from clickodds.features.plain_cells import TILE
from clickodds.learning.index import KeyIndex, absent_among

_CACHED = 8192  # codes. The rows of a larger dictionary are fetched a tile ahead


class _Known(NamedTuple):
    evicted: int
    rows: Array  # of each code
    address: Address


class Owed(NamedTuple):
    """Where the row of each absent feature belongs, so that its code is not absent again."""

    notes: Ints  # addresses
    owners: list[_Known]

    def settle(self, rows: Array, absent: Ints) -> None:
        _settle(rows, absent, self.notes)


class CodeRows:
    """The row of each code of the dictionaries in use, as far as it is known.

    Threads share them with no lock: whichever writes a row last, it is the right one or ABSENT.
    """

    def __init__(self) -> None:
        self._by_dictionary: WeakKeyDictionary[Dictionary, _Known] = WeakKeyDictionary()

    def look_up(
        self, index: KeyIndex, evicted: int, grid: Grid, rows: Array, absent: Ints
    ) -> tuple[int, Owed]:
        """As `probe`. Also gives what is to be settled once the absent have their rows."""
        known = [self._known(index, evicted, lane.owners[1]) for lane in grid.lanes]
        notes, addresses = empty(len(absent), np.int64), np.array([own.address for own in known])
        count = _gather(lane_table(grid.lanes), addresses, len(grid.rows), rows, absent, notes)
        return count, Owed(moved(notes[:count]), known)

    def _known(self, index: KeyIndex, evicted: int, dictionary: Dictionary) -> _Known:
        known = self._by_dictionary.get(dictionary)
        if known is None or known.evicted != evicted:
            keys = dictionary.keys
            large = len(keys) > index.size  # so most of it would be absent
            rows = aligned_zeros(len(keys), np.uint32) if large else index.rows_of(keys, thorough=False)
            known = self._by_dictionary[dictionary] = _Known(evicted, rows, rows.ctypes.data)
        return known


@helper
def _all_below(cells: Address, size: int) -> bool:
    return not bit_mask(load(np.uint32, TILE, cells) > size - 1)


@kernel
def _gather(lanes: Array, known: Ints, count: int, rows: Array, absent: Ints, notes: Ints) -> int:
    """Fill `rows` from the addresses `known`. List the `absent`, and in `notes` where their rows belong."""
    width, listed = len(lanes), 0
    for first in range(0, count, TILE):
        height = min(TILE, count - first)
        for at in range(width):
            cells, size, table = lanes[at].cells + 4 * first, lanes[at].size, known[at]
            out = address_of(rows) + 4 * (first * width + at)
            for line in range(0, 4 * TILE, 64):  # there are too many columns for the processor to follow
                prefetch(cells + 12 * TILE + line)
                prefetch(out + 4 * TILE * (width + at) + line)
            if size > _CACHED and first + 2 * TILE <= count:
                for i in range(TILE, 2 * TILE):
                    prefetch(table + 4 * signed(peek(np.uint32, cells + 4 * i)))
            if height == TILE and _all_below(cells, size):  # with a constant count, this is unrolled
                for i in range(TILE):
                    code = signed(peek_singly(np.uint32, cells + 4 * i))
                    poke(np.uint32, out + 4 * width * i, peek(np.uint32, table + 4 * code))
            else:
                for i in range(height):
                    poke(
                        np.uint32,
                        out + 4 * width * i,
                        peek(np.uint32, table + 4 * clipped_code(cells + 4 * i, size)),
                    )
            nulls, row = nulls_in(lanes[at], first, height, count), peek(np.uint32, table + 4 * (size - 1))
            while nulls:
                poke(np.uint32, out + 4 * width * trailing_zeros(nulls), row)
                nulls &= nulls - np.uint64(1)
        end = (first + height) * width
        for start in range(first * width, end, 64):
            left = absent_among(rows, start, end)
            while left:
                place, left = start + trailing_zeros(left), left & left - np.uint64(1)
                example = signed(np.uint32(place) // np.uint32(width))
                at = place - example * width
                cells, keys, size = lanes[at].cells, lanes[at].table, lanes[at].size
                code = (
                    size - 1
                    if nulls_in(lanes[at], example, 1, count)
                    else clipped_code(cells + 4 * example, size)
                )
                prefetch(keys + 8 * code + 256)  # new values mostly come in their dictionary's order
                absent[listed, 0], absent[listed, 1] = place, peek(np.int64, keys + 8 * code)
                notes[listed], listed = known[at] + 4 * code, listed + 1
    return listed


@brief
def _settle(rows: Array, absent: Ints, notes: Ints) -> None:
    for i in range(len(notes)):
        poke(np.uint32, notes[i], rows[absent[i, 0]])
