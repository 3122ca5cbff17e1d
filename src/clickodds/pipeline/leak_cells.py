"""The rows that columns are tested on for leaks, and their values on those rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from clickodds.compiled import Flags, Floats, Ints, Keys, empty, kernel
from clickodds.features.columns import Column
from clickodds.features.examples import Features
from clickodds.features.outcomes import Faults
from clickodds.logs import TableBatch
from clickodds.pipeline.leak_rules import Cells
from clickodds.pipeline.sample import Sample
from clickodds.spec import Spec

# Some columns, their cells on the tested rows, and which of those rows were clicked.
type Group = tuple[Sequence[str], Cells, Flags]

_FEWEST_CLICKS, _FEWEST_UNCLICKED = 5, 20
_PLAIN = {form.id for form in (pa.binary(), pa.string(), pa.int32(), pa.int64(), pa.float32(), pa.float64())}


def tested_cells(
    sample: Sample, label: str, columns: Sequence[str], most: int, at_once: int
) -> Iterator[Group]:
    """On about `most` rows of each label. A table's columns come so many `at_once`."""
    if sample.tables:
        return _of_tables(sample, sample.numbers(label), columns, most, at_once)
    return _of_text(sample, columns, most)


def _tested(clicked: Flags, most: int) -> Ints:
    """About `most` rows of each label, spread over the rows that it takes to find them. Too few give none."""
    clicks, others = np.flatnonzero(clicked), np.flatnonzero(~clicked)
    if len(clicks) < _FEWEST_CLICKS or len(others) < _FEWEST_UNCLICKED:
        return clicks[:0]
    end = max(rows[most] if len(rows) > most else len(clicked) for rows in (clicks, others))
    parts = [rows[rows < end] for rows in (clicks, others)]
    return np.sort(np.concatenate([rows[:: max(1, len(rows) // most)] for rows in parts]))


def _of_tables(
    sample: Sample, labels: Floats, columns: Sequence[str], most: int, at_once: int
) -> Iterator[Group]:
    readable = np.flatnonzero(np.isfinite(labels))
    if not len(tested := readable[_tested(labels[readable] > 0, most)]):
        return
    shares = list(_shares(tested, [len(batch.lines) for batch in sample.tables]))
    for first in range(0, len(columns), at_once):
        names = columns[first : first + at_once]
        shape = len(names), len(tested)
        keys, numbers = (empty(shape[0] * shape[1], form).reshape(shape) for form in (np.uint64, np.float64))
        for batch, (places, rows) in zip(sample.tables, shares, strict=True):
            for members, column in _joined(sample, batch, names, rows) if len(rows) else ():
                own = (each.reshape(len(members), -1) for each in _values(column))
                keys[members, places], numbers[members, places] = own
        rows = np.tile(np.arange(len(tested), dtype=np.int32), len(names))
        cells = Cells(np.arange(len(names) + 1) * len(tested), rows, keys.ravel(), numbers.ravel())
        yield names, cells, labels[tested] > 0


def _shares(tested: Ints, lengths: list[int]) -> Iterator[tuple[slice, Ints]]:
    """For each of some runs of rows, where its own are among the `tested`, and which of its rows they are."""
    starts = np.cumsum([0, *lengths])
    for start, (first, end) in zip(starts, pairwise(tested.searchsorted(starts)), strict=False):
        yield slice(first, end), tested[first:end] - start


def _joined(
    sample: Sample, batch: TableBatch, names: Sequence[str], rows: Ints
) -> Iterator[tuple[list[int], Column]]:
    """These rows of the columns. Those of one plain type are read end to end, as one."""
    found, groups = sample.arrays(batch, names, rows), defaultdict(list)
    arrays = [pa.nulls(len(rows), pa.binary()) if array is None else array for array in found]
    for at, array in enumerate(arrays):
        groups[array.type.id if array.type.id in _PLAIN else -1 - at].append(at)
    for members in groups.values():
        array = pa.concat_arrays([arrays[at] for at in members]) if members[1:] else arrays[members[0]]
        yield members, Column(names[members[0]], array, Faults(), batch.decimal_comma)


def _values(column: Column) -> tuple[Keys, Floats]:
    """Keys, and numbers that are NaN for a missing value. Only text is hashed: spelling the rest would be slow."""
    array, form = column.array, column.array.type
    if pa.types.is_nested(form):
        listed = pa.types.is_list(form) or pa.types.is_large_list(form)
        numbers = column.like(array.value_lengths() if listed else array.is_valid()).numbers()
    elif pa.types.is_timestamp(form) or pa.types.is_date(form):
        numbers = column.seconds(None)
    elif np.isinf(numbers := column.numbers()).any() and not pa.types.is_floating(form):
        return np.where(np.isinf(numbers), column.categories(), numbers.view(np.uint64)), numbers
    return numbers.view(np.uint64), numbers


def _of_text(sample: Sample, columns: Sequence[str], most: int) -> Iterator[Group]:
    parts, labelled, clicked = [], [], np.zeros(0, bool)
    for rows, features in sample.first_examples(Spec(features=dict.fromkeys(columns, "list"), infer=False)):
        parts.append(features)
        labelled.append(np.flatnonzero(rows.weight))  # a line with no label is not unclicked
        clicked = np.append(clicked, rows.label[labelled[-1]] > 0)
        if most < np.count_nonzero(clicked) < len(clicked) - most:
            break
    if not len(tested := _tested(clicked, most)):
        return
    shares = zip(parts, labelled, _shares(tested, list(map(len, labelled))), strict=True)
    chosen = [(features, known[rows], int(places.start)) for features, known, (places, rows) in shares]
    sizes = np.zeros(1 + len(columns), np.int64)
    for features, own, _ in chosen:
        _count_by_column(features, own, sizes)
    starts = sizes.cumsum()
    cells = Cells(starts, *(empty(starts[-1], form) for form in (np.int32, np.uint64, np.float64)))
    ends = starts.copy()
    for part in chosen:
        _deal_to_columns(*part, ends, cells)
    yield columns, cells, clicked[tested]


@kernel
def _count_by_column(features: Features, rows: Ints, sizes: Ints) -> None:
    """Here and below, each row's intercept is passed over."""
    for row in rows:
        for at in range(features.offsets[row] + 1, features.offsets[row + 1]):
            sizes[features.columns[at]] += 1


@kernel
def _deal_to_columns(features: Features, rows: Ints, first: int, ends: Ints, cells: Cells) -> None:
    """Add the features of these rows, numbered from `first`, at the `ends` of their columns."""
    for number, row in enumerate(rows):
        for at in range(features.offsets[row] + 1, features.offsets[row + 1]):
            place = ends[features.columns[at] - 1]
            cells.rows[place], cells.keys[place] = first + number, features.keys[at]
            cells.numbers[place], ends[features.columns[at] - 1] = features.values[at], place + 1
