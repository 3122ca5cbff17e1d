"""Text to numbers, and numbers to log-scale buckets."""

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.memory import Address, Word, peek, reinterpret, signed
from clickodds.features.hashing import load_word, lower_case, missing_key, pair
from clickodds.features.spelling import FALSE, TRUE, as_word, trim

MAX_VALUE = 1e9  # for a number that multiplies a weight
MAX_NUMBER = 1e38  # for one that only picks a bucket
NOT_A_NUMBER = "not a finite number"
ABSURD_VALUE = f"a value beyond ±{MAX_VALUE:.0e}"

POINT, COMMA, _MINUS, _PLUS, _ZERO, _E = b".,-+0e"
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
_YES, _NO = as_word("yes"), as_word("no")
_MISSING = tuple(as_word(word) for word in ("", "nan", "na", "n/a", "#n/a", "null", "none", "\\n"))
_NOT_FINITE = tuple(as_word(word) for word in ("nan", "-nan", "inf", "-inf", "+inf", "infinity"))
_IF_PRESENT = np.array([0, 2**64 - 1], np.uint64)
_BUCKET_SHIFT = 21  # keeps a float32's sign, its exponent and 2 more bits: 4 buckets for each doubling


@helper
def _sign(at: Address, end: Address) -> tuple[int, Address]:
    byte = peek(np.uint8, at) if at < end else 0
    return -1 if byte == _MINUS else 1, at + ((byte == _MINUS) | (byte == _PLUS))


@helper
def _more_digits(at: Address, end: Address, number: int) -> tuple[Address, int, int]:
    """Append the digits at `at` to `number`. Returns their end, the number and how many did not fit."""
    dropped = 0
    while at < end:
        digit = signed(peek(np.uint8, at)) - _ZERO
        if digit < 0 or digit > 9:
            break
        if number < 10**17:
            number = 10 * number + digit
        else:
            dropped += 1
        at += 1
    return at, number, dropped


@helper
def parse_decimal(start: Address, end: Address, point: int) -> float:
    """A number such as -1.5e3, or NaN. `point` may stand for the full stop."""
    sign, first = _sign(start, end)
    at, mantissa, exponent = _more_digits(first, end, signed(0))
    digits = at - first
    if at < end and peek(np.uint8, at) in (np.uint8(POINT), np.uint8(point)):
        first = at + 1
        at, mantissa, dropped = _more_digits(first, end, mantissa)
        digits, exponent = digits + at - first, exponent - (at - first - dropped)
    if at < end and peek(np.uint8, at) | 32 == _E:
        direction, first = _sign(at + 1, end)
        at, power, _ = _more_digits(first, end, signed(0))
        digits, exponent = digits * (at > first), exponent + direction * power
    if at < end or digits == 0:
        return np.nan
    scale = _POWERS[min(abs(exponent), 308)]
    return float(sign * (mantissa / scale if exponent < 0 else mantissa * scale))


@helper
def _short_word(start: Address, end: Address) -> Word:
    return lower_case(load_word(start, end - start, end)) if end - start <= 8 else np.uint64(1)


@helper
def is_not_finite(start: Address, end: Address) -> bool:
    return _short_word(start, end) in _NOT_FINITE


@helper
def _may_be_thousands(start: Address, end: Address, number: float) -> bool:
    """Where a comma is the decimal mark, 1.234 is likely a thousand times what it seems."""
    if end - start < 5 or peek(np.uint8, end - 4) != POINT or not 1 <= abs(number) < 1000:
        return False
    return _more_digits(end - 3, end, signed(0))[0] == end


@helper
def read_number(start: Address, end: Address, point: int) -> float:
    """A cell as a number, with true and yes as 1. NaN if it is missing, infinity if it is unreadable."""
    start, end = trim(start, end)
    number = parse_decimal(start, end, point)
    if number == number:
        return np.inf if point == COMMA and _may_be_thousands(start, end, number) else number
    word = _short_word(start, end)
    if word in (TRUE, _YES, FALSE, _NO):
        return 1.0 if word in (TRUE, _YES) else 0.0
    return np.nan if word in _MISSING else np.inf


@helper
def bucket_key(seed: Word, number: float) -> Word:
    """Rounding to float32 first gives one bucket for one number at any precision. Adding 0 turns -0 into 0."""
    bucket = reinterpret(np.uint32, np.float32(number) + np.float32(0)) >> _BUCKET_SHIFT
    # A mask, since the processor cannot guess which numbers are missing.
    return (
        missing_key(seed)
        ^ (missing_key(seed) ^ pair(seed, bucket)) & _IF_PRESENT[np.uint64(number == number)]
    )


def bucket_name(number: float) -> str:
    """
    >>> bucket_name(100), bucket_name(0), bucket_name(-1.1)
    ('96 to 112', '0', '-1.25 to -1')
    """
    if number == 0:
        return "0"
    bucket = int(np.float32(number).view(np.uint32)) >> _BUCKET_SHIFT
    low, high = sorted((np.array([bucket, bucket + 1], np.uint32) << _BUCKET_SHIFT).view(np.float32))
    return f"{low:.6g} to {high:.6g}"
