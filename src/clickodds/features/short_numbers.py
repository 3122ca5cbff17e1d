"""Numbers of up to 8 bytes, read from one word with no loop."""

import numpy as np

from clickodds.compiled import helper
from clickodds.compiled.memory import Address, peek, signed, trailing_zeros
from clickodds.features.spelling import as_word

_MINUS, _POINT = ord("-"), ord(".") ^ ord("0")
_ZEROS, _ABOVE_NINE, _HIGH_BITS = as_word("0" * 8), as_word("\x76" * 8), np.uint64(0x8080808080808080)
_POWERS = 10.0 ** np.arange(8)
_ONE = np.uint64(1)


@helper
def short_decimal(start: Address, size: int) -> float:
    """What `parse_decimal` gives for a number such as -1.25, and NaN for any other text. Reads 8 bytes."""
    word = peek(np.uint64, start)
    negative = np.uint8(word) == _MINUS
    if size > 8 or size <= negative:
        return np.nan
    # The last digit goes to the top byte, so that the bytes below the first are leading zeros.
    word = (word ^ _ZEROS) >> np.uint64(8 * negative) << np.uint64(64 - 8 * (size - negative))
    others, places = (word + _ABOVE_NINE | word) & _HIGH_BITS, 0
    if others:
        point = np.uint64(trailing_zeros(others) - 7)
        if others & others - _ONE or np.uint8(word >> point) != _POINT or size - negative == 1:
            return np.nan
        before = word & (_ONE << point) - _ONE
        word, places = (
            word ^ before ^ np.uint64(_POINT) << point | before << np.uint64(8),
            7 - signed(point) // 8,
        )
    word = word * np.uint64(10 * 2**8 + 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 * 2**16 + 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    number = signed(word * np.uint64(10_000 * 2**32 + 1) >> np.uint64(32))
    return float((-number if negative else number) / _POWERS[places])
