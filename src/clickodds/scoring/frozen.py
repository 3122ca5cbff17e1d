"""Weights that only score: ascending keys, found through a directory of their top bits."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clickodds.compiled import Array, Floats, Keys, helper, kernel
from clickodds.compiled.arrays import read_only
from clickodds.compiled.direct import Held, contents, direct
from clickodds.compiled.memory import Word, address_of, peek, prefetch, reinterpret, signed, trailing_zeros
from clickodds.compiled.vectors import bit_mask, lane_numbers, load_where
from clickodds.errors import ModelFileError
from clickodds.features.hashing import INTERCEPT_KEY
from clickodds.features.workspace import Arrays, feature_count

WIDTHS: dict[int, np.dtype[Any]] = {16: np.dtype(np.float16), 32: np.dtype(np.float32)}

_KEYS_PER_ENTRY = 4  # of the directory, at most on average
_AHEAD = 24  # keys whose cache misses overlap


class _Table(NamedTuple):
    keys: Keys
    directory: Array
    values: Array  # as bytes
    common: Floats
    bits: int


class FrozenWeights:
    """The arrays are used where they lie, so processes that map one file share them. See docs/format.md."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = dict(arrays)
        keys, directory, values, common = (arrays[name] for name in ("keys", "directory", "values", "common"))
        _check(keys, directory, values, common)
        self.features, self.has_rates = len(keys) + 1, values.shape[1] == 2
        self.bits = 8 * values.itemsize
        self.bytes = sum(array.nbytes for array in arrays.values())
        keys, directory, values, common = map(read_only, (keys, directory, values.view(np.uint8), common))
        self._table = _Table(keys, directory, values, common, self.bits)
        self.read_within = partial(_read_within, Held(self._table))

    @classmethod
    def of(
        cls, keys: Keys, values: Floats, intercept: Floats, unseen_rate: float, bits: int
    ) -> FrozenWeights:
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

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenWeights, (self.arrays,)

    @staticmethod
    def most_keys(size: int, bits: int, rates: bool) -> int:
        """How many fit in `size` bytes, with a directory at its largest."""
        return (size - 64) // (8 + bits // 8 * (1 + rates) + 2 * 4 // _KEYS_PER_ENTRY)

    def read(self, keys: Keys, model: int, weights: Floats, rates: Floats) -> None:
        _read(self._table, keys, weights, rates)

    def keys(self) -> Keys:
        return np.append(INTERCEPT_KEY, self.arrays["keys"])

    def nonzero(self, model: int) -> int:
        return int(np.count_nonzero(self.arrays["values"][:, 0]) + (self.arrays["common"][0] != 0))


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


@helper
def _place(table: _Table, key: Word) -> int:
    """Or -1. An entry's keys are compared eight at once, which leaves the processor nothing to guess."""
    entry = _entry(table.directory, key)
    at, end = signed(table.directory[entry]), signed(table.directory[entry + np.uint64(1)])
    while end - at > 8:
        middle = (at + end) >> 1
        at, end = (middle, end) if table.keys[middle] <= key else (at, middle)
    inside = lane_numbers(np.int64, 8) < end - at
    found = bit_mask(load_where(np.uint64, address_of(table.keys) + 8 * at, inside) == key) & bit_mask(inside)
    return int(at + trailing_zeros(found)) if found else -1


@helper
def _look_up(table: _Table, wanted: Keys, weights: Floats, rates: Floats) -> None:
    keys, directory, values, common, bits = table
    width, count = values.shape[1], len(wanted)
    # Each key takes three steps, far enough apart for its memory to arrive between them.
    for i in range(count + 2 * _AHEAD):
        if i < count:
            prefetch(address_of(directory) + 4 * signed(_entry(directory, wanted[i])))
        if 0 <= i - _AHEAD < count:
            start = signed(directory[_entry(directory, wanted[np.uint64(i - _AHEAD)])])
            prefetch(address_of(keys) + 8 * start)
            prefetch(address_of(keys) + 8 * start + 32)
            prefetch(address_of(values) + width * start)
        if i >= 2 * _AHEAD:
            at = np.uint64(i - 2 * _AHEAD)
            weight, rate = (common[0], common[1]) if wanted[at] == INTERCEPT_KEY else (0.0, common[2])
            place = _place(table, wanted[at])
            if place >= 0:
                address = address_of(values) + width * place
                weight, rate = _number(address, bits), _number(address + width - bits // 8, bits)
            weights[at] = weight
            if len(rates):
                rates[at] = rate


@kernel
def _read(table: _Table, wanted: Keys, weights: Floats, rates: Floats) -> None:
    _look_up(table, wanted, weights, rates)


@direct
def _read_within(table: Held[_Table], space: Held[Arrays], rates: bool) -> None:
    arrays = contents(space)
    keys = arrays.features.keys[: feature_count(arrays)]
    _look_up(contents(table), keys, arrays.weights, arrays.rates[: len(keys) * rates])
