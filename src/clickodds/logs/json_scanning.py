"""The kernel that finds the members of each line's JSON object.

It reads plain strings, numbers and literals itself. Of anything harder it only finds the extent.
"""

import numpy as np

from clickodds.compiled import Array, Bytes, Flags, Ints, helper, kernel
from clickodds.compiled.memory import (
    Address,
    address_of,
    peek,
    poke,
    prefetch,
    seldom,
    signed,
    trailing_zeros,
)
from clickodds.compiled.places import STREAMED
from clickodds.compiled.vectors import bit_mask, load
from clickodds.logs.values import MAX_NESTING

# The kinds of value, as bits. LONG is an integer that a float may not hold; HARD has escapes or members.
NULL, STRING, INTEGER, LONG, FLOAT, BOOLEAN, HARD = 1, 2, 4, 8, 16, 32, 64

_EMPTY_SPAN = np.array([0, 1], np.int32).view(np.int64)[0]
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON = b'\t\n\r "\\,:'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _E, _UPPER_E = b"+-.09eE"
_TRUE, _ALSE, _NULL, _NAN = (int.from_bytes(word, "little") for word in (b"true", b"alse", b"null", b"NaN"))
_F = ord("f")


@helper
def _byte(at: Address) -> int:
    return signed(peek(np.uint8, at))


@helper
def _skip_spaces(at: Address) -> Address:
    while _byte(at) <= _SPACE and (_byte(at) == _SPACE or _byte(at) == _TAB or _byte(at) == _RETURN):
        at += 1
    return at


@helper
def _skip_digits(at: Address) -> Address:
    """With no branch on their count, which the processor could not guess."""
    while True:
        others = bit_mask(load(np.uint8, 16, at) - _ZERO > 9)
        if not seldom(others == 0):
            return at + signed(trailing_zeros(others))
        at += 16


@helper
def _same(left: Address, right: Address, length: int) -> bool:
    while True:
        equal = trailing_zeros(
            bit_mask(load(np.uint8, 32, left) != load(np.uint8, 32, right)) | np.uint64(1 << 32)
        )
        if not seldom((equal == 32) & (length > 32)):
            return signed(equal) >= length
        left, right, length = left + 32, right + 32, length - 32


@helper
def _string(at: Address) -> tuple[Address, int]:
    """The end and the kind of the string at `at`. Here and below, a kind of 0 is a fault."""
    at, kind = at + 1, STRING
    while True:
        window = load(np.uint8, 32, at)
        stops = bit_mask(window == _QUOTE) | bit_mask(window == _BACKSLASH) | bit_mask(window < _SPACE)
        if not stops:
            at += 32
            continue
        at += trailing_zeros(stops)
        if _byte(at) == _QUOTE:
            return at + 1, kind
        if _byte(at) != _BACKSLASH or _byte(at + 1) < _SPACE:
            return at, 0
        at, kind = at + 2, HARD


@helper
def _number(start: Address) -> tuple[Address, int]:
    first = start + 1 if seldom(_byte(start) == _MINUS) else start
    at = _skip_digits(first)
    kind = INTEGER if at - first < 16 else LONG
    if seldom((at == first) | (_byte(first) == _ZERO) & (at > start + 1)):
        if at != first + 1:
            return at, 0
        kind = FLOAT  # -0, which is not spelled as it is written
    if _byte(at) == _POINT:
        first, kind = at + 1, FLOAT
        at = _skip_digits(first)
    if at > first and (_byte(at) == _E or _byte(at) == _UPPER_E):
        first, kind = at + 1 + (_byte(at + 1) == _PLUS or _byte(at + 1) == _MINUS), FLOAT
        at = _skip_digits(first)
    return at, kind if at > first else 0


@helper
def _nested(at: Address) -> tuple[Address, int]:
    depth = 0
    while _byte(at) != _NEWLINE and depth < MAX_NESTING:
        if _byte(at) == _QUOTE:
            at, kind = _string(at)
            if not kind:
                break
            continue
        depth += _byte(at) == _OPEN_OBJECT or _byte(at) == _OPEN_ARRAY
        depth -= _byte(at) == _CLOSE_OBJECT or _byte(at) == _CLOSE_ARRAY
        at += 1
        if depth == 0:
            return at, HARD
    return at, 0


@helper
def _value(at: Address) -> tuple[Address, int]:
    first, four = _byte(at), signed(peek(np.uint32, at))
    if first == _QUOTE:
        return _string(at)
    if first <= _NINE:
        return _number(at)
    if four in (_NULL, _TRUE):
        return at + 4, NULL if four == _NULL else BOOLEAN
    if first in (_OPEN_OBJECT, _OPEN_ARRAY):
        return _nested(at)
    if first == _F and peek(np.uint32, at + 1) == _ALSE:
        return at + 5, BOOLEAN
    return (at + 3, NULL) if four & 0xFFFFFF == _NAN else (at, 0)


@helper
def _key_number(text: Address, start: Address, length: int, keys: Ints, guess: int) -> int:
    """Find a key among `keys`, or add it. The search starts at `guess`."""
    while True:
        for key in range(guess, len(keys)):
            if keys[key, 1] == 0:
                if guess:
                    break
                keys[key, 0], keys[key, 1] = start - text, length
            if keys[key, 1] == length and _same(start, text + keys[key, 0], length):
                return key
        if guess == 0:
            return -1
        guess = 0


@helper
def read_object(
    text: Address, at: Address, keys: Ints, spans: Address, kinds: Address
) -> tuple[Address, int]:
    """One line of `find_members`. Gives where it stopped, and 1 if the object ends there, or -1 if `keys` is full."""
    key, separator = -1, _OPEN_OBJECT
    while _byte(at) == separator:
        start = _skip_spaces(at + 1)
        if _byte(start) != _QUOTE:
            return start, signed(key < 0 and _byte(start) == _CLOSE_OBJECT)
        key = key + 1 if key + 1 < len(keys) else 0  # rows mostly repeat one order
        known, length = (
            text + peek(np.int64, address_of(keys) + 16 * key),
            peek(np.int64, address_of(keys) + 16 * key + 8),
        )
        if seldom(not (length > 0 and _same(start, known, length))):  # no key runs on past a newline
            at, kind = _string(start)
            if not kind or _byte(_skip_spaces(at)) != _COLON:
                return at, 0
            length = at - start
            key = _key_number(text, start, length, keys, key)
            if key < 0:
                return at, -1
        at = _skip_spaces(start + length)
        if _byte(at) != _COLON:
            return at, 0
        start = _skip_spaces(at + 1)
        at, kind = _value(start)
        if not kind or _byte(kinds + key) == HARD:  # a repeated key must not hide an unchecked value
            return at, 0
        poke(np.uint8, kinds + key, kind)
        poke(np.int32, spans + 8 * key, start - text + (kind == STRING))
        poke(np.int32, spans + 8 * key + 4, (start if kind == NULL else at) - text + (kind != STRING))
        at, separator = _skip_spaces(at), _COMMA
    return at, signed(key >= 0 and _byte(at) == _CLOSE_OBJECT)


@kernel
def find_members(padded: Bytes, starts: Ints, keys: Ints, spans: Array, kinds: Bytes, read: Flags) -> bool:
    """For each line and key, note the value's kind, its start, and one more than its end, as `gather` takes it.

    A STRING's span leaves out its quotes, and a NULL's is empty. All the outputs but `spans` start as zeros.
    `keys` gets the start and length of each key, with its quotes; and `read` whether each line was a
    well-formed object. Gives False if there are more keys than places for them.
    """
    text = address_of(padded)
    for line in range(len(read)):
        start, row = text + starts[line], address_of(spans) + 8 * line * len(keys)
        for ahead in range(start + STREAMED, text + starts[line + 1] + STREAMED, 64):
            prefetch(ahead)
        for place in range(len(keys)):
            poke(np.int64, row + 8 * place, _EMPTY_SPAN)
        at, whole = read_object(text, _skip_spaces(start), keys, row, address_of(kinds) + line * len(keys))
        if whole < 0:
            return False
        read[line] = whole and _byte(_skip_spaces(at + 1)) == _NEWLINE
    return True
