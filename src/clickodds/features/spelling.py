"""One spelling for a category, whatever type it arrives in: 3, 3.0, "3", "3.0" and " 3" are one value."""

import decimal
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.digits import eight_digits
from clickodds.compiled.memory import Address, Word, peek, trailing_zeros
from clickodds.features.hashing import fold, hash_text, hash_word, load_word, lower_case, start_hash

EXACT_FLOATS = 2.0**53  # above this, a float no longer holds every whole number
LOST_DIGITS = "an id stored as a float, too large to have kept its digits"

SPACE = 32  # this and every byte below it separate words
_MINUS, _ZERO, _NINE = b"-09"
POINT_ZERO = int.from_bytes(b".0", "little")


def as_word(text: str) -> np.uint64:
    """Up to 8 characters as the constant that `load_word` would give."""
    return np.uint64(int.from_bytes(text.encode(), "little"))


TRUE, FALSE = as_word("true"), as_word("false")
_ZEROS = as_word("00000000")
ANY_CASE = as_word("     ")
_E8 = np.uint64(10**8)


@helper
def trim(start: Address, end: Address) -> tuple[Address, Address]:
    while start < end and peek(np.uint8, start) <= SPACE:
        start += 1
    while start < end and peek(np.uint8, end - 1) <= SPACE:
        end -= 1
    return start, end


@helper
def _is_whole(start: Address, end: Address) -> bool:
    """Whether this is a whole number as programs print it: 003 and 7e09 are ids."""
    start += peek(np.uint8, start) == _MINUS
    if start >= end or (peek(np.uint8, start) == _ZERO and end - start > 1):
        return False
    while start < end and _ZERO <= peek(np.uint8, start) <= _NINE:
        start += 1
    return bool(start == end)


@helper
def token_key(seed: Word, start: Address, end: Address, limit: Address) -> Word:
    """The key of text that is already trimmed."""
    size = end - start
    word = load_word(start, min(size, 8), limit)
    # Each test is almost never true, so the processor does not have to guess at the length.
    if (word | ANY_CASE == TRUE | ANY_CASE) | (word | ANY_CASE == FALSE):
        lower = lower_case(word)
        word = lower if lower in (TRUE, FALSE) else word
    ending = peek(np.uint16, end - 2) if size > 8 else word << np.uint64(64 - 8 * size & 63) >> np.uint64(48)
    if ending == POINT_ZERO and _is_whole(start, end - 2):
        return hash_text(seed, start, size - 2, limit, False)
    return hash_word(seed, size, word) if size <= 8 else hash_text(seed, start, size, limit, False)


@helper
def text_key(seed: Word, start: Address, end: Address, limit: Address) -> Word:
    start, end = trim(start, end)
    return token_key(seed, start, end, limit)


@helper
def integer_key(seed: Word, magnitude: Word, negative: bool) -> Word:
    """The key of a whole number's decimal text, which is built in registers."""
    head, middle, tail, groups = magnitude, np.uint64(0), np.uint64(0), 0
    while head >= _E8:
        head, middle, tail, groups = head // _E8, eight_digits(head % _E8) | _ZEROS, middle, groups + 1
    digits = eight_digits(head)
    unused = trailing_zeros(digits | np.uint64(1 << 56)) & 56  # bits of leading zeros
    head, bits = (digits | _ZEROS) >> np.uint64(unused), 64 - unused
    state = start_hash(seed, bits // 8 + 8 * groups + negative)
    if negative:
        spill, head, bits = head >> np.uint64(56), head << np.uint64(8) | np.uint64(_MINUS), bits + 8
        if bits > 64:
            state, head, bits = fold(state ^ head), spill, 8
    for _ in range(groups):
        state = fold(state ^ (head | middle << np.uint64(bits - 8) << np.uint64(8)))
        head, middle = middle >> np.uint64(64 - bits), tail
    return fold(state ^ head)


@helper
def signed_key(seed: Word, number: int) -> Word:
    return integer_key(seed, np.uint64(abs(number)), number < 0)


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | decimal.Decimal):
        return math.isnan(cell)
    if isinstance(cell, np.datetime64):
        return bool(np.isnat(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def spell(cell: Any) -> str:
    """A single value as the text that a CSV file would hold. Raises ValueError with the cause.

    >>> spell(3.0), spell(np.float32(0.1)), spell(True), spell(None)
    ('3', '0.1', 'true', '')
    """
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if is_missing(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating):
        if abs(float(cell)) > (2**24 if isinstance(cell, np.float32) else EXACT_FLOATS):
            raise ValueError(LOST_DIGITS)
        return str(int(cell)) if float(cell).is_integer() else str(cell)
    if isinstance(cell, decimal.Decimal):
        return f"{cell:f}".rstrip("0").removesuffix(".") if "." in f"{cell:f}" else f"{cell:f}"
    if isinstance(cell, list | tuple | Mapping | set | np.ndarray):
        raise ValueError("several values where one is expected")
    return str(cell.item() if isinstance(cell, np.datetime64) else cell)


def show(cell: Any) -> str:
    """Any cell as text for people to read."""
    try:
        return spell(cell)
    except ValueError:
        return str(cell)
