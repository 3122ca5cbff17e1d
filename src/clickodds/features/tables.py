"""Batches of columns to rows and features."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Floats, Ints, Keys, empty, kernel
from clickodds.errors import InputError, suggest
from clickodds.features import cells
from clickodds.features.assuming import with_assumed_cells
from clickodds.features.columns import Column, DictionaryKeys, Ragged
from clickodds.features.examples import Examples, Features, Rows, Slicing, ones
from clickodds.features.grid import Grid, as_codes, mostly_codes
from clickodds.features.hashing import INTERCEPT_KEY
from clickodds.features.lanes import constant_lane, fill_grid, ready_lane, split_lanes
from clickodds.features.numbers import bucket_name
from clickodds.features.outcomes import Faults, make_rows
from clickodds.features.plan import Plan
from clickodds.features.spelling import is_missing, show
from clickodds.logs.batches import TableBatch, as_table
from clickodds.logs.split_rows import SplitRows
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
        plan, count = self._plan, len(rows)
        lanes, numbers = (
            [constant_lane(INTERCEPT_KEY)],
            [0],
        )  # the grid's columns, and the spec's number for each
        values: dict[int, Floats] = {}  # by lane, where they are not 1
        ragged: dict[int, Ragged] = {}  # by number
        for number, (name, kind) in enumerate(plan.layout.kinds.items(), 1):
            if name in self._in_place:
                lanes.append(self._in_place[name])
                numbers.append(number)
                continue
            column = self._column(name)
            if kind == "category":
                lanes.append(column.lane(self._dictionaries))
            elif kind == "number":
                lanes.append(ready_lane(column.seed, column.buckets()))
            elif kind == "value":
                values[len(lanes)] = column.values()
                lanes.append(constant_lane(column.seed))
            elif kind == "time":
                seconds = column.seconds(plan.spec.format_of(name))
                cells.hash_times(column.seed, seconds, *(keys := np.empty((2, count), np.uint64)))
                values[len(lanes)] = values[len(lanes) + 1] = np.where(np.isfinite(seconds), 1, np.nan)
                lanes += [ready_lane(column.seed, own) for own in keys]
            else:
                ragged[number] = column.several(words=kind == "words")
                present[number] = np.count_nonzero(np.diff(ragged[number].starts))
            numbers += [number] * (len(lanes) - len(numbers))

        if coded := not values and not ragged and mostly_codes(lanes):
            grid = np.empty((0, 0), np.uint64)
            lanes, present[numbers] = as_codes(lanes, count)
        else:
            grid = empty(count * len(lanes), np.uint64).reshape(count, len(lanes))
            present[numbers] = fill_grid(lanes, grid)
        for lane, own in values.items():
            present[numbers[lane]] = count - np.count_nonzero(np.isnan(own))
        for name in plan.sliced:
            column, bucketed = self._column(name), plan.layout.kinds.get(name) == "number"
            if not coded and plan.layout.kinds.get(name) in ("category", "number"):  # it has been hashed
                sliced = grid[:, numbers.index(1 + list(plan.layout.kinds).index(name))].copy()
            else:
                sliced = column.buckets() if bucketed else column.categories(self._dictionaries)
            rows.slices[name] = Slicing(sliced, column.array, _bucket if bucketed else show)
        if values or ragged:
            return Examples(rows, _compact(grid, numbers, values, ragged))
        offsets, units, columns = _dense(
            tuple(numbers), 1 << count.bit_length() if count & count - 1 else count
        )
        features = Features(offsets[: count + 1], grid.reshape(-1), units, columns)
        return Grid(rows, features, lanes) if coded else Examples(rows, features)

    def kept(self, names: Sequence[str]) -> list[pa.Array]:
        return list(map(self._as_read, names))

    def _as_read(self, name: str) -> pa.Array:
        """A JSON line that lacks an assumed key has no cell to keep."""
        if not self._batch.open_ended or not find_column(name, self._plan.spec.assume):
            return self._array(name)
        found = find_column(name, self._names)
        return pa.nulls(len(self._cells)) if found is None else self._batch.table[found]

    def _read(self, cells: pa.RecordBatch | SplitRows) -> None:
        """Categories are hashed where they stand in the text. Other cells are first copied into columns."""
        self._cells, self.faults = cells, Faults()
        if isinstance(cells, SplitRows):
            self._in_place = split_lanes(cells, self._plan.only_hashed.intersection(cells.as_written))
            copied = filter(self._plan.reads, (name for name in self._names if name not in self._in_place))
            self._arrays = cells.columns(copied)
        else:
            self._in_place, self._arrays = {}, dict(zip(self._names, cells.columns, strict=True))

    def _column(self, name: str) -> Column:
        return Column(name, self._array(name), self.faults, self._batch.decimal_comma)

    def _array(self, name: str) -> pa.Array:
        found = name if name in self._names else find_column(name, list(self._names))
        if found in self._in_place:  # it goes by a second name too, in another case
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


def _bucket(cell: Any) -> str:
    try:
        return "" if is_missing(cell) else bucket_name(float(show(cell).replace(",", ".")))
    except ValueError:
        return ""


@lru_cache(maxsize=4)
def _dense(numbers: tuple[int, ...], rows: int) -> tuple[Ints, Array, Array]:
    """The offsets, values and columns of rows that all have the same columns. Batches share them."""
    offsets = np.arange(rows + 1) * len(numbers)
    return offsets, ones(int(offsets[-1]).bit_length()), np.tile(np.array(numbers, np.uint16), rows)


def _compact(
    grid: Keys, numbers: list[int], values: dict[int, Floats], ragged: dict[int, Ragged]
) -> Features:
    count, sizes = len(grid), [len(column.keys) for column in ragged.values()]
    features = Features.allocate(count, grid.size + sum(sizes) + 1)
    shifts = np.cumsum([0, *sizes])
    starts = [column.starts + shift for column, shift in zip(ragged.values(), shifts, strict=False)]
    several = Ragged(
        np.array(starts, np.int64).reshape(len(ragged), count + 1),
        np.concatenate([np.empty(0, np.uint64), *(column.keys for column in ragged.values())]),
        np.concatenate([np.empty(0, np.float32), *(column.values for column in ragged.values())]),
    )
    # Row 0 is for the lanes whose values are 1. An odd number of cache lines to a row keeps them in different sets.
    scales, places = (
        np.ones((len(values) + 1, count // 32 * 32 + 48), np.float32),
        np.zeros(len(numbers), np.uint16),
    )
    for place, (lane, own) in enumerate(values.items(), 1):
        scales[place, :count], places[lane] = own, place
    _merge(grid, scales, places, np.array([*numbers, *ragged], np.uint16), several, features)
    return features


@kernel
def _merge(grid: Keys, scales: Array, places: Array, numbers: Array, several: Ragged, out: Features) -> None:
    """Each row of the grid and then its ragged features, leaving out those whose value is 0 or missing."""
    end = np.uint64(0)
    for row in range(len(grid)):
        for lane in range(len(places)):
            value = scales[places[lane], row]
            out.keys[end], out.values[end], out.columns[end] = grid[row, lane], value, numbers[lane]
            end += np.uint64(abs(value) > 0)
        for lane in range(len(several.starts)):
            for i in range(np.uint64(several.starts[lane, row]), np.uint64(several.starts[lane, row + 1])):
                out.keys[end], out.values[end] = several.keys[i], several.values[i]
                out.columns[end] = numbers[len(places) + lane]
                end += np.uint64(several.values[i] != 0)
        out.offsets[row + 1] = end
