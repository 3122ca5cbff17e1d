"""The few cells of a batch that the guards read as text."""

from typing import Literal

import numpy as np
import pyarrow as pa

from clickodds.features.columns import Column
from clickodds.features.outcomes import Faults
from clickodds.features.spelling import show
from clickodds.logs.batches import TableBatch
from clickodds.logs.split_rows import SplitRows

type Part = Literal["probe", "head", "tail", "spread"]

_PROBE, _SAMPLE = 6, 128  # rows


class Glance:
    """Each part is taken out when it is first asked for."""

    def __init__(self, batch: TableBatch) -> None:
        size, self._cells = len(batch.lines), batch.cells
        self.columns = dict.fromkeys(batch.cells.column_names)
        self._as_written = set(batch.cells.as_written if isinstance(batch.cells, SplitRows) else ())
        self._rows = {
            "probe": np.arange(max(size - _PROBE, 0), size),
            "head": np.arange(min(_SAMPLE, max(size - _SAMPLE, 0))),
            "tail": np.arange(max(size - _SAMPLE, 0), size),
            "spread": np.arange(0, size, size // (4 * _SAMPLE) + 1),
        }
        self._parts: dict[Part, pa.RecordBatch | SplitRows] = {}

    def texts(self, column: str, part: Part) -> list[str]:
        if part not in self._parts:
            self._parts[part] = self._cells.take(self._rows[part])
        cells = self._parts[part]
        if column in self._as_written:
            return cells.texts(column)
        array = cells.columns([column])[column] if isinstance(cells, SplitRows) else cells[column]
        return list(map(show, Column(column, array, Faults()).objects()))
