"""The short way through a column of text: cells that need no trimming or respelling, hashed 8 at a time."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.memory import Address, Word, peek, peek_singly, poke_singly, signed
from clickodds.compiled.vectors import bit_mask, load, minimum, store, where
from clickodds.features.hashing import PER_BYTE, fold_each
from clickodds.features.spelling import ANY_CASE, FALSE, POINT_ZERO, SPACE, TRUE

TILE = 56  # rows at a time: their keys stay in the cache, and one word holds their validity at any offset
SCRATCH = 3 * TILE  # words

_LONGEST = 48  # bytes. Above this, cells differ too much in length to be hashed side by side
_LONG = 24  # bytes. Where cells are longer on average, one at a time is as fast
_ZERO = ord("0")


class Cells(NamedTuple):
    """Each is two int32 places in the `text`: its start, and `gap` bytes past its end."""

    first: Address
    step: int  # bytes from one to the next
    gap: int
    text: Address


@helper
def span(cells: Cells, i: int) -> tuple[Address, Address]:
    cell = cells.first + cells.step * i
    return cells.text + peek(np.int32, cell), cells.text + peek(np.int32, cell + 4) - cells.gap


@helper
def _are_long(cells: Cells) -> bool:
    size = 0
    for i in range(0, TILE, TILE // 4):
        start, end = span(cells, i)
        size += end - start
    return size > 4 * _LONG


@helper
def hash_plain(seed: Word, cells: Cells, readable: int, scratch: Address) -> Word:
    """Write the keys of `TILE` cells at `scratch`. Returns a bit for each that `text_key` must do again.

    So many bytes are `readable` after any of them.
    """
    odd, longer, words, spans = np.uint64(0), ~np.uint64(0), scratch + 8 * TILE, scratch + 16 * TILE
    done, readable = 0, 0 if _are_long(cells) else min(readable, _LONGEST)
    while longer and done + 8 <= readable:
        longer, cell = np.uint64(0), cells.first
        for i in range(0, 8 * TILE, 64):
            for lane in range(0, 64, 8):
                poke_singly(np.uint64, spans + i + lane, peek(np.uint64, cell))
                start = cells.text + done + signed(peek_singly(np.uint32, cell))
                poke_singly(np.uint64, words + i + lane, peek(np.uint64, start))
                cell += cells.step
        for i in range(0, TILE, 8):
            both = load(np.uint64, 8, spans + 8 * i)
            sizes = (both >> 32) - (both & 0xFFFFFFFF) - cells.gap
            left = sizes - minimum(sizes, done)
            spare = (8 - minimum(left, 8)) << 3 & 63
            top = where(left > 0, load(np.uint64, 8, words + 8 * i) << spare, 0)
            word, last = top >> spare, top >> 56
            doubt = (left - 1 < 8) & ((last <= SPACE) | (top >> 48 == POINT_ZERO))
            if done:
                state = load(np.uint64, 8, scratch + 8 * i)
                state = where(left > 0, fold_each(state ^ word), state)
                doubt = doubt | (left == 1) & (last == _ZERO)  # the point would be in the word before
            else:
                state = fold_each((sizes * PER_BYTE + seed) ^ word)
                doubt = doubt | (left > 0) & (word & 0xFF <= SPACE)
                doubt = doubt | (word | ANY_CASE == TRUE | ANY_CASE) | (word | ANY_CASE == FALSE)
            store(scratch + 8 * i, state)
            odd |= bit_mask(doubt) << np.uint64(i)
            longer |= bit_mask(left > 8) << np.uint64(i)
        done += 8
    return odd | longer
