"""Batches of columns to rows and features."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from clickodds.compiled import Floats, Ints, Keys
from clickodds.errors import InputError, suggest
from clickodds.features import cells
from clickodds.features.assuming import with_assumed_cells
from clickodds.features.columns import Column, DictionaryKeys
from clickodds.features.examples import Examples, Rows, Slicing
from clickodds.features.lanes import constant_lane, ready_lane, split_lanes
from clickodds.features.number_cells import split_numbers
from clickodds.features.numbers import bucket_name
from clickodds.features.outcomes import Faults, make_rows
from clickodds.features.plan import Plan
from clickodds.features.sheets import Sheet
from clickodds.features.spelling import show
from clickodds.logs.batches import TableBatch, as_table
from clickodds.logs.split_rows import SplitColumn, SplitRows
from clickodds.spec import find_column


class TableReader:
    """Reads one batch: first its `rows`, and then the `examples` of those that are wanted."""

    def __init__(self, plan: Plan, batch: TableBatch, dictionaries: DictionaryKeys) -> None:
        self._plan, self._batch, self._dictionaries = plan, batch, dictionaries
        self._names = dict.fromkeys(batch.cells.column_names)
        self._read(with_assumed_cells(batch, plan).cells)
        self.unused = plan.unused(batch.header)
        self.may_repeat = any(kind in ("words", "list") for kind in plan.layout.kinds.values())

    def rows(self) -> Rows:
        spec, roles = self._plan.spec, self._plan.roles
        numbers = {
            role: self._column(name).numbers()
            for role, name in roles.items()
            if role not in ("time", "query")
        }
        time = self._column(roles["time"]).seconds(spec.time_format) if "time" in roles else None
        query = self._column(roles["query"]).categories() if "query" in roles else None
        rows = make_rows(spec, self._batch.lines, numbers, self.faults)
        rows.time, rows.query = time, query
        return rows

    def select(self, chosen: Ints) -> None:
        self._read(self._cells.take(chosen))

    def quote(self, rows: list[int]) -> list[str]:
        """Only the columns that are read, since a batch may or may not have been given the others."""
        table = as_table(self._cells.take(rows))
        records = table.select(list(filter(self._plan.reads, self._names))).to_pylist() or [{}] * len(rows)
        return [", ".join(f"{name}={show(cell)}" for name, cell in record.items()) for record in records]

    def examples(self, rows: Rows, present: Ints) -> Examples:
        """Also fills in the rows' slices, and counts in `present` the rows that have each column."""
        sheet, kinds = Sheet(), self._plan.layout.kinds
        for number, (name, kind) in enumerate(kinds.items(), 1):
            if name in self._in_place:
                sheet.add(number, self._in_place[name])
            else:
                self._enter(sheet, number, self._column(name), kind)
        hashed = {
            1 + list(kinds).index(name): name
            for name in self._plan.sliced
            if kinds.get(name) in ("category", "number")
        }
        examples, copies = sheet.examples(rows, present, list(hashed))
        keys = {hashed[number]: own for number, own in copies.items()}
        rows.slices = {name: self._slicing(name, keys.get(name)) for name in self._plan.sliced}
        return examples

    def kept(self, names: Sequence[str]) -> list[pa.Array]:
        return list(map(self._as_read, names))

    def _enter(self, sheet: Sheet, number: int, column: Column, kind: str) -> None:
        if kind == "category":
            sheet.add(number, column.lane(self._dictionaries))
        elif kind == "number":
            sheet.add(number, ready_lane(column.seed, column.buckets()))
        elif kind == "value":
            sheet.add(number, constant_lane(column.seed), column.values())
        elif kind == "time":
            seconds = column.seconds(self._plan.spec.format_of(column.name))
            cells.hash_times(column.seed, seconds, *(keys := np.empty((2, len(seconds)), np.uint64)))
            for own in keys:
                sheet.add(number, ready_lane(column.seed, own), np.where(np.isfinite(seconds), 1, np.nan))
        else:
            sheet.ragged[number] = column.several(words=kind == "words")

    def _slicing(self, name: str, keys: Keys | None) -> Slicing:
        """The `keys` are given if the column has been hashed as a feature."""
        if keys is not None and name in self._in_place:
            return Slicing(keys, SplitColumn(self._cells, name))
        column = self._column(name)
        if self._plan.layout.kinds.get(name) == "number":
            return Slicing(column.buckets() if keys is None else keys, _as_array(column.numbers()), _bucket)
        return Slicing(column.categories(self._dictionaries) if keys is None else keys, column.array)

    def _as_read(self, name: str) -> pa.Array:
        """A JSON line that lacks an assumed key has no cell to keep."""
        if not self._batch.open_ended or not find_column(name, self._plan.spec.assume):
            return self._array(name)
        found = find_column(name, self._names)
        return pa.nulls(len(self._cells)) if found is None else self._batch.table[found]

    def _read(self, cells: pa.RecordBatch | SplitRows) -> None:
        """Categories and numbers are read where they stand in the text. Other cells are first copied into columns."""
        self._cells, self.faults = cells, Faults()
        if isinstance(cells, SplitRows):
            plan, written = self._plan, cells.as_written
            self._in_place = split_lanes(cells, plan.only_hashed.intersection(written))
            numeric = [name for name in written if name in plan.only_numbers]
            self._numbers = split_numbers(cells, numeric, self._batch.decimal_comma)
            left = (name for name in self._names if name not in self._in_place and name not in self._numbers)
            self._arrays = cells.columns(filter(plan.reads, left))
        else:
            self._in_place, self._numbers = {}, {}
            self._arrays = dict(zip(self._names, cells.columns, strict=True))

    def _column(self, name: str) -> Column:
        if name in self._numbers:
            return Column(name, _as_array(self._numbers[name]), self.faults)
        return Column(name, self._array(name), self.faults, self._batch.decimal_comma)

    def _array(self, name: str) -> pa.Array:
        found = name if name in self._names else find_column(name, list(self._names))
        if found in self._in_place or found in self._numbers:  # it goes by a second name too, in another case
            return self._cells.columns([found])[found]
        if found is not None:
            return self._arrays[found]
        if name in self._plan.spec.assume:
            return pa.repeat(self._plan.spec.assume[name], len(self._cells))
        if self._batch.open_ended:
            return pa.nulls(len(self._cells))
        advice = (
            " If it is unknown when scoring, give it a value under [assume]."
            if self._plan.assumable(name)
            else ""
        )
        raise InputError(f"There is no column {name!r}.{suggest(name, self._batch.header)}{advice}")


def _as_array(numbers: Floats) -> pa.Array:
    return pa.Array.from_buffers(pa.float64(), len(numbers), [None, pa.py_buffer(numbers)])


def _bucket(number: float) -> str:
    return "" if np.isnan(number) else bucket_name(number)
