"""Columns that give the label away, such as a click time that only clicked rows have.

No honest signal tells clicked rows from the rest by itself, so a few one-column rules are tried on the first rows.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from clickodds.compiled import Flags, Floats, Ints, Keys
from clickodds.features.columns import Column
from clickodds.features.outcomes import Faults
from clickodds.features.texts import TAG
from clickodds.logs import TableBatch
from clickodds.pipeline.sample import Sample
from clickodds.spec import Spec, find_column, literal_glob

LEAK_ROWS = 30_000  # to look at, where nothing else needs a sample
PROOF = 50  # clicks that a column must separate to be left out

_MOST_CLICKS, _MOST_UNCLICKED = 1000, 4000  # rows that are tested
_FEWEST_CLICKS, _FEWEST_UNCLICKED = 5, 20
_ALMOST_ALL = 0.95
_COMMON = 5  # rows that a value needs before their labels say anything of it
_SOME_CLICKS, _ONLY_CLICKS = 20, 0.99  # for a column that marks a part of the clicks, as a conversion does


class Leak(NamedTuple):
    how: str
    clicks: int  # that it separates, among the rows that were tested


class _Cells(NamedTuple):
    """One column's values on the tested rows. Those that are missing or zero are left out."""

    rows: Ints
    keys: Keys
    numbers: Floats  # not finite where the value is no number


class _Labels:
    """The first clicks, and an even sample of the rows among them."""

    def __init__(self, clicked: Flags) -> None:
        clicks = np.flatnonzero(clicked)
        self.end = int(clicks[_MOST_CLICKS]) if len(clicks) > _MOST_CLICKS else len(clicked)
        others = np.flatnonzero(~clicked[: self.end])
        self.step = len(others) // _MOST_UNCLICKED + 1  # each unclicked row stands for this many
        self.tested = np.sort(np.append(clicks[:_MOST_CLICKS], others[:: self.step]))
        self.clicked: Flags = clicked[self.tested]
        self.clicks = min(len(clicks), _MOST_CLICKS)
        self.unclicked = len(self.tested) - self.clicks

    def __bool__(self) -> bool:
        return self.clicks >= _FEWEST_CLICKS and self.unclicked >= _FEWEST_UNCLICKED


def screen_leaks(spec: Spec, sample: Sample, note: Callable[[str], None]) -> Spec:
    """Name each column that gives the label away. If it was only inferred, and there is proof, leave it out."""
    offered = (sample.header if sample.tables else sample.namespaces()) if spec.infers else []
    taken = [TAG, *spec.roles.values(), *spec.features]
    inferred = [name for name in offered if not find_column(name, taken)]
    columns = [name for name in (*spec.features, *inferred) if not spec.ignores(name)]
    for name, leak in find_leaks(spec, sample, columns).items():
        # LIBSVM has all its features in one namespace.
        if name in inferred and leak.clicks >= PROOF and (sample.tables or len(columns) > 1):
            note(f"{name!r} is left out, since it gives the label away: {leak.how}.")
            spec = replace(spec, ignore=(*spec.ignore, literal_glob(name)))
        else:
            note(
                f"{name!r} seems to give the label away: {leak.how}. If it is known only after the click, these "
                f"metrics are false and the model will fail in use: leave it out with --set features.{name}=none."
            )
    return spec


def find_leaks(spec: Spec, sample: Sample, columns: Sequence[str]) -> dict[str, Leak]:
    found = _of_tables(spec, sample.tables, columns) if sample.tables else _of_text(sample, columns)
    return {name: leak for name, cells, labels in found if (leak := _test(cells, labels))}


def _test(cells: _Cells, labels: _Labels) -> Leak | None:
    for flagged, how in _rules(cells, labels.clicked):
        hits = int(np.count_nonzero(flagged & labels.clicked))
        misses = int(np.count_nonzero(flagged)) - hits
        precision = hits / max(hits + misses * labels.step, 1)
        whole = min(hits / labels.clicks, precision, 1 - misses / labels.unclicked) >= _ALMOST_ALL
        part = hits >= _SOME_CLICKS and precision >= _ONLY_CLICKS and labels.clicks < labels.unclicked
        if whole or (part and how == "has a value"):
            others = f"{misses / labels.unclicked:.2%}" if misses else "none"
            return Leak(
                f"it {how} on {hits:,} of {labels.clicks:,} clicked rows and {others} of the others", hits
            )
    return None


def _rules(cells: _Cells, clicked: Flags) -> Iterator[tuple[Flags, str]]:
    """Ways to guess from the column alone which rows were clicked."""

    def rows_with(chosen: Flags | slice) -> Flags:
        flagged = np.zeros(len(clicked), bool)
        flagged[cells.rows[chosen]] = True
        return flagged

    yield (present := rows_with(slice(None))), "has a value"
    yield ~present, "is empty or zero"

    on_click = clicked[cells.rows]
    _, value, seen = np.unique(cells.keys, return_inverse=True, return_counts=True)
    rate = np.where(seen >= _COMMON, np.bincount(value, on_click) / seen, np.nan)[value]
    yield rows_with(rate >= _ALMOST_ALL), "has one of a few telling values"
    usual = rows_with(rate <= (1 - _ALMOST_ALL) * clicked.mean())
    yield ~usual, "lacks its usual values"
    yield present & ~usual, "has an unusual value"

    if len(numbers := np.sort(cells.numbers[on_click & np.isfinite(cells.numbers)])):
        low, high = numbers[len(numbers) // 50], numbers[-1 - len(numbers) // 50]
        yield rows_with(np.isfinite(cells.numbers) & (cells.numbers >= low)), f"is at least {low:g}"
        yield rows_with(cells.numbers <= high), f"is at most {high:g}"


def _of_tables(
    spec: Spec, batches: Sequence[TableBatch], columns: Sequence[str]
) -> Iterator[tuple[str, _Cells, _Labels]]:
    clicks = np.concatenate([_column(batch, spec.label or "", None).numbers() for batch in batches])
    if not (labels := _Labels((clicks > 0) & np.isfinite(clicks))):
        return
    starts = np.cumsum([0, *(len(batch.lines) for batch in batches)])
    wanted = [
        (batch, labels.end - start)
        for batch, start in zip(batches, starts, strict=False)
        if start < labels.end
    ]
    for name in columns:
        parts = [_values(_column(batch, name, rows)) for batch, rows in wanted]
        keys, numbers = (np.concatenate(each)[labels.tested] for each in zip(*parts, strict=True))
        rows = np.flatnonzero(~np.isnan(numbers) & (numbers != 0))
        yield name, _Cells(rows, keys[rows], numbers[rows]), labels


def _column(batch: TableBatch, name: str, rows: int | None) -> Column:
    found = find_column(name, batch.table.schema.names)
    array = pa.nulls(len(batch.lines), pa.binary()) if found is None else batch.table.column(found)
    return Column(name, array[:rows], Faults(), batch.decimal_comma)


def _values(column: Column) -> tuple[Keys, Floats]:
    """Keys, and numbers that are NaN for a missing value. Spelling floats and times would be slow."""
    form = column.array.type
    if pa.types.is_struct(form):
        return np.zeros(len(column.array), np.uint64), np.where(
            np.array(column.array.is_null()), np.nan, np.inf
        )
    if pa.types.is_nested(form):
        starts, keys, _ = column.several(words=False)
        sums = np.append(np.uint64(0), np.cumsum(keys))
        return np.diff(sums[starts]), np.where(np.diff(starts), np.inf, np.nan)
    if pa.types.is_timestamp(form) or pa.types.is_date(form):
        seconds = column.seconds(None)
        return seconds.view(np.uint64), np.where(np.isnan(seconds), np.nan, np.inf)
    numbers = column.numbers()
    return numbers.view(np.uint64) if pa.types.is_floating(form) else column.categories(), numbers


def _of_text(sample: Sample, columns: Sequence[str]) -> Iterator[tuple[str, _Cells, _Labels]]:
    parts, clicks = [], 0
    for examples in sample.examples(Spec(features=dict.fromkeys(columns, "list"), infer=False)):
        parts.append(examples)
        if (clicks := clicks + np.count_nonzero(examples.rows.label)) > _MOST_CLICKS:
            break
    weighted = [np.flatnonzero(rows.weight) for rows, _ in parts]  # a line with no label is not unclicked
    clicked = [rows.label[known] > 0 for (rows, _), known in zip(parts, weighted, strict=True)]
    if not parts or not (labels := _Labels(np.concatenate(clicked))):
        return
    starts = np.cumsum([0, *map(len, weighted)])
    picks = np.split(labels.tested, labels.tested.searchsorted(starts[1:-1]))
    taken = [
        features.take(known[chosen - start])
        for (_, features), known, chosen, start in zip(parts, weighted, picks, starts, strict=False)
    ]
    rows = np.repeat(np.arange(len(labels.tested)), np.concatenate([np.diff(each.offsets) for each in taken]))
    keys, values, numbers = (np.concatenate(each) for each in list(zip(*taken, strict=True))[1:])
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, numbers[order].searchsorted(np.arange(1, len(columns) + 1)))[1:]
    for name, own in zip(columns, groups, strict=True):
        yield name, _Cells(rows[own], keys[own], values[own].astype(np.float64)), labels
