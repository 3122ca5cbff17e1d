"""What every reader of rows and columns shares: names, sizes and projection."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from clickodds.errors import InputError
from clickodds.logs.batches import Reject, TableBatch, record_batch
from clickodds.logs.sources import Wanted

MAX_COLUMNS = 20_000

_VIEWED = {  # the types that may hold views
    form.id
    for form in (
        pa.struct([]),
        pa.large_list(pa.null()),
        pa.list_(pa.null(), 1),
        pa.string_view(),
        pa.binary_view(),
    )
}

NOT_UTF8 = "the text is not UTF-8 (name its encoding with --encoding)"


def reject(line: int, cause: str, row: bytes) -> Reject:
    return Reject(line, cause, row.rstrip(b"\r").decode(errors="backslashreplace"))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"there are {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def column_names(written: Sequence[object]) -> tuple[str, ...]:
    """Trim the names, and call an unnamed column by its position.

    >>> column_names(["", " click "])
    ('c1', 'click')
    """
    check_width(len(written))
    names = tuple(str(name).strip() or f"c{position}" for position, name in enumerate(written, 1))
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each its own name.")
    return names


def rows_per_batch(columns: int) -> int:
    """Enough rows to hide the cost of a batch, and few enough to stay in the processor's cache."""
    return min(max(2**20 // max(columns, 1), 256), 2**15)


def chosen(header: Sequence[str], wanted: Wanted) -> list[int]:
    """The positions of the wanted columns."""
    return [position for position, name in enumerate(header) if wanted is None or wanted(name)]


def whole_rows(columns: Iterable[tuple[str, pa.Array]], rows: int, header: tuple[str, ...]) -> TableBatch:
    """A batch from a source that has no lines, so that each row counts as one."""
    return TableBatch(record_batch(columns, rows), header, rows, np.arange(rows))


def single_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece, copied only if it was in several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    pieces = list(filter(len, column.chunks))  # Arrow cannot join empty ones that another library gave it
    return pieces[0] if len(pieces) == 1 else pa.chunked_array(pieces, column.type).combine_chunks()


def project(table: pa.Table | pa.RecordBatch, header: tuple[str, ...], wanted: Wanted) -> TableBatch:
    """With few calls for each column, of which there may be thousands."""
    places, rows = chosen(header, wanted), table.num_rows
    part, names = table.select(places), [header[at] for at in places]
    if places and rows and _VIEWED.isdisjoint(form.id for form in part.schema.types):
        pieces = part.combine_chunks().to_batches() if isinstance(part, pa.Table) else [part]
        if len(pieces) == 1:  # as it is, below 2 GB of text
            return TableBatch(pieces[0].rename_columns(names), header, rows, np.arange(rows))
    arrays = (single_array(without_views(column)) for column in part.columns)
    return whole_rows(zip(names, arrays, strict=True), rows, header)


def without_views(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Polars keeps text as views, from which Arrow cannot take the rows that are good or sampled."""
    return array if (form := _plain(array.type)) == array.type else array.cast(form)


def _plain(form: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(form):
        return pa.struct([field.with_type(_plain(field.type)) for field in form])
    if pa.types.is_large_list(form) or pa.types.is_fixed_size_list(form):
        return form if (item := _plain(form.value_type)) == form.value_type else pa.large_list(item)
    if pa.types.is_string_view(form):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(form) else form
