"""What a log is cut into.

Places are counted in lines: the physical lines of a text file, or the rows of anything else.
A batch counts from its own first line, since chunks are decoded in parallel.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Bytes, Flags, Ints
from clickodds.logs.split_rows import SplitRows

type Dialect = Literal["vw", "libsvm", "libffm"]


class Reject(NamedTuple):
    """A row that cannot be used."""

    line: int
    cause: str  # free of the row's own text, so that causes can be counted
    text: str  # the row, or the cell at fault
    clicks: float = 1.0  # a label that cannot be read counts as a click


@dataclass(frozen=True)
class TableBatch:
    """Rows and columns. Cells from text files are `binary`, valid UTF-8, exactly as written."""

    cells: pa.RecordBatch | SplitRows
    header: tuple[str, ...]  # every column that the source has here, decoded or not
    line_count: int  # lines covered, with headers, blank lines and rejected rows
    lines: Ints  # the line on which each row starts, from 0
    rejects: list[Reject] = field(default_factory=list)
    decimal_comma: bool = False  # numbers in text cells may be written as 1,5
    open_ended: bool = False  # JSON Lines: a column that is absent is missing, not an error
    lacking: dict[str, Flags] = field(default_factory=dict)  # by column: the rows with no such key, if any

    @cached_property
    def table(self) -> pa.RecordBatch:
        return as_table(self.cells)

    def between(self, first: int, end: int) -> TableBatch:
        """The lines from `first` up to `end`, as a batch that counts from `first`."""
        low, high = np.searchsorted(self.lines, [first, end])
        rejects = [bad._replace(line=bad.line - first) for bad in self.rejects if first <= bad.line < end]
        return TableBatch(
            self.cells.slice(low, high - low),
            self.header,
            end - first,
            self.lines[low:high] - first,
            rejects,
            self.decimal_comma,
            self.open_ended,
            {name: rows[low:high] for name, rows in self.lacking.items()},
        )


@dataclass(frozen=True)
class TextBatch:
    """Whole lines of VW, LIBSVM or libffm text, with no BOM. The last line ends in a newline too."""

    padded: Bytes  # writable; the text, then at least PADDING bytes of anything
    starts: Ints  # where each line starts, and then where the last ends
    dialect: Dialect

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def line_count(self) -> int:
        return len(self.starts) - 1

    def between(self, first: int, end: int) -> TextBatch:
        """The lines from `first` up to `end`."""
        start = self.starts[first]
        return TextBatch(self.padded[start:], self.starts[first : end + 1] - start, self.dialect)


type Batch = TableBatch | TextBatch


def as_table(cells: pa.RecordBatch | SplitRows) -> pa.RecordBatch:
    if isinstance(cells, SplitRows):
        return record_batch(cells.columns(cells.positions).items(), len(cells))
    return cells


def record_batch(columns: Iterable[tuple[str, pa.Array]], rows: int) -> pa.RecordBatch:
    """A batch that has `rows` rows even when no column is wanted."""
    if named := dict(columns):
        return pa.RecordBatch.from_arrays(list(named.values()), list(named))
    return pa.RecordBatch.from_arrays([pa.nulls(rows)], [""]).select([])
