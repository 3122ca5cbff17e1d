"""The short way through a VW line that holds only namespaces and bare words, as most click logs do.

Whatever needs a second look (a colon, a doubled space, a word that `token_key` might respell) is ruled out
64 bytes at a time, so that each word then costs a load and a multiplication.
"""

import numpy as np

from clickodds.compiled import apart, helper
from clickodds.compiled.memory import Address, Word, address_of, peek, poke, signed, trailing_zeros
from clickodds.compiled.vectors import bit_mask, load
from clickodds.features.examples import Features
from clickodds.features.hashing import MULTIPLIER, fold, hash_text, start_hash
from clickodds.features.namespaces import COLUMN, FIRST, NO_LIMIT, PRESENT, RECENT_BITS, Namespaces, namespace
from clickodds.features.spelling import SPACE

_BAR, _COLON, _POINT, _ZERO, _E, _W = b"|:.0ew"
_ALL = ~np.uint64(0)
_LONG = np.uint64(1)  # in place of a name of more than 8 bytes, which is hashed each time


@helper
def mark_plain(start: Address, end: Address, marks: Address) -> Address:
    """Write a bit for the last byte of each word. Returns where the bits end, or 0 if the line is not plain."""
    while start < end and peek(np.uint8, end - 1) <= SPACE:
        end -= 1
    for block in range(start, end, 64):
        this, second = load(np.uint8, 64, block), load(np.uint8, 64, block + 1)
        inside = _ALL >> np.uint64(max(block + 64 - end, 0))
        space, last = this <= SPACE, second <= SPACE
        # A word that ends in .0 may be a whole number, and one in ue or se a boolean.
        respelled = (this == _POINT) & (second == _ZERO) | (this | 0x26 == _W) & (second | 0x20 == _E)
        respelled = respelled & (load(np.uint8, 64, block + 2) <= SPACE)
        if bit_mask(respelled | (this == _COLON) | space & last | (this > SPACE) & (second == _BAR)) & inside:
            return 0
        poke(np.uint64, marks, bit_mask(last) & inside)
        marks += 8
    return marks


@apart
def _long_key(seed: Word, start: Address, size: int) -> Word:
    return hash_text(seed, start, size, NO_LIMIT, False)


@helper
def _head(word: Word, size: int) -> Word:
    return word & _ALL >> np.uint64(64 - 8 * size)


@helper
def read_plain(
    start: Address, marks: Address, last: Address, table: Namespaces, out: Features, first: Word
) -> tuple[Word, bool]:
    """Append a marked line's features at `first`. Returns where they end, and if a column had two."""
    block, count, entry, repeats = start + 1, first, 0, False
    for mark in range(marks, last, 8):
        ends = peek(np.uint64, mark)
        while ends:
            end, word = block + trailing_zeros(ends), peek(np.uint64, start)
            ends &= ends - np.uint64(1)
            if np.uint8(word) == _BAR:
                word = _head(word, end - start) if end - start <= 8 else _LONG
                pair = address_of(table.recent) + 16 * signed(
                    word * MULTIPLIER >> np.uint64(64 - RECENT_BITS)
                )
                entry = peek(np.int64, pair + 8)
                if peek(np.uint64, pair) != word:
                    entry = namespace(table, start + 1, end)[1]
                    poke(np.uint64, pair, word if word != _LONG else np.uint64(0))
                    poke(np.int64, pair + 8, entry)
                start = end + 1
                continue
            column, seed, size = peek(np.int64, entry + COLUMN), peek(np.uint64, entry), end - start
            if column > 0:
                key = (
                    fold(start_hash(seed, size) ^ _head(word, size))
                    if size <= 8
                    else _long_key(seed, start, size)
                )
                out.keys[count], out.columns[count] = key, column
                if peek(np.int64, entry + FIRST) >= signed(first):
                    repeats = True
                else:
                    poke(np.int64, entry + FIRST, count)
                    poke(np.int64, entry + PRESENT, peek(np.int64, entry + PRESENT) + 1)
                count += np.uint64(1)
            start = end + 1
        block += 64
    for i in range(first, count):
        out.values[i] = 1
    return count, repeats
