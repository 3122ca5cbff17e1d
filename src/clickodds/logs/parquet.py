"""Parquet, decoded a row group at a time."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clickodds.logs.batches import TableBatch
from clickodds.logs.locations import Location
from clickodds.logs.sources import Cut, Sequel, Wanted
from clickodds.logs.tables import chosen, column_names, rows_per_batch, single_array, whole_rows

_BATCH_BYTES = 2**24
_WHOLE_BATCHES = 3  # a row group of more batches than this is streamed, to bound memory


def cut_parquet(location: Location) -> Iterator[Cut]:
    file = _File(location)
    metadata = file.metadata
    groups: list[int] = []
    done = waiting = 0
    for group in range(metadata.num_row_groups):
        rows, size = metadata.row_group(group).num_rows, metadata.row_group(group).total_byte_size
        usual = rows_per_batch(len(file.header)) * 2 // 3  # the reader's own pages take the rest
        batch_rows = min(usual, _BATCH_BYTES * rows // max(size, 1) + 1)
        if groups and waiting + rows > batch_rows:
            yield done / metadata.num_rows, partial(file.read, groups)
            groups, waiting = [], 0
        if rows > _WHOLE_BATCHES * batch_rows:
            streamed = _StreamedGroup(file, group, batch_rows)
            for part, first in enumerate(range(0, rows, batch_rows)):
                work = (Sequel if part else partial)(streamed.read, part)
                yield (done + min(first + batch_rows, rows)) / metadata.num_rows, work
        elif rows:
            groups.append(group)
            waiting += rows
        done += rows
    if groups:
        yield 1.0, partial(file.read, groups)


class _File:
    """A file's footer, which is read once in each process."""

    def __init__(self, location: Location) -> None:
        self._location = location
        with pq.ParquetFile(location.path, filesystem=location.store) as file:
            self.metadata, self._written = file.metadata, file.schema_arrow.names
        self.header = column_names(self._written)
        self._leaves = {self.metadata.schema.column(at).path: at for at in range(self.metadata.num_columns)}

    def __reduce__(self) -> tuple[Any, ...]:
        return _File, (self._location,)

    def read(self, groups: list[int], wanted: Wanted) -> TableBatch:
        positions = chosen(self.header, wanted)
        with self._open(groups, positions, streamed=False) as file:
            table = file.read_row_groups(groups, self._names(positions), use_threads=False)
        return self.batch(table, positions)

    def stream(self, group: int, positions: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        with self._open([group], positions, streamed=True) as file:
            yield from file.iter_batches(rows, [group], self._names(positions))

    def _open(self, groups: list[int], positions: list[int], *, streamed: bool) -> pq.ParquetFile:
        repetitive = self._repetitive(groups[0], positions, streamed) if len(groups) == 1 else None
        return pq.ParquetFile(
            self._location.path,
            filesystem=self._location.store,
            metadata=self.metadata,
            read_dictionary=repetitive,
            pre_buffer=bool(self._location.store) and not streamed,
            buffer_size=2**18 if streamed else 0,
            page_checksum_verification=True,
        )

    def _names(self, positions: list[int]) -> list[str]:
        return [self._written[at] for at in positions]

    def batch(self, table: pa.Table | pa.RecordBatch, positions: list[int]) -> TableBatch:
        columns = ((self.header[at], single_array(table.column(self._written[at]))) for at in positions)
        return whole_rows(columns, table.num_rows, self.header)

    def _repetitive(self, group: int, positions: list[int], streamed: bool) -> list[str]:
        """The text columns whose dictionary is small enough to be worth keeping."""
        chunks = self.metadata.row_group(group)
        most_bytes = 2**16 if streamed else chunks.num_rows
        return [
            name
            for name in self._names(positions)
            if name in self._leaves
            and (chunk := chunks.column(self._leaves[name])).physical_type == "BYTE_ARRAY"
            and chunk.has_dictionary_page
            and chunk.data_page_offset - chunk.dictionary_page_offset < most_bytes
        ]


class _StreamedGroup:
    """A large row group. Its parts can only be decoded in order, so its chunks share one reader."""

    def __init__(self, file: _File, group: int, batch_rows: int) -> None:
        self._file, self._group, self._batch_rows = file, group, batch_rows
        self._lock = threading.Lock()
        self._positions: list[int] | None = None
        self._parts: Iterator[pa.RecordBatch] = iter(())
        self._next = 0
        self._early: dict[int, pa.RecordBatch] = {}  # decoded on the way to a later part

    def __reduce__(self) -> tuple[Any, ...]:
        return _StreamedGroup, (self._file, self._group, self._batch_rows)

    def read(self, part: int, wanted: Wanted) -> TableBatch:
        positions = chosen(self._file.header, wanted)
        with self._lock:
            if positions != self._positions or (part < self._next and part not in self._early):
                self._parts = self._file.stream(self._group, positions, self._batch_rows)
                self._positions, self._next = positions, 0
                self._early.clear()
            while self._next <= part:
                self._early[self._next] = next(self._parts)
                self._early.pop(self._next - 16, None)  # nobody wants it, as when a run resumes
                self._next += 1
            if self._next * self._batch_rows >= self._file.metadata.row_group(self._group).num_rows:
                self._parts = iter(())  # frees the reader's pages, though the chunks may be kept
            return self._file.batch(self._early.pop(part), positions)
