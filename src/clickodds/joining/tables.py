"""Tables of events. Beside its own columns, each row has the key of its id and its time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickodds.compiled import Bytes, Ints, Keys
from clickodds.errors import InputError
from clickodds.logs.formatting import readable
from clickodds.logs.tables import single_array

KEY, TIME = " key", " time"  # no log has these, as its names are trimmed
_CACHED = 2**15  # keys that stay in the processor's cache


def values(table: pa.Table, column: str) -> Any:
    return single_array(table[column]).to_numpy(zero_copy_only=False)


def times(table: pa.Table) -> Ints:
    found: Ints = values(table, TIME)
    return found


def pieces(table: pa.Table, column: str) -> list[Any]:
    """A column of numbers as it lies, with no copy."""
    return [chunk.to_numpy() for chunk in table[column].chunks]


def likely_among(keys: Iterable[Keys], wanted: Keys) -> Ints:
    """The places of all the keys that are `wanted`, and of about a sixteenth of the rest at most.

    Few impressions are clicked. Keys are hashes, so their top bits spare the join most of the others.
    """
    bits = min(max((16 * len(wanted)).bit_length(), 16), 26)
    shift, marked = np.uint64(64 - bits), np.zeros(2**bits, bool)
    marked[(wanted >> shift).view(np.int64)] = True
    parts = (part[first : first + _CACHED] for part in keys for first in range(0, len(part), _CACHED))
    found = [marked.take((part >> shift).view(np.int64)) for part in parts]
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *found]))


def portable(batch: pa.RecordBatch, decimal_comma: bool) -> pa.Table:
    """Rows that mean the same beside those of any other file."""
    table = pa.table(readable(batch))
    for place, column in enumerate(table.columns if decimal_comma else ()):
        pointed = pc.replace_substring_regex(column, r"^(\s*[-+]?\d*),(\d+([eE][-+]?\d+)?\s*)$", r"\1.\2")
        table = table.set_column(place, table.field(place), pointed)
    return table


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """A column that a table lacks is missing there. One whose types differ beyond promotion becomes text."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        kinds: dict[str, set[pa.DataType]] = {}
        for field in (field for table in tables for field in table.schema):
            kinds.setdefault(field.name, set()).add(field.type)
    mixed = {name for name, found in kinds.items() if len(found) > 1}
    return pa.concat_tables([_as_text(table, mixed) for table in tables], promote_options="default")


def _as_text(table: pa.Table, names: set[str]) -> pa.Table:
    for place, name in enumerate(table.column_names):
        if name in names:
            try:
                table = table.set_column(place, name, table[name].cast(pa.string()))
            except pa.ArrowException:
                raise InputError(f"Column {name!r} is {table[name].type} in only some impressions.") from None
    return table


def packed(tables: Iterable[pa.Table]) -> Bytes:
    """One Arrow stream after another."""
    sink = pa.BufferOutputStream()
    for table in tables:
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpacked(data: Bytes) -> list[pa.Table]:
    source, tables = pa.BufferReader(data.tobytes()), []  # a copy, which lets go of the checkpoint's file
    while source.tell() < len(data):
        tables.append(pa.ipc.open_stream(source).read_all())
    return tables
