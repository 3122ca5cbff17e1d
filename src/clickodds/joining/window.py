"""The join itself: impressions wait until their window has closed, and are then matched with the clicks."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clickodds.compiled import Flags, Ints, Keys
from clickodds.joining.report import JoinReport
from clickodds.joining.settings import NEVER, SECOND, JoinSettings
from clickodds.joining.tables import KEY, TIME, likely_among, pieces, stacked, times, values

_REMEMBERED_WINDOWS, _REMEMBERED_ROWS = 3, 250_000  # ids are kept for the longer, to tell late from orphan
_STEP_ROWS = 250_000
_MOST_CHUNKS = 64
_CLICKS = pa.schema({KEY: pa.uint64(), TIME: pa.int64()})
_PAST = pa.schema({KEY: pa.uint64(), TIME: pa.int64(), "kept": pa.bool_(), "clicked": pa.bool_()})


class Part(NamedTuple):
    rank: int
    first: int  # its earliest time
    last: int
    table: pa.Table

    @staticmethod
    def of(rank: int, table: pa.Table) -> Part:
        span = pc.min_max(table[TIME]).as_py()
        return Part(rank, span["min"], span["max"], table)


class Window:
    """
    A click belongs to the first impression of its id that it follows by at most the window, or precedes
    by at most the disorder. An impression is a repeat if one of its id came at most a window before it.
    """

    def __init__(self, settings: JoinSettings) -> None:
        self.settings, self.report = settings, JoinReport(settings.window / SECOND)
        self.closed = -NEVER  # impressions up to this time have been labelled
        self.open: list[Part] = []
        self.clicks: pa.Table = _CLICKS.empty_table()  # not yet accounted for
        self.past: pa.Table = _PAST.empty_table()  # closed impressions, in order
        self._fresh = 0

    @property
    def pending(self) -> int:
        return sum(len(part.table) for part in self.open)

    @property
    def worth_closing(self) -> bool:
        """Closing scans all that is held, so it waits for a fair share of new rows, and the cost stays linear."""
        return self._fresh >= max(_STEP_ROWS, (len(self.past) + len(self.clicks)) // 4)

    def add_impressions(self, table: pa.Table, rank: int = 0) -> None:
        self._fresh += len(table)
        if len(table):
            self.open.append(Part.of(rank, table))

    def add_clicks(self, table: pa.Table) -> None:
        self._fresh += len(table)
        self.clicks = _appended(self.clicks, table)

    def count_after(self, time: int) -> int:
        return sum(int(np.count_nonzero(times(part.table) > time)) for part in self.open if part.last > time)

    def close(self, until: int) -> pa.Table | None:
        """The impressions up to this time, in order and labelled. All their clicks must have been added."""
        self._fresh, self.closed = 0, max(self.closed, until)
        rows = self._take_closed()
        if rows is not None:
            keys, shown = values(rows, KEY), times(rows)
            kept = ~self._repeats(keys, shown)
            clicked = self._match(keys, shown, kept)
            self.past = _appended(self.past, pa.table([keys, shown, kept, clicked], schema=_PAST))
            rows = rows.add_column(0, self.settings.label, pa.array(clicked.view(np.int8)))
            rows = rows if kept.all() else rows.filter(kept)
            self.report.rows += len(rows)
            self.report.repeated_impressions += len(kept) - len(rows)
        settled = times(self.clicks) <= self.closed - self.settings.disorder
        self._account_for(self.clicks.filter(settled))
        self.clicks = self.clicks.filter(~settled)
        oldest = self.closed - self.settings.disorder - _REMEMBERED_WINDOWS * self.settings.window
        self.past = self.past.slice(max(0, min(self._past_before(oldest), len(self.past) - _REMEMBERED_ROWS)))
        return rows

    def hold_back(self, after: int) -> None:
        """Count, and forget, the parts that start after this time."""
        self.report.held_back += sum(len(part.table) for part in self.open if part.first > after)
        self.open = [part for part in self.open if part.first <= after]

    def finish(self) -> JoinReport:
        """The logs have ended, and all that can be closed is."""
        keys = np.concatenate([np.zeros(0, np.uint64), *(values(part.table, KEY) for part in self.open)])
        others = self.clicks.filter(pc.invert(pc.is_in(self.clicks[KEY], pa.array(keys))))
        self.report.waiting = len(self.clicks) - len(others)
        self._account_for(others)
        self.hold_back(-NEVER)
        return self.report

    def _take_closed(self) -> pa.Table | None:
        closing, still_open = [], []
        for part in sorted(self.open, key=lambda part: part.rank):
            if part.last <= self.closed:
                closing.append(part.table)
            elif part.first > self.closed:
                still_open.append(part)
            else:
                closed = times(part.table) <= self.closed
                closing.append(part.table.filter(closed))
                still_open.append(Part.of(part.rank, part.table.filter(~closed)))
        self.open = still_open
        if not closing:
            return None
        shown = times(rows := stacked(closing))
        return rows if (shown[1:] >= shown[:-1]).all() else rows.take(np.argsort(shown, kind="stable"))

    def _repeats(self, keys: Keys, shown: Ints) -> Flags:
        recent = self.past.slice(self._past_before(int(shown[0]) - self.settings.window))
        in_order = np.concatenate(parts := [*pieces(recent, KEY), keys])
        in_order.sort()
        repeats = np.zeros(len(in_order), bool)
        if len(twice := in_order[1:][in_order[1:] == in_order[:-1]]):
            all_keys, rows = np.concatenate(parts), likely_among(parts, twice)
            rows = rows[np.argsort(all_keys[rows], kind="stable")]
            gaps = np.diff(np.concatenate([*pieces(recent, TIME), shown])[rows])
            repeats[rows[1:]] = (np.diff(all_keys[rows]) == 0) & (gaps <= self.settings.window)
        return repeats[len(recent) :]

    def _match(self, keys: Keys, shown: Ints, kept: Flags) -> Flags:
        rows = likely_among([keys], values(self.clicks, KEY))
        rows = rows[kept[rows]]
        click, row, delay = self._nearest(self.clicks, pa.table({KEY: keys[rows], TIME: shown[rows]}))
        inside = delay <= self.settings.window
        click, row, delay = click[inside], rows[row[inside]], delay[inside]
        first = delay[_first_of_each(row, delay)]
        self.report.matched += len(first)
        self.report.early += int(np.count_nonzero(first < 0))
        self.report.repeated_clicks += len(click) - len(first)
        self.report.count_delays(first)
        clicked, unused = np.zeros(len(keys), bool), np.ones(len(self.clicks), bool)
        clicked[row], unused[click] = True, False
        self.clicks = self.clicks.filter(unused)
        return clicked

    def _account_for(self, clicks: pa.Table) -> None:
        """Clicks that no impression can claim any more."""
        if not len(clicks):
            return
        likely = np.zeros(len(self.past), bool)
        likely[likely_among(pieces(self.past, KEY), values(clicks, KEY))] = True
        past = self.past.filter(likely)
        past = past.filter(past["kept"])
        _, row, delay = self._nearest(clicks, past)
        clicked, late = values(past, "clicked")[row], delay > self.settings.window
        self.report.orphans += len(clicks) - len(row)
        self.report.late += int(np.count_nonzero(late))
        self.report.repeated_clicks += int(np.count_nonzero(~late & clicked))
        self.report.missed += int(np.count_nonzero(~late & ~clicked))
        self.report.count_delays(delay[~clicked][_first_of_each(row[~clicked], delay[~clicked])])

    def _nearest(self, clicks: pa.Table, impressions: pa.Table) -> tuple[Ints, Ints, Ints]:
        """Each click's place, its impression's and the delay: the first that it fits, or else the last before."""
        left = pa.table({KEY: impressions[KEY], "row": np.arange(len(impressions))})
        right = pa.table({KEY: clicks[KEY], "click": np.arange(len(clicks))})
        if len(left) < len(right):  # Arrow builds its table from the right
            left, right = right, left
        pairs = left.join(right, KEY, join_type="inner", use_threads=False)
        click, row = values(pairs, "click"), values(pairs, "row")
        delay = times(clicks)[click] - times(impressions)[row]
        possible = delay >= -self.settings.disorder
        click, row, delay = click[possible], row[possible], delay[possible]
        chosen = _first_of_each(click, np.where(delay <= self.settings.window, row - NEVER, delay))
        return click[chosen], row[chosen], delay[chosen]

    def _past_before(self, time: int) -> int:
        return sum(int(part.searchsorted(time)) for part in pieces(self.past, TIME))


def _first_of_each(groups: Ints, order: Ints) -> Ints:
    """The place of the least `order` in each group."""
    places = np.lexsort((order, groups))
    first: Ints = places[np.diff(groups[places], prepend=-1) != 0]
    return first


def _appended(table: pa.Table, more: pa.Table) -> pa.Table:
    table = pa.concat_tables([table, more])
    return table.combine_chunks() if table[KEY].num_chunks > _MOST_CHUNKS else table
