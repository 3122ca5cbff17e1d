"""Tables in memory: pandas, Polars, Arrow and lists of dicts. Neither frame library is imported here."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Ints
from clickodds.errors import InputError
from clickodds.logs.batches import TableBatch
from clickodds.logs.ipc import cut_batches
from clickodds.logs.sources import Cut, Source, Wanted
from clickodds.logs.tables import (
    chosen,
    column_names,
    project,
    rows_per_batch,
    single_array,
    whole_rows,
    without_views,
)
from clickodds.logs.values import batch_of, column_of

_SAMPLES, _SAMPLE_ROWS = 4, 32
_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}  # which hold over 2 GB in one piece


def frame_source(data: Any) -> Source:
    name = f"<{type(data).__name__}>"
    if _is_a(data, "polars", "LazyFrame"):
        return Source(name, None, lambda: cut_batches(map(pa.table, data.collect_batches())))
    if (
        _is_a(data, "pandas", "DataFrame")
        or _is_a(data, "polars", "DataFrame")
        or isinstance(data, pa.Table | pa.RecordBatch)
    ):
        return table_source(data, {})
    if hasattr(data, "__arrow_c_stream__"):
        return Source(name, None, lambda: cut_batches(pa.RecordBatchReader.from_stream(data)))
    if isinstance(data, list | tuple):
        return _table_source(name, [len(data)], len(data[0]) if data else 0, partial(_read_dicts, data))
    raise InputError(
        f"A value of type {type(data).__name__} is no log. "
        "Give a path, a pandas, Polars or Arrow table, or a list of dicts."
    )


def table_source(data: Any, added: dict[str, Array], order: Ints | None = None) -> Source:
    """A frame or table with some columns `added`, and its rows in any `order`. They are moved a batch at a time."""
    name, rows = f"<{type(data).__name__}>", len(data)
    if _is_a(data, "pandas", "DataFrame"):
        written, columns = [*data.columns, *added], [*(series for _, series in data.items()), *added.values()]
    else:
        table = data if isinstance(data, pa.Table) else pa.table(data)  # which would remake every piece
        for title, cells in added.items():
            table = table.append_column(title, pa.array(cells))
        if order is None:
            pieces = _Pieces(table)
            return _table_source(name, pieces.sizes, table.num_columns, pieces.read)
        written, columns = table.column_names, table.columns
    column = cache(
        lambda at: _convert(columns[at]) if order is None else _in_one_piece(_convert(columns[at]))
    )
    return _table_source(name, [rows], len(columns), partial(_read_columns, column, written, order))


def _is_a(data: Any, library: str, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.startswith(library) for kind in type(data).__mro__)


def _table_source(
    name: str, pieces: list[int], width: int, read: Callable[[int, int, Wanted], TableBatch]
) -> Source:
    """A table that lies in `pieces` of so many rows. Only small ones are joined, since joining copies."""
    rows = sum(pieces)

    def cut() -> Iterator[Cut]:
        for first, end in _cuts(pieces, rows_per_batch(width // 2)):
            yield end / rows, partial(read, first, end)

    def digest() -> str:
        sampled = hashlib.sha256(str(rows).encode())
        last = rows - _SAMPLE_ROWS
        few = rows <= _SAMPLES * _SAMPLE_ROWS
        for first in [0] if few else [last * sample // (_SAMPLES - 1) for sample in range(_SAMPLES)]:
            table = read(first, rows if few else first + _SAMPLE_ROWS, None).table
            sampled.update(repr([table.schema.names, *map(_cells, table.columns)]).encode())
        return sampled.hexdigest()[:32]

    return Source(name, None, cut, digest, cells=rows * width)


def _cuts(pieces: list[int], most: int) -> Iterator[tuple[int, int]]:
    """Large pieces in equal parts, and small ones joined: a batch of a wide table costs more than copying it."""
    first, alone = 0, max(most // 4, min(most // 2, 4096))
    for size, edge, following in zip(pieces, accumulate(pieces), [*pieces[1:], most + 1], strict=False):
        if size >= alone or edge - first + following > most:
            for parts_left in range(math.ceil((edge - first) / most), 0, -1):
                yield first, (first := first + (edge - first) // parts_left)


def _cells(column: pa.Array) -> Any:
    # Python cannot hold every time that Arrow can.
    return column.to_string(window=_SAMPLE_ROWS) if pa.types.is_temporal(column.type) else column.to_pylist()


class _Pieces:
    """A table's batches. Its own `slice` walks every earlier piece of every column."""

    def __init__(self, table: pa.Table) -> None:
        self._schema, self._batches = table.schema, list(filter(len, table.to_batches()))
        self.sizes = [len(batch) for batch in self._batches]
        self._starts = [0, *accumulate(self.sizes)]

    @cached_property
    def _header(self) -> tuple[str, ...]:
        return column_names(self._schema.names)

    def read(self, first: int, end: int, wanted: Wanted) -> TableBatch:
        low, high = bisect_right(self._starts, first) - 1, bisect_left(self._starts, end)
        part = pa.Table.from_batches(self._batches[low:high], self._schema)
        return project(part.slice(first - self._starts[low], end - first), self._header, wanted)


def _read_dicts(rows: Sequence[Any], first: int, end: int, wanted: Wanted) -> TableBatch:
    rows = rows[first:end]
    for number, row in enumerate(rows, first + 1):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} is of type {type(row).__name__}, not a dict.")
    return batch_of(rows, wanted)


def _convert(series: Any) -> Any:
    """A whole column as Arrow, which seldom copies; or as objects, to be converted a batch at a time."""
    if isinstance(series, pa.ChunkedArray):
        return series
    if series.dtype != object:
        try:
            converted = pa.array(series, from_pandas=True)
            values = getattr(converted.type, "value_type", converted.type)
            if values == pa.uuid() or not isinstance(
                values, pa.BaseExtensionType
            ):  # periods are better as text
                return without_views(converted)
        except pa.ArrowException, TypeError, OverflowError:
            pass  # sparse columns and categories of mixed types, among others
    return series.to_numpy(object)


def _in_one_piece(cells: Any) -> Any:
    """For taking rows, which from several pieces would join them each time."""
    if isinstance(cells, np.ndarray):
        return cells
    cells = without_views(cells)
    return single_array(cells.cast(_LARGE.get(cells.type, cells.type)))


def _read_columns(
    column: Callable[[int], Any], written: list[Any], order: Ints | None, first: int, end: int, wanted: Wanted
) -> TableBatch:
    header, rows = column_names(written), None if order is None else pa.array(order[first:end])

    def cells(at: int) -> pa.Array:
        return _as_array(column(at)[first:end] if rows is None else column(at).take(rows))

    return whole_rows(((header[at], cells(at)) for at in chosen(header, wanted)), end - first, header)


def _as_array(cells: Any) -> pa.Array:
    if not isinstance(cells, np.ndarray):
        return single_array(cells)
    from clickodds.logs.strings import strings_of

    if (strings := strings_of(cells)) is not None:
        return strings
    try:
        return pa.array(cells, pa.string(), from_pandas=True)
    except pa.ArrowException:
        return column_of(cells.tolist())
