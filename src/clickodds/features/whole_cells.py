"""The short way through a column of integers. Spelling one is a long chain of steps, so many take each together."""

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.digits import eight_digits
from clickodds.compiled.memory import Address, Word, peek, peek_singly, poke, signed, trailing_zeros
from clickodds.features.hashing import NO_LIMIT, hash_text
from clickodds.features.spelling import as_word

ROOM = 4  # words of scratch for each number

_ZEROS, _MINUS, _E8 = as_word("00000000"), ord("-"), np.uint64(10**8)


@helper
def hash_wholes(seed: Word, numbers: Address, count: int, has_sign: bool, scratch: Address) -> None:
    """Replace each of the 64-bit `numbers` by its `integer_key`."""
    largest, text = np.uint64(0), scratch + 8  # which leaves room for the first one's sign
    for i in range(count):
        largest |= _magnitude(numbers + 8 * i, has_sign)
    width = 8 * (1 + signed(largest >= _E8) + signed(largest >= _E8 * _E8))  # digits, with leading zeros
    for i in range(count):
        rest, group = _magnitude(numbers + 8 * i, has_sign), text + width * (i + 1) - 8
        while group > text + width * i:
            poke(np.uint64, group, rest % _E8)
            rest, group = rest // _E8, group - 8
        poke(np.uint64, group, rest)
    for i in range(count * width // 8):
        poke(
            np.uint64,
            text + 8 * i,
            eight_digits(np.uint64(np.uint32(peek(np.uint64, text + 8 * i)))) | _ZEROS,
        )
    for i in range(count):
        start, end = text + width * i, text + width * (i + 1)
        while start + 8 < end and peek(np.uint64, start) == _ZEROS:
            start += 8
        start += signed(trailing_zeros(peek(np.uint64, start) ^ _ZEROS | np.uint64(1 << 56))) >> 3
        if has_sign and peek(np.int64, numbers + 8 * i) < 0:
            start -= 1
            poke(np.uint8, start, _MINUS)  # perhaps over the number before, which is done with
        poke(np.uint64, numbers + 8 * i, hash_text(seed, start, end - start, NO_LIMIT, False))


@helper
def _magnitude(address: Address, has_sign: bool) -> Word:
    number = peek_singly(np.int64, address)
    return np.uint64(abs(number) if has_sign else number)
