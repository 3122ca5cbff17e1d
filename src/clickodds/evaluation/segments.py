"""The two ways to divide a run: by the values of columns, and by time."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Floats, Keys
from clickodds.evaluation.slots import MOST_VALUES, POOL, SlotSums
from clickodds.evaluation.terms import GOLDEN, WEIGHT, Terms
from clickodds.features.examples import Rows

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HOURS = range(-17_000_000, 70_000_000)  # since 1970: about the years 30 to 9955
_NO_TIME = 1 << 40
_WIDER_HOURS = {1: 3}  # every other width doubles, which passes through a day
_FIRST_ROWS, _MOST_ROW_PERIODS = 500, 64
_LONGEST_NAME = 300  # characters; values are told apart by their keys


class Label(NamedTuple):
    """What a slot's rows have in common. `Segment` describes the fields."""

    columns: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    pooled: bool = False
    tracked_from: int = 0
    start: int | None = None


class Slices:
    """Rows by their value in one column or a pair."""

    def __init__(self, columns: tuple[str, ...], models: int, fineness: int) -> None:
        self.columns = columns
        self.tally = SlotSums(models, fineness)
        self.names: list[tuple[str, ...]] = [()] * (MOST_VALUES + 1)

    def add(self, rows: Rows, part: slice, terms: Terms) -> None:
        slicings = [rows.slices[column] for column in self.columns]
        keys = slicings[0].keys[part]
        for other in slicings[1:]:
            keys = keys * GOLDEN + other.keys[part]
        self.tally.add(plain(keys, np.uint64), terms)
        since = self.tally.holders["since"][1 : self.tally.used]
        for new in (since >= terms.first).nonzero()[0]:
            row = part.start + int(since[new]) - terms.first
            self.names[1 + new] = tuple(slicing.name(row)[:_LONGEST_NAME] for slicing in slicings)

    def labels(self) -> dict[int, Label]:
        """By slot, the largest first and the pool last."""
        holders = self.tally.holders[: self.tally.used]
        tracked_from = (holders["since"] * holders["late"]).tolist()
        order = 1 + np.argsort(-self.tally.sums[1 : len(holders), :, WEIGHT].sum(1), kind="stable")
        labels = {
            slot: Label(self.columns, self.names[slot], False, tracked_from[slot]) for slot in order.tolist()
        }
        if self.tally.sums[POOL].any():
            labels[POOL] = Label(self.columns, pooled=True)
        return labels


class Timeline:
    """Rows by hour, or by their count. When there are too many periods, each grows to cover several."""

    def __init__(self, timed: bool, models: int, fineness: int) -> None:
        self.timed = timed
        self.width = 1 if timed else _FIRST_ROWS  # in hours or rows
        self.tally = SlotSums(models, fineness, MOST_VALUES if timed else _MOST_ROW_PERIODS)

    def add(self, time: Floats | None, terms: Terms) -> None:
        row, count = 0, len(terms.groups)
        while (
            row := self.tally.add(self._periods(time, terms.first, count), terms, row, pooling=False)
        ) < count:
            wider = _WIDER_HOURS.get(self.width, 2 * self.width)
            periods = self._held()
            self.tally.rekey(
                np.where(periods == _NO_TIME, periods, periods // (wider // self.width)).view(np.uint64)
            )
            self.width = wider

    def labels(self, rows: int) -> dict[int, Label]:
        """By slot, in order of time. Rows with no time come last."""
        periods = self._held()
        return {1 + slot: self._label(int(periods[slot]), rows) for slot in np.argsort(periods).tolist()}

    def _held(self) -> Array:
        return self.tally.holders["key"][1 : self.tally.used].astype(np.int64)

    def _periods(self, time: Floats | None, first: int, count: int) -> Keys:
        if not self.timed:
            periods = np.arange(first // self.width, (first + count - 1) // self.width + 1)
            ends = np.minimum((periods + 1) * self.width, first + count)
            return np.repeat(periods, ends - np.maximum(periods * self.width, first)).view(np.uint64)
        if time is None:
            return np.full(count, _NO_TIME, np.uint64)
        floors = np.floor(time / (3600 * self.width))
        earliest, latest = 3600.0 * _HOURS.start, 3600.0 * _HOURS.stop
        if not (time.min() >= earliest and time.max() < latest):
            floors[~((time >= earliest) & (time < latest))] = _NO_TIME
        return floors.astype(np.int64).view(np.uint64)

    def _label(self, period: int, rows: int) -> Label:
        start = period * self.width
        if not self.timed:
            return Label(values=(f"rows {start + 1:,} to {min(start + self.width, rows):,}",), start=start)
        if period == _NO_TIME:
            return Label(values=("no time",))
        moment = _EPOCH + timedelta(hours=max(start, _HOURS.start))
        return Label(values=(moment.isoformat(" ", "minutes")[:16],), start=3600 * start)


def plain(array: Array, dtype: type) -> Array:
    """The array as the kernels were compiled for it: contiguous and writable, copied only if need be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
