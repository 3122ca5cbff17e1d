"""Encoded rows: all that the learner, the scorer and the metrics see of a log."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Floats, Ints, Keys


class Slicing(NamedTuple):
    """Which value of one column each row has."""

    keys: Keys  # equal for equal values, and never 0
    cells: pa.Array  # the cells themselves, to name a value when it is first met
    bucketed: bool = False  # a `number` column, sliced by bucket

    def name(self, row: int) -> str:
        """The value as people read it. This is slow: call it once for a value, not for each row."""
        return str(self.cells[row].as_py())

    def take(self, rows: Ints) -> "Slicing":
        return Slicing(self.keys[rows], self.cells.take(rows), self.bucketed)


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

    def __len__(self) -> int:
        return len(self.line)

    def take(self, rows: Ints) -> "Rows":
        arrays = {part.name: getattr(self, part.name) for part in fields(self)}
        taken = {name: array[rows] for name, array in arrays.items() if isinstance(array, np.ndarray)}
        return Rows(**taken, slices={name: slicing.take(rows) for name, slicing in self.slices.items()})


class Features(NamedTuple):
    """Sparse rows. Row `i` owns `offsets[i]:offsets[i + 1]`, starts with the intercept and repeats no key."""

    offsets: Ints
    keys: Keys
    values: Array  # float32
    columns: Array  # uint16: each feature's column or cross, as an index into `Layout.names`


class Examples(NamedTuple):
    rows: Rows
    features: Features
