"""Rows of text whose cells have been found. They are copied into columns only if something asks for those."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Bytes, Ints, empty
from clickodds.logs.splitting import gather_cells, measure_cells

PADDING = 72  # readable bytes that follow a block's text, for wide loads


@dataclass(frozen=True)
class SplitRows:
    """It has those methods of a `RecordBatch` that copy no cell."""

    text: Bytes  # each cell is followed by `PADDING` readable bytes
    bounds: Array  # int32: for each row, where its cells start, and where one more would
    positions: dict[str, int]  # of the wanted columns

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def column_names(self) -> list[str]:
        return list(self.positions)

    @property
    def as_written(self) -> list[str]:
        """The columns whose cells, as categories, are just their text."""
        return self.column_names

    @property
    def nbytes(self) -> int:
        return self.bounds.nbytes + int((self.bounds[:, -1] - self.bounds[:, 0]).sum())

    def slice(self, first: int, count: int) -> SplitRows:
        return replace(self, bounds=self.bounds[first : first + count])

    def take(self, rows: Ints | list[int]) -> SplitRows:
        return replace(self, bounds=self.bounds[rows])

    def texts(self, name: str) -> list[str]:
        """A column that is `as_written`. For a few rows, this is quicker than `columns`."""
        text, at = self.text.data, self.positions[name]
        return [str(text[start : end - 1], "utf-8") for start, end in self.bounds[:, at : at + 2].tolist()]

    def columns(self, names: Iterable[str]) -> dict[str, pa.Array]:
        """Several cost little more than one."""
        positions = {name: self.positions[name] for name in names}
        return dict(zip(positions, gather(self.text, self.bounds, list(positions.values())), strict=True))


@dataclass
class SplitColumn:
    """One column that is seldom looked at."""

    rows: SplitRows
    name: str

    @cached_property
    def array(self) -> pa.Array:
        return self.rows.columns([self.name])[self.name]

    def take(self, rows: Ints) -> SplitColumn:
        return SplitColumn(self.rows.take(rows), self.name)


def gather(text: Bytes, bounds: Array, positions: list[int]) -> list[pa.Array]:
    """The cells at `positions` as binary columns."""
    if not positions:
        return []
    rows, columns = len(bounds), np.array(positions, np.int64)
    sizes = np.zeros(len(columns) + 1, np.int64)
    measure_cells(bounds, columns, sizes[1:])
    places = np.cumsum(sizes) + PADDING * np.arange(len(sizes))
    data = empty(int(places[-1]), np.uint8)
    offsets = empty(len(columns) * (rows + 1), np.int32).reshape(len(columns), rows + 1)
    offsets[:, 0] = 0
    gather_cells(text, bounds, columns, places, offsets, data)
    binary, cells = pa.binary(), pa.py_buffer(data)
    return [
        pa.Array.from_buffers(binary, rows, [None, pa.py_buffer(ends), cells.slice(start, end - start)])
        for ends, (start, end) in zip(offsets, pairwise(places.tolist()), strict=True)
    ]
