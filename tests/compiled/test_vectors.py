import numpy as np

from clickodds.compiled import kernel
from clickodds.compiled.memory import address_of
from clickodds.compiled.vectors import (
    bit_mask,
    convert,
    fill,
    floor,
    gather_pairs,
    lane_numbers,
    load,
    load_where,
    maximum,
    scatter_pairs,
    sqrt,
    store,
    store_where,
    total,
    where,
)

LANES = 8


@kernel
def exercise(x, pairs, rows, text, out):
    a = load(np.float64, LANES, address_of(x))
    first_three = lane_numbers(np.int64, LANES) < 3
    store(address_of(out[0]), where(a > 2, sqrt(a), 1 - a / 4))
    store_where(address_of(out[1]), maximum(a, 1.5), first_three)
    first, second = gather_pairs(address_of(pairs), 24, address_of(rows))
    store(address_of(out[2]), first * 100 + second)
    scatter_pairs(address_of(pairs), 24, address_of(rows), second, a)
    store(address_of(out[3]), convert(np.float64, convert(np.int16, floor(a * -1.5))))
    store(address_of(out[4]), load_where(np.float64, address_of(x), first_three))
    return total(a + fill(np.float64, LANES, 1)), bit_mask(load(np.uint8, 64, address_of(text)) == 32)


def test_lanes_agree_with_numpy():
    x, out = np.arange(8.0), np.zeros((5, 8))
    text = np.frombuffer(b"a bc d".ljust(63, b"x") + b" ", np.uint8)
    pairs, rows = np.arange(24.0).reshape(8, 3), np.array([3, 1, 4, 0, 5, 7, 2, 6], np.uint32)
    assert exercise(x, pairs, rows, text, out) == (36, 2 | 16 | 1 << 63)
    expected = [
        np.where(x > 2, np.sqrt(x), 1 - x / 4),
        [1.5, 1.5, 2, 0, 0, 0, 0, 0],
        rows * 303 + 1,
        np.floor(x * -1.5),
        [0, 1, 2, 0, 0, 0, 0, 0],
    ]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(pairs[rows].T, [rows * 3 + 1, x, rows * 3 + 2])
