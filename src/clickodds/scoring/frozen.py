"""Weights that only score: ascending keys, found through a directory of their top bits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clickodds.compiled import Array, Floats, Keys, helper, kernel
from clickodds.compiled.direct import direct
from clickodds.compiled.memory import Word, address_of, peek, prefetch, reinterpret, signed
from clickodds.errors import ModelFileError
from clickodds.features.hashing import INTERCEPT_KEY

WIDTHS: dict[int, np.dtype[Any]] = {16: np.dtype(np.float16), 32: np.dtype(np.float32)}

_KEYS_PER_ENTRY = 4  # of the directory, at most on average
_BLOCK = 64  # keys whose cache misses overlap


class FrozenWeights:
    """The arrays are used where they lie, so processes that map one file share them. See docs/format.md."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = dict(arrays)
        keys, directory, values, common = (arrays[name] for name in ("keys", "directory", "values", "common"))
        _check(keys, directory, values, common)
        self.features, self.has_rates = len(keys) + 1, values.shape[1] == 2
        self.bits = 8 * values.itemsize
        self.bytes = sum(array.nbytes for array in arrays.values())
        self._table: Any = tuple(map(_read_only, (keys, directory, values.view(np.uint8), common)))

    @classmethod
    def of(
        cls, keys: Keys, values: Floats, intercept: Floats, unseen_rate: float, bits: int
    ) -> "FrozenWeights":
        """`values` has a row for each key: its weight, and perhaps its rate. `intercept` has both."""
        order, largest = np.argsort(keys), float(np.finfo(WIDTHS[bits]).max)
        top_bits = max(1, (len(keys) // _KEYS_PER_ENTRY).bit_length())
        counts = np.bincount((keys >> np.uint64(64 - top_bits)).view(np.int64), minlength=2**top_bits)
        return cls(
            {
                "keys": keys[order],
                "directory": np.append(0, np.cumsum(counts)).astype(np.uint32),
                "values": values[order].clip(-largest, largest).astype(WIDTHS[bits]),
                "common": np.array([*intercept, unseen_rate]),
            }
        )

    @staticmethod
    def most_keys(size: int, bits: int, rates: bool) -> int:
        """How many fit in `size` bytes, with a directory at its largest."""
        return (size - 64) // (8 + bits // 8 * (1 + rates) + 2 * 4 // _KEYS_PER_ENTRY)

    def read(self, keys: Keys, model: int, weights: Floats, rates: Floats) -> None:
        _read(self._table, self.bits, keys, weights, rates)

    def keys(self) -> Keys:
        return np.append(INTERCEPT_KEY, self.arrays["keys"])

    def nonzero(self, model: int) -> int:
        return int(np.count_nonzero(self.arrays["values"][:, 0]) + (self.arrays["common"][0] != 0))


def _read_only(array: Array) -> Array:
    """As a mapped file's arrays are, so that the kernel is compiled once."""
    view = array.view()
    view.flags.writeable = False
    return view


def _check(keys: Array, directory: Array, values: Array, common: Array) -> None:
    """The kernel follows the directory without checking it."""
    entries = directory.size - 1
    if not (
        (keys.dtype.name, directory.dtype.name, common.dtype.name) == ("uint64", "uint32", "float64")
        and (keys.ndim, directory.ndim, common.shape) == (1, 1, (3,))
        and values.dtype in WIDTHS.values()
        and values.shape in ((len(keys), 1), (len(keys), 2))
        and entries >= 2
        and entries.bit_count() == 1
        and (directory[0], directory[-1]) == (0, len(keys))
        and (directory[1:] >= directory[:-1]).all()
        and (keys[1:] > keys[:-1]).all()
        and np.isfinite(values).all()
        and np.isfinite(common).all()
    ):
        raise ModelFileError("Its weights are not laid out as an export's are.")


@helper
def _entry(directory: Array, key: Word) -> Word:
    return (key >> np.uint64(32)) * np.uint64(len(directory) - 1) >> np.uint64(32)


@helper
def _number(address: int, bits: int) -> float:
    if bits == 32:
        return float(peek(np.float32, address))
    half = np.uint64(peek(np.uint16, address))  # its fields move to their places in a float64
    moved = (half & np.uint64(0x8000)) << np.uint64(48) | (half & np.uint64(0x7FFF)) << np.uint64(42)
    return float(reinterpret(np.float64, moved) * 2.0**1008)


@direct
@kernel
def _read(
    table: tuple[Keys, Array, Array, Floats], bits: int, wanted: Keys, weights: Floats, rates: Floats
) -> None:
    keys, directory, values, common = table
    width = values.shape[1]
    for first in range(0, len(wanted), _BLOCK):
        block = wanted[first : first + _BLOCK]
        for key in block:
            prefetch(address_of(directory) + 4 * signed(_entry(directory, key)))
        for key in block:
            start = signed(directory[_entry(directory, key)])
            prefetch(address_of(keys) + 8 * start)
            prefetch(address_of(keys) + 8 * start + 24)
            prefetch(address_of(values) + width * start)
        for i in range(len(block)):
            key, entry = block[i], _entry(directory, block[i])
            at, end = np.uint64(directory[entry]), np.uint64(directory[entry + np.uint64(1)])
            while at < end and keys[at] < key:
                at += np.uint64(1)
            weight, rate = (common[0], common[1]) if key == INTERCEPT_KEY else (0.0, common[2])
            if at < end and keys[at] == key:
                place = address_of(values) + width * signed(at)
                weight, rate = _number(place, bits), _number(place + width - bits // 8, bits)
            weights[first + i] = weight
            if len(rates):
                rates[first + i] = rate
