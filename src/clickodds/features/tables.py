"""Batches of columns to rows and features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Ints, Keys, empty, kernel
from clickodds.errors import InputError, suggest
from clickodds.features import cells
from clickodds.features.columns import Column, DictionaryKeys, Ragged
from clickodds.features.examples import Features, Rows, Slicing
from clickodds.features.hashing import INTERCEPT_KEY
from clickodds.features.numbers import bucket_name
from clickodds.features.outcomes import Faults, make_rows
from clickodds.features.plan import Plan
from clickodds.features.spelling import is_missing, show
from clickodds.logs.batches import TableBatch
from clickodds.spec import find_column

_LANES = {"category": 1, "number": 1, "value": 1, "time": 2}  # features a row, for kinds that have few


class TableReader:
    """Reads one batch: first its `rows`, and then the `features` of those that are wanted."""

    def __init__(self, plan: Plan, batch: TableBatch, dictionaries: DictionaryKeys) -> None:
        self._plan, self._batch, self._dictionaries = plan, batch, dictionaries
        self._table = batch.table
        self._places = {name: place for place, name in enumerate(batch.table.schema.names)}
        self.faults = Faults()
        self.unused = plan.unused(batch.header)
        self.may_repeat = any(kind not in _LANES for kind in plan.layout.kinds.values())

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
        self._table, self.faults = self._table.take(chosen), Faults()

    def quote(self, rows: list[int]) -> list[str]:
        records = self._table.take(rows).to_pylist()
        return [", ".join(f"{name}={show(cell)}" for name, cell in record.items()) for record in records]

    def features(self, rows: Rows, present: Ints) -> Features:
        """Also fills in the rows' slices, and counts in `present` the rows that have each column."""
        plan, count = self._plan, len(rows)
        kinds = list(plan.layout.kinds.items())
        columns = [number for number, (_, kind) in enumerate(kinds, 1) for _ in range(_LANES.get(kind, 0))]
        # A stride that is a power of two would put a row's cells in one cache set.
        keys = empty(len(columns) * (count + 8 | 8), np.uint64).reshape(len(columns), count + 8 | 8)
        scaled = any(kind in ("value", "time") for _, kind in kinds)
        values = np.ones(keys.shape if scaled else (0, 0), np.float32)
        lane, ragged = 0, {}
        for number, (name, kind) in enumerate(kinds, 1):
            column = self._column(name)
            if kind in ("category", "number"):
                own = keys[lane, :count]
                column.buckets(own) if kind == "number" else column.categories(own, self._dictionaries)
                present[number] = cells.count_present(column.seed, own)
                if name in plan.sliced:
                    rows.slices[name] = Slicing(
                        own.copy(), column.array, _bucket if kind == "number" else show
                    )
            elif kind in _LANES:
                numbers = column.values() if kind == "value" else column.seconds(plan.spec.format_of(name))
                known = np.isfinite(numbers)
                present[number] = np.count_nonzero(known)
                if kind == "value":
                    keys[lane], values[lane, :count] = column.seed, np.where(known, numbers, 0)
                else:
                    cells.hash_times(column.seed, numbers, keys[lane], keys[lane + 1])
                    values[lane : lane + 2, :count] = known
            else:
                ragged[number] = column.several(words=kind == "words")
                present[number] = np.count_nonzero(np.diff(ragged[number].starts))
            lane += _LANES.get(kind, 0)
        for name in plan.sliced:
            if name not in rows.slices:
                column = self._column(name)
                rows.slices[name] = Slicing(column.categories(None, self._dictionaries), column.array, show)
        return _gather(count, keys, values, columns, ragged)

    def kept(self, names: Sequence[str]) -> list[pa.Array]:
        return [self._array(name) for name in names]

    def _column(self, name: str) -> Column:
        return Column(name, self._array(name), self.faults, self._batch.decimal_comma)

    def _array(self, name: str) -> pa.Array:
        found = name if name in self._places else find_column(name, list(self._places))
        if found is not None:
            return self._table.column(self._places[found])
        if name in self._plan.spec.assume:
            return pa.repeat(self._plan.spec.assume[name], len(self._table))
        if self._batch.open_ended:
            return pa.nulls(len(self._table))
        advice = (
            " If it is unknown when scoring, give it a value under [assume]."
            if self._plan.assumable(name)
            else ""
        )
        raise InputError(f"There is no column {name!r}.{suggest(name, self._batch.header)}{advice}")


def _bucket(cell: Any) -> str:
    try:
        return "" if is_missing(cell) else bucket_name(float(show(cell).replace(",", ".")))
    except ValueError:
        return ""


def _gather(count: int, keys: Keys, values: Array, columns: list[int], ragged: dict[int, Ragged]) -> Features:
    sizes = [len(column.keys) for column in ragged.values()]
    features = Features.allocate(count, count * (1 + len(columns)) + sum(sizes) + 1)
    shifts = np.cumsum([0, *sizes])
    starts = [column.starts + shift for column, shift in zip(ragged.values(), shifts, strict=False)]
    several = Ragged(
        np.array(starts, np.int64).reshape(len(ragged), count + 1),
        np.concatenate([np.empty(0, np.uint64), *(column.keys for column in ragged.values())]),
        np.concatenate([np.empty(0, np.float32), *(column.values for column in ragged.values())]),
    )
    _transpose(
        keys, values, np.array(columns, np.uint16), several, np.array(list(ragged), np.uint16), features
    )
    return features


@kernel
def _transpose(
    keys: Keys, values: Array, columns: Array, several: Ragged, several_columns: Array, out: Features
) -> None:
    """Columns to rows, leaving out features of value 0. With no `values`, each is 1."""
    end = 0
    for row in range(len(out.offsets) - 1):
        out.keys[end], out.values[end], out.columns[end] = INTERCEPT_KEY, 1, 0
        end += 1
        if len(values):
            for lane in range(len(columns)):
                out.keys[end], out.values[end], out.columns[end] = (
                    keys[lane, row],
                    values[lane, row],
                    columns[lane],
                )
                end += values[lane, row] != 0
        else:
            row_keys, row_values, row_columns = out.keys[end:], out.values[end:], out.columns[end:]
            for lane in range(len(columns)):
                row_keys[lane], row_values[lane], row_columns[lane] = keys[lane, row], 1, columns[lane]
            end += len(columns)
        for lane in range(len(several_columns)):
            for i in range(several.starts[lane, row], several.starts[lane, row + 1]):
                out.keys[end], out.values[end] = several.keys[i], several.values[i]
                out.columns[end] = several_columns[lane]
                end += several.values[i] != 0
        out.offsets[row + 1] = end
