"""Arrow IPC files and streams."""

import mmap
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from clickodds.logs.batches import TableBatch
from clickodds.logs.locations import Location
from clickodds.logs.sources import Cut, Wanted
from clickodds.logs.tables import column_names, project, rows_per_batch

_LEAST_BYTES = 2**18  # smaller batches are joined
_RESIDENT_BYTES = 2**26


def cut_batches(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[Cut]:
    """Hand on each batch of a stream as it comes, in slices if it is large."""
    for batch in batches:
        header = column_names(batch.schema.names)
        step = rows_per_batch(len(header))
        for first in range(0, batch.num_rows, step):
            yield None, partial(project, batch.slice(first, step), header)


def cut_arrow_file(location: Location) -> Iterator[Cut]:
    file = _File(location)
    count = file.reader.num_record_batches
    step = max(_LEAST_BYTES * count // location.size, 1)
    release_every = max(_RESIDENT_BYTES * count // location.size // step, 1)
    for number, first in enumerate(range(0, count, step), 1):
        end = min(first + step, count)
        yield end / count, partial(file.read, first, end)
        if file.mapping and number % release_every == 0:
            # Pages that were read would count as this process's memory. Any still in use come back.
            file.mapping.madvise(mmap.MADV_DONTNEED)


class _File:
    """A file that is mapped, and whose dictionaries are read, once in each process."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self.mapping = None
        if not location.store:
            with location.open() as handle:
                self.mapping = mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ)
        source = pa.py_buffer(self.mapping) if self.mapping else location.open()
        self.reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        self._header = column_names(self.reader.schema.names)
        if self.reader.num_record_batches:
            self.reader.get_batch(0)  # loads the dictionaries, which threads must not race to do

    def __reduce__(self) -> tuple[Any, ...]:
        return _File, (self._location,)

    def read(self, first: int, end: int, wanted: Wanted) -> TableBatch:
        table = pa.Table.from_batches([self.reader.get_batch(at) for at in range(first, end)])
        return project(table, self._header, wanted)
