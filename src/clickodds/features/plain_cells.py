"""The short way through a column of text: cells that need no trimming or respelling, hashed 8 at a time."""

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.memory import Address, Word, peek, peek_singly, poke
from clickodds.compiled.vectors import Vector, bit_mask, convert, load, minimum, store, where
from clickodds.features.hashing import PER_BYTE, fold_each
from clickodds.features.spelling import ANY_CASE, FALSE, POINT_ZERO, SPACE, TRUE

TILE = 56  # rows at a time: their keys stay in the cache, and one word holds their validity at any offset
SCRATCH = 2 * TILE  # words

_LONGEST = 48  # bytes. Above this, cells differ too much in length to be hashed side by side
_LONGEST_MEAN = 24  # above this, one at a time is as fast
_ZERO = ord("0")


@helper
def _sizes(offsets: Address) -> Vector:
    return convert(np.uint64, load(np.uint32, 8, offsets + 4) - load(np.uint32, 8, offsets))


@helper
def hash_plain(seed: Word, offsets: Address, text: Address, size: int, scratch: Address) -> Word:
    """Write the keys of `TILE` cells at `scratch`. Returns a bit for each that `text_key` must do again."""
    odd, longer, words = np.uint64(0), ~np.uint64(0), scratch + 8 * TILE
    done, readable = 0, min(size - peek(np.int32, offsets + 4 * TILE), _LONGEST)
    if peek(np.int32, offsets + 4 * TILE) - peek(np.int32, offsets) > TILE * _LONGEST_MEAN:
        return longer
    while longer and done + 8 <= readable:
        longer = np.uint64(0)
        for i in range(0, TILE, 8):
            for lane in range(8):
                start = text + done + peek_singly(np.int32, offsets + 4 * (i + lane))
                poke(np.uint64, words + 8 * (i + lane), peek(np.uint64, start))
        for i in range(0, TILE, 8):
            sizes = _sizes(offsets + 4 * i)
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
