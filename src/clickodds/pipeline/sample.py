"""The first rows of a log, from which everything left open in a spec is chosen."""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import tee

import numpy as np
import pyarrow as pa
from pyarrow._compute import call_function  # `RecordBatch.take` would import all of `pyarrow.compute`

from clickodds.compiled import Array, Flags, Floats, Ints
from clickodds.features.columns import Column
from clickodds.features.encoder import Encoder
from clickodds.features.examples import Examples
from clickodds.features.inference import Profile
from clickodds.features.outcomes import Faults
from clickodds.logs import Batch, TableBatch, TextBatch
from clickodds.logs.split_rows import SplitRows
from clickodds.pipeline.reading import Placed, Reader, encoded_in_parts, numbered_rows
from clickodds.spec import Spec, find_column

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 5_000_000  # so that very wide rows are sampled in bounded memory too
_BYTES_PER_CELL = 10
_FIRST_LINES = 2048


class Sample:
    """The same rows however the log is cut into batches."""

    def __init__(self, reader: Reader, rows: int, label: str | None, named: Container[str] = ()) -> None:
        """`named` are the columns that the spec asks for."""
        self._label, self._named, self._workers = label, named, reader.workers
        self._lengths: list[int] = []
        self._names: dict[int, dict[str, None]] = {}  # of the columns, by the id of their batch
        self._first_examples: dict[str, Iterator[Examples]] = {}  # by spec
        self._rows_left, self._cells_left = rows, SAMPLE_CELLS
        head = [placed for placed in reader.peek(self._take) if placed.batch is not None]
        # In a second pass over a file every id would come back, and the fastest rate would look the best.
        self._placed = [
            placed.between(0, lines)
            for placed, lines in zip(head, self._lengths, strict=True)
            if not placed.place.repeated
        ]
        self.whole = self._rows_left > 0 and self._cells_left > 0  # whether the log ends here
        self.source = head[0].place.visit.source.name if head else ""

    def _take(self, batch: Batch) -> bool:
        if isinstance(batch, TableBatch):
            cells: Array = np.arange(1, len(batch.lines) + 1) * len(batch.header)
        else:
            cells = batch.starts[1:] / _BYTES_PER_CELL
        rows = min(len(cells), self._rows_left, int(cells.searchsorted(self._cells_left)) + 1)
        self._rows_left -= rows
        self._cells_left -= cells[rows - 1] if rows else 0
        self._lengths.append(_lines_before(batch, rows))
        return self._rows_left <= 0 or self._cells_left <= 0

    @cached_property
    def tables(self) -> list[TableBatch]:
        return [
            placed.batch
            for placed in self._placed
            if isinstance(placed.batch, TableBatch) and placed.batch.header
        ]

    @cached_property
    def header(self) -> list[str]:
        """The columns of tables, by the first spelling of each."""
        names: dict[str, None] = {}
        for own in dict.fromkeys(batch.header for batch in self.tables):
            names |= dict.fromkeys([name for name in own if not find_column(name, names)])
        header = list(names)
        while len(header) > 1 and self._only_trails(header[-1], len(header)):
            header.pop()
        return header

    def _only_trails(self, name: str, position: int) -> bool:
        """With no header, a separator that ends every row looks like a column that is always empty."""
        return name == f"c{position}" and name not in self._named and not self.profile(name).coverage

    def first(self, rows: int) -> Iterator[Batch]:
        """The very first rows."""
        for placed in self._placed:
            assert placed.batch is not None
            count = numbered_rows(placed.batch)
            yield placed.batch.between(0, _lines_before(placed.batch, min(rows, count)))
            if (rows := rows - count) <= 0:
                return

    def arrays(
        self, batch: TableBatch, names: Sequence[str], rows: Ints | None = None
    ) -> list[pa.Array | None]:
        """Some columns of one of the `tables`, or some `rows` of them. None for each that it lacks."""
        cells = batch.cells
        if (known := self._names.get(id(batch))) is None:
            known = self._names[id(batch)] = dict.fromkeys(cells.column_names)
        found = [find_column(name, known) for name in names]
        wanted = [name for name in found if name]
        if isinstance(cells, SplitRows):
            arrays = (cells if rows is None else cells.take(rows)).columns(wanted)
        else:
            chosen = cells.select(wanted)
            if rows is not None and wanted:
                picks = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
                chosen = call_function("take", [chosen, picks])
            arrays = dict(zip(wanted, chosen.columns, strict=True))
        return [arrays[name] if name else None for name in found]

    def numbers(self, name: str) -> Floats:
        """A column of all the `tables`, with NaN where one lacks it."""
        return np.concatenate([
            np.full(len(batch.lines), np.nan) if column is None else column.numbers()
            for batch, column in zip(self.tables, self._columns(name), strict=True)
        ])  # fmt: skip

    def profile(self, name: str) -> Profile:
        columns = self._columns(name)
        having = np.repeat([column is not None for column in columns], [len(b.lines) for b in self.tables])
        return Profile(list(filter(None, columns)), self._clicked[having])

    def namespaces(self) -> list[str]:
        """Those of VW, LIBSVM or libffm lines."""
        encoder = Encoder(Spec(), labelled=False)

        def names_in(batch: TextBatch) -> list[str]:
            only = batch.dialect == "libsvm" and encoder.encode(batch.between(0, 1)).unused  # it has but one
            return only or encoder.encode(batch).unused

        texts = [batch for _, batch in self._placed if isinstance(batch, TextBatch) and batch.line_count]
        return list(dict.fromkeys(name for names in self._workers.map(names_in, texts) for name in names))

    def examples(self, spec: Spec) -> Iterator[Examples]:
        return _examples(spec, self._placed)

    def first_examples(self, spec: Spec) -> Iterator[Examples]:
        """For a reader that soon has enough: the parts start small, and are kept for the next such reader."""
        kept = self._first_examples.get(key := repr(spec)) or _examples(spec, _in_growing_parts(self._placed))
        self._first_examples[key], examples = tee(kept)
        return examples

    @cached_property
    def _clicked(self) -> Flags:
        return self.numbers(self._label or "") > 0

    def _columns(self, name: str) -> list[Column | None]:
        arrays = ((batch, self.arrays(batch, [name])[0]) for batch in self.tables)
        return [
            None if array is None else Column(name, array, Faults(), batch.decimal_comma)
            for batch, array in arrays
        ]


def _examples(spec: Spec, batches: Iterable[Placed]) -> Iterator[Examples]:
    encoder = Encoder(spec, labelled=True)
    pieces = (piece for placed in batches for piece in encoded_in_parts(encoder, placed))
    return (piece.encoded.examples for piece in pieces if piece.encoded)


def _in_growing_parts(batches: Iterable[Placed]) -> Iterator[Placed]:
    done = 0
    for placed in batches:
        first, lines = 0, placed.place.lines
        while first < lines:
            end = min(first + max(done, _FIRST_LINES), lines)
            yield placed.between(first, end)
            first, done = end, done + end - first


def _lines_before(batch: Batch, row: int) -> int:
    if row == numbered_rows(batch):
        return batch.line_count
    return int(batch.lines[row]) if isinstance(batch, TableBatch) else row
