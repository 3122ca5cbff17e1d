"""Encoded rows: all that the learner, the scorer and the metrics see of a log."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Floats, Ints, Keys, brief, empty
from clickodds.features.spelling import show
from clickodds.logs.split_rows import SplitColumn

MAX_FEATURES = 100_000  # in one row, crosses included
TOO_MANY_FEATURES = f"more than {MAX_FEATURES:,} features, crosses included"


class Slicing(NamedTuple):
    """Which value of one column each row has."""

    keys: Keys  # equal for equal values
    column: pa.Array | SplitColumn  # to name a value when it is first met
    describe: Callable[[Any], str] = show

    @property
    def cells(self) -> pa.Array:
        return self.column.array if isinstance(self.column, SplitColumn) else self.column

    def name(self, row: int) -> str:
        """The value as people read it. This is slow: call it once for a value, not for each row."""
        return self.describe(self.cells[row].as_py()).strip() or "(missing)"

    def take(self, rows: Ints) -> Slicing:
        return Slicing(self.keys[rows], self.column.take(rows), self.describe)


@dataclass
class Rows:
    """What is known of each row, apart from its features."""

    line: Ints  # in its batch, from 0
    label: Floats  # the share of the row's impressions that were clicked
    weight: Floats  # impressions × weight × corrections for sampling. At 0 the row is only scored
    base: Floats  # added to the margin
    query: Keys | None = None  # adjacent rows with one key are one query
    time: Floats | None = None  # UTC seconds since 1970; NaN where missing
    slices: dict[str, Slicing] = field(default_factory=dict)  # by column
    number: Ints | None = None  # for sampling: the row's place in its batch, or else its query's

    def __len__(self) -> int:
        return len(self.line)

    @property
    def counted(self) -> int:
        """How many have any weight."""
        return _count_positive(self.weight)

    def take(self, rows: Ints) -> Rows:
        arrays = {part.name: getattr(self, part.name) for part in fields(self)}
        taken = {name: array[rows] for name, array in arrays.items() if isinstance(array, np.ndarray)}
        return Rows(**taken, slices={name: slicing.take(rows) for name, slicing in self.slices.items()})


@brief
def _count_positive(numbers: Floats) -> int:
    count = 0
    for i in range(len(numbers)):
        count += numbers[i] > 0
    return count


class Features(NamedTuple):
    """Sparse rows. Row `i` owns `offsets[i]:offsets[i + 1]`, starts with the intercept and repeats no key.

    The other arrays may run on past the last offset, and the first offset need not be 0.
    """

    offsets: Ints
    keys: Keys
    values: Array  # float32
    columns: Array  # uint16: each feature's column or cross, as an index into `Layout.names`

    @staticmethod
    def allocate(rows: int, features: int) -> Features:
        arrays = (empty(features, dtype) for dtype in (np.uint64, np.float32, np.uint16))
        return Features(np.zeros(rows + 1, np.int64), *arrays)

    def between(self, first: int, end: int) -> Features:
        return self._replace(offsets=self.offsets[first : end + 1])

    def take(self, rows: Ints) -> Features:
        sizes = np.diff(self.offsets)[rows]
        offsets = np.append(0, np.cumsum(sizes))
        picks = np.repeat(self.offsets[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return Features(offsets, self.keys[picks], self.values[picks], self.columns[picks])


_ones: WeakValueDictionary[int, Array] = WeakValueDictionary()  # by their length


@lru_cache(maxsize=4)
def ones(bits: int) -> Array:
    """2 ** `bits` values that batches share, and so must not change."""
    return _ones.setdefault(1 << bits, np.ones(1 << bits, np.float32))


def is_ones(values: Array) -> bool:
    """Whether these came from `ones`."""
    return _ones.get(len(values)) is values


class Examples(NamedTuple):
    rows: Rows
    features: Features

    @property
    def outline(self) -> Features:
        """The features, perhaps with no keys, which for a `Grid` take time to write."""
        return self[1]

    def take(self, rows: Ints) -> Examples:
        return Examples(self.rows.take(rows), self.features.take(rows))
