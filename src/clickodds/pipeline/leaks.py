"""Columns that give the label away, such as a click time that only clicked rows have.

No honest signal tells clicked rows from the rest by itself, so a few one-column rules are tried. A glance at some
of the first rows clears nearly every column, and only a suspect is tried on them all.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyarrow._compute import call_function

from clickodds.compiled import Flags, Floats, Ints, Keys, empty, kernel
from clickodds.features.columns import Column
from clickodds.features.examples import Features
from clickodds.features.outcomes import Faults
from clickodds.features.texts import TAG
from clickodds.logs import TableBatch
from clickodds.pipeline.leak_rules import PRESENT, RULES, UNUSUAL, Cells, try_rules
from clickodds.pipeline.sample import SAMPLE_ROWS, Sample
from clickodds.spec import Spec, find_column, literal_glob

LEAK_ROWS = 20_000  # to look at, where nothing else needs a sample
PROOF = 50  # clicks that a column must separate to be left out

_SUSPECTED = "seems to give the label away"
_FEWEST_CLICKS, _FEWEST_UNCLICKED = 5, 20
_PLAIN = {form.id for form in (pa.binary(), pa.string(), pa.int32(), pa.int64(), pa.float32(), pa.float64())}
_MAY_MARK_SOME = np.array([rule in (PRESENT, UNUSUAL) for rule in range(len(RULES))])

# Some columns, their cells on the tested rows, and which of those rows were clicked.
_Group: TypeAlias = tuple[Sequence[str], Cells, Flags]


class Leak(NamedTuple):
    how: str
    clicks: int  # that it separates


class _Look(NamedTuple):
    rows: int  # of each label
    columns: int  # of a table, at once
    almost_all: float
    # A column may mark only a part of the clicks, as a conversion does. So may a strong signal in a log with
    # few unclicked rows kept, so this takes more purity.
    some_clicks: int
    only_clicks: float


_GLANCE, _CLOSE = _Look(400, 64, 0.85, 2, 0.85), _Look(SAMPLE_ROWS, 1, 0.95, 20, 0.99)


def screen_leaks(spec: Spec, sample: Sample, offered: Sequence[str], note: Callable[[str], None]) -> Spec:
    """Name each column that gives the label away. If it was only inferred, and there is proof, leave it out."""
    known = dict.fromkeys(offered)
    taken = {find_column(name, known) for name in (TAG, *spec.roles.values(), *spec.features)}
    inferred = [name for name in offered if name not in taken] if spec.infers else []
    columns = [name for name in (*spec.features, *inferred) if not spec.ignores(name)]
    for name, leak in find_leaks(spec, sample, columns).items():
        alone = not sample.tables and len(columns) == 1  # as in LIBSVM, it holds the honest features too
        if name in inferred and leak.clicks >= PROOF and not alone:
            note(
                f"{name!r} is left out, since it gives the label away: {leak.how}. "
                f"If it is truly known before the click, give it a kind with --set features.{name}=KIND."
            )
            spec = replace(spec, ignore=(*spec.ignore, literal_glob(name)))
        else:
            note(
                f"{name!r} {_SUSPECTED}: {leak.how}. If it is known only after the click, these "
                f"metrics are false and the model will fail in use: leave it out with --set features.{name}=none."
            )
    return spec


def standing_warnings(spec: Spec, notes: Sequence[str]) -> list[str]:
    """Those of a run's notes that name a leak which its model still reads."""
    starts = tuple(f"{name!r} {_SUSPECTED}" for name in spec.features if not spec.ignores(name))
    return [note for note in notes if note.startswith(starts)]


def find_leaks(spec: Spec, sample: Sample, columns: Sequence[str]) -> dict[str, Leak]:
    leaks: dict[str, Leak] = {}
    for look in (_GLANCE, _CLOSE):
        if columns:
            read = _of_tables if sample.tables else _of_text
            groups = read(spec, sample, columns, look)
            leaks = {name: leak for group in groups for name, leak in _leaks_in(*group, look)}
            columns = list(leaks)
    return leaks


def _leaks_in(names: Sequence[str], cells: Cells, clicked: Flags, look: _Look) -> Iterator[tuple[str, Leak]]:
    flagged, bounds = try_rules(cells, clicked, look.almost_all)
    clicks = int(np.count_nonzero(clicked))
    others, misses, hits = len(clicked) - clicks, flagged[..., 0], flagged[..., 1]
    purity = hits / np.maximum(hits + misses, 1)
    whole = np.minimum(purity, np.minimum(hits / clicks, 1 - misses / others)) >= look.almost_all
    part = (hits >= look.some_clicks) & (purity >= look.only_clicks) & (clicks < 2 * others)
    separated = hits * (whole | (part & _MAY_MARK_SOME))
    for column in separated.any(1).nonzero()[0]:
        rule = separated[column].argmax()
        missed, hit = flagged[column, rule].tolist()
        counts = f"{hit:,} of {clicks:,} clicked rows and {missed:,} of {others:,} others"
        yield names[column], Leak(f"it {RULES[rule].format(*bounds[column])} on {counts}", hit)


def _tested(clicked: Flags, most: int) -> Ints:
    """About `most` rows of each label, spread over the rows that it takes to find them. Too few give none."""
    clicks, others = np.flatnonzero(clicked), np.flatnonzero(~clicked)
    if len(clicks) < _FEWEST_CLICKS or len(others) < _FEWEST_UNCLICKED:
        return clicks[:0]
    end = max(rows[most] if len(rows) > most else len(clicked) for rows in (clicks, others))
    parts = [rows[rows < end] for rows in (clicks, others)]
    return np.sort(np.concatenate([rows[:: max(1, len(rows) // most)] for rows in parts]))


def _of_tables(spec: Spec, sample: Sample, columns: Sequence[str], look: _Look) -> Iterator[_Group]:
    labels = sample.labels
    readable = np.flatnonzero(np.isfinite(labels))
    if not len(tested := readable[_tested(labels[readable] > 0, look.rows)]):
        return
    shares = list(_shares(tested, [len(batch.lines) for batch in sample.tables]))
    for first in range(0, len(columns), look.columns):
        names = columns[first : first + look.columns]
        shape = len(names), len(tested)
        keys, numbers = (empty(shape[0] * shape[1], form).reshape(shape) for form in (np.uint64, np.float64))
        for batch, (places, rows) in zip(sample.tables, shares, strict=True):
            for members, column in _joined(sample, batch, names, rows) if len(rows) else ():
                own = (each.reshape(len(members), -1) for each in _values(column))
                keys[members, places], numbers[members, places] = own
        starts, rows = np.arange(len(names) + 1) * len(tested), np.arange(len(tested), dtype=np.int32)
        yield (
            names,
            Cells(starts, np.tile(rows, len(names)), keys.ravel(), numbers.ravel()),
            labels[tested] > 0,
        )


def _shares(tested: Ints, lengths: list[int]) -> Iterator[tuple[slice, Ints]]:
    """For each of some runs of rows, where its own are among the `tested`, and which of its rows they are."""
    starts = np.cumsum([0, *lengths])
    for start, (first, end) in zip(starts, pairwise(tested.searchsorted(starts)), strict=False):
        yield slice(first, end), tested[first:end] - start


def _joined(
    sample: Sample, batch: TableBatch, names: Sequence[str], rows: Ints
) -> Iterator[tuple[list[int], Column]]:
    """These rows of the columns. Those of one plain type are read end to end, as one."""
    found, groups = [sample.cells(batch, name) for name in names], defaultdict(list)
    arrays = [pa.nulls(len(batch.lines), pa.binary()) if array is None else array for array in found]
    for at, array in enumerate(arrays):
        groups[array.type.id if array.type.id in _PLAIN else -1 - at].append(at)
    picks = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
    taken = call_function("take", [pa.RecordBatch.from_arrays(arrays, names), picks]).columns
    for members in groups.values():
        array = pa.concat_arrays([taken[at] for at in members]) if members[1:] else taken[members[0]]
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


def _of_text(spec: Spec, sample: Sample, columns: Sequence[str], look: _Look) -> Iterator[_Group]:
    parts, labelled, clicked = [], [], np.zeros(0, bool)
    for rows, features in sample.first_examples(Spec(features=dict.fromkeys(columns, "list"), infer=False)):
        parts.append(features)
        labelled.append(np.flatnonzero(rows.weight))  # a line with no label is not unclicked
        clicked = np.append(clicked, rows.label[labelled[-1]] > 0)
        if look.rows < np.count_nonzero(clicked) < len(clicked) - look.rows:
            break
    if not len(tested := _tested(clicked, look.rows)):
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
