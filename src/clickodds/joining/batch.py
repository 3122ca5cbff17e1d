"""`clickodds join`, for Python."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from clickodds.durations import show_duration
from clickodds.errors import InputError
from clickodds.joining.feeds import Feed, median
from clickodds.joining.report import SILENT_CLICKS, JoinReport
from clickodds.joining.settings import NEVER, SECOND, JoinSettings
from clickodds.joining.tables import KEY, TIME, stacked, times
from clickodds.joining.window import Window
from clickodds.logs import ReadOptions, Source, Writer, find_sources, open_writer
from clickodds.logs.writers import Prepared, refuse_replacing
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.threads import Trailing, Workers

_BUDGET = 0.01  # of rows that may be rejected, and of clicks that may be missed
_SETTLED_ROWS = 100_000  # before these, the budget is judged only at the end
_FEW_ROWS = 1000  # in a smaller log, no time can be called wild
_WRITTEN_ROWS = 2**16


def join(
    impressions: Any,
    clicks: Any,
    out: str | os.PathLike[str] | None,
    *,
    complete: bool = False,
    format: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    threads: int | None = None,
    **settings: Any,
) -> JoinReport:
    """Write labelled rows in time order to a file, or as CSV to standard output.

    The logs are anything that `Model.learn` takes, and `settings` are those of `JoinSettings.of`.
    `complete` says that no more clicks will come, so that no impression is held back.
    """
    how = JoinSettings.of(**settings)
    with Workers(threads) as workers, open_writer(Path(out) if out else None) as writer:
        sides = []
        for data, columns, label in ((impressions, how.impressions, how.label), (clicks, how.clicks, None)):
            sources = find_sources(data, ReadOptions(format, delimiter, encoding, header, label=columns.time))
            if out:
                refuse_replacing(out, sources)
            sides.append(_Side(Feed(columns, workers, label), sources, "impressions" if label else "clicks"))
        run = _Join(how, sides[0], sides[1], complete)
        behind = Trailing()
        behind.enabled = workers.threads > 1
        try:
            for rows in run.tables():
                behind.finish()  # one table is written while the next is joined, and no more wait
                behind.do(partial(_write, rows, writer, workers), len(rows))
        finally:
            behind.finish()
        return run.finish()


def _write(rows: pa.Table, writer: Writer, workers: Workers) -> None:
    def prepare(first: int) -> Prepared:
        part = rows.slice(first, _WRITTEN_ROWS)
        return writer.prepare(pa.record_batch([each.combine_chunks() for each in part.columns], part.schema))

    for prepared in workers.map(prepare, range(0, max(len(rows), 1), _WRITTEN_ROWS)):
        writer.write(prepared)


class _Side:
    """A feed that has an end, and the account of its rows."""

    def __init__(self, feed: Feed, sources: list[Source], name: str) -> None:
        self.feed, self.name = feed, name
        self.journal = Journal()
        self._latest = self._latest_tame = -NEVER
        for source in sources:
            feed.add(source)

    @property
    def latest(self) -> int:
        return self._latest if self.journal.rows < _FEW_ROWS else self._latest_tame

    def read(self, after: int, disorder: int) -> tuple[pa.Table | None, int]:
        events = self.feed.read(after)
        self.journal.reject(events.rejected)
        if events.table:
            self.journal.rows += len(found := times(events.table))
            tame = found[found <= median(self.feed.recent) + disorder]
            self._latest = max(self._latest, int(found.max()))
            self._latest_tame = int(tame.max(initial=self._latest_tame))
        rejected, total = self.journal.rejected, self.journal.rejected + self.journal.rows
        if (total >= _SETTLED_ROWS or not self.feed) and rejected > max(_BUDGET * total, min(total / 2, 5)):
            raise InputError(f"{rejected:,} of {total:,} {self.name} cannot be used. {self.cause}")
        return events.table, events.rank

    @property
    def cause(self) -> str:
        return self.journal.commonest_cause()


class _Join:
    def __init__(self, settings: JoinSettings, impressions: _Side, clicks: _Side, complete: bool) -> None:
        self._settings, self._impressions, self._clicks = settings, impressions, clicks
        self._complete, self._window = complete, Window(settings)
        self._columns: list[pa.Table] = []  # an empty table of those written so far

    def tables(self) -> Iterator[pa.Table]:
        impressions, clicks, window = self._impressions, self._clicks, self._window
        span, disorder = self._settings.window, self._settings.disorder
        silent = False
        while impressions.feed or clicks.feed:
            if clicks.feed and (not impressions.feed or clicks.feed.reached <= impressions.feed.reached):
                if table := clicks.read(-NEVER, disorder)[0]:
                    window.add_clicks(table)
            else:
                table, rank = impressions.read(window.closed, disorder)
                if table is not None:
                    self._columns = self._columns or [self._labelled(table.slice(0, 0))]
                    window.add_impressions(table, rank)
                if not clicks.feed and (silent := silent or self._clicks_stopped()):
                    window.hold_back(after=clicks.latest)
            if window.worth_closing:
                heard = clicks.feed.reached if clicks.feed else NEVER if self._complete else clicks.latest
                yield from self._close(
                    min(impressions.feed.reached if impressions.feed else NEVER, heard) - span - disorder
                )
        if silent := silent or self._clicks_stopped():
            window.report.notes.append(
                "The clicks stop before the impressions do, so the impressions after them are held back. "
                "If there really were no more clicks, add --complete."
            )
        ends = (
            NEVER if self._complete else clicks.latest if silent else max(clicks.latest, impressions.latest)
        )
        yield from self._close(ends - span)
        if not window.report.rows and self._columns:
            yield self._columns[0]

    def finish(self) -> JoinReport:
        report = self._window.finish()
        report.rejected_impressions = self._impressions.journal.rejected
        report.rejected_clicks = self._clicks.journal.rejected
        if not self._impressions.journal.rows:
            raise InputError("There are no impressions.")
        report.check_ids(self._settings)
        if report.missed > _BUDGET * report.matched:
            raise InputError(
                f"{report.missed:,} clicks came so far out of order that their rows had been labelled 0. Sort the "
                f"clicks, or raise --disorder from {show_duration(self._settings.disorder / SECOND)}."
            )
        for side in (self._impressions, self._clicks):
            if side.journal.rejected:
                report.notes.append(f"{side.journal.rejected:,} {side.name} were rejected. {side.cause}")
        if report.repeated_impressions > report.rows / 10:
            report.notes.append(
                f"{report.repeated_impressions:,} impressions repeat an id and were left out. If the ads of one "
                "page share it, add the column that tells them apart with a second --on."
            )
        return report

    def _clicks_stopped(self) -> bool:
        if self._complete or not (clicks := self._clicks.journal.rows):
            return not self._complete
        after = self._window.count_after(self._clicks.latest)
        return after * min(clicks / max(self._impressions.journal.rows - after, 1), 1) >= SILENT_CLICKS

    def _labelled(self, table: pa.Table) -> pa.Table:
        return table.drop_columns([KEY, TIME]).add_column(0, self._settings.label, pa.array([], pa.int8()))

    def _close(self, until: int) -> Iterator[pa.Table]:
        if rows := self._window.close(until):
            rows = stacked([*self._columns, rows.drop_columns([KEY, TIME])])
            self._columns = [rows.schema.empty_table()]
            yield rows
