import numpy as np

from clickodds.compiled import kernel
from clickodds.compiled.memory import address_of
from clickodds.compiled.vectors import (
    bit_mask,
    convert,
    fill,
    floor,
    gather,
    lane_numbers,
    load,
    load_where,
    maximum,
    scatter,
    sqrt,
    store,
    store_where,
    total,
    where,
)

LANES = 8


@kernel
def exercise(x, offsets, text, out):
    a = load(np.float64, LANES, address_of(x))
    first_three = lane_numbers(np.int64, LANES) < 3
    store(address_of(out[0]), where(a > 2, sqrt(a), 1 - a / 4))
    store_where(address_of(out[1]), maximum(a, 1.5), first_three)
    store(address_of(out[2]), gather(np.float64, LANES, address_of(x), address_of(offsets)))
    store(address_of(out[3]), convert(np.float64, convert(np.int16, floor(a * -1.5))))
    scatter(address_of(out[4]), address_of(offsets), load_where(np.float64, address_of(x), first_three))
    return total(a + fill(np.float64, LANES, 1)), bit_mask(load(np.uint8, 64, address_of(text)) == 32)


def test_lanes_agree_with_numpy():
    x, out = np.arange(8.0), np.zeros((5, 8))
    text = np.frombuffer(b"a bc d".ljust(63, b"x") + b" ", np.uint8)
    assert exercise(x, np.arange(56, -1, -8), text, out) == (36, 2 | 16 | 1 << 63)
    expected = [
        np.where(x > 2, np.sqrt(x), 1 - x / 4),
        [1.5, 1.5, 2, 0, 0, 0, 0, 0],
        x[::-1],
        np.floor(x * -1.5),
        [0, 0, 0, 0, 0, 2, 1, 0],
    ]
    np.testing.assert_array_equal(out, expected)
