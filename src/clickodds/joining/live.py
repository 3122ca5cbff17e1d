"""The join of two logs that have no end. Between any two steps it can be saved."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from clickodds.errors import InputError
from clickodds.joining.feeds import Feed
from clickodds.joining.report import SILENT_CLICKS, JoinReport
from clickodds.joining.settings import NEVER, SECOND, Columns, JoinSettings
from clickodds.joining.tables import KEY, TIME, packed, stacked, times, unpacked
from clickodds.joining.window import Part, Window
from clickodds.logs import Source
from clickodds.pipeline.journal import Journal, RejectedRow
from clickodds.pipeline.threads import Workers
from clickodds.store import Contents

_STATE, _TABLES = "follow.join", "follow.pending"
_MANY_REJECTS = 100
_LEAST_RATE = 0.001  # of clicks, as is assumed before any has been seen


@dataclass
class Side:
    name: str
    feed: Feed
    trouble: str | None = None  # if most of its latest rows were rejected


class Faulty(InputError):
    """A file cannot be joined. The join goes on without the rest of it."""

    def __init__(self, error: InputError, side: Side, name: str) -> None:
        super().__init__(str(error))
        self.side, self.name = side, name


class _State(msgspec.Struct):
    settings: JoinSettings
    report: JoinReport
    columns: list[Columns]  # of each side, with the time formats that were found
    recent: list[list[int]]
    learned: tuple[int, int] | None  # rows up to here were learned by the model that the run started from
    journal: Journal = msgspec.field(default_factory=Journal)  # how far each file has been read
    ranks: dict[str, int] = {}  # of the files that are not finished
    files: int = 0
    closed: int = -NEVER
    parts: list[int] = []  # the ranks of the open parts
    rejected: list[RejectedRow] = []
    given_up_at: int | None = None  # the user has said that no clicks follow this time


class LiveJoin:
    """Impressions are read only as far as the clicks have got, so a stalled feed costs no memory."""

    def __init__(
        self, settings: JoinSettings, workers: Workers, saved: Contents, learned: tuple[int, int] | None
    ) -> None:
        """Go on from what was `saved`, if it has a join. If not, rows up to `Journal.joined` are `learned`."""
        self._window = window = Window(settings)
        self._state = _State(
            settings, window.report, [settings.impressions, settings.clicks], [[], []], learned
        )
        self._labelled = pa.table({TIME: pa.array([], pa.int64())})
        if _STATE in saved.texts:
            self._state = state = msgspec.json.decode(saved.texts[_STATE], type=_State)
            if state.settings != settings:
                raise InputError(
                    "The options of the join are not those that this run has. Leave them out; "
                    "or, to change them, start a new run with --from."
                )
            self._labelled, window.clicks, window.past, *parts = unpacked(saved.arrays[_TABLES])
            window.report, window.closed = state.report, state.closed
            window.open = [Part.of(rank, part) for rank, part in zip(state.parts, parts, strict=True)]
        self.impressions = Side("impressions", Feed(self._state.columns[0], workers, settings.label))
        self.clicks = Side("clicks", Feed(self._state.columns[1], workers))
        self.sides = (self.impressions, self.clicks)
        for side, recent in zip(self.sides, self._state.recent, strict=True):
            side.feed.recent = recent
        self.journal = self._state.journal
        self._passed, self._unclosed = 0, True

    @staticmethod
    def saved_settings(saved: Contents) -> JoinSettings | None:
        text = saved.texts.get(_STATE)
        return msgspec.json.decode(text, type=_State).settings if text else None

    def contents(self) -> Contents:
        state, window = self._state, self._window
        state.columns = [side.feed.columns for side in self.sides]
        state.recent = [side.feed.recent for side in self.sides]
        state.closed, state.parts = window.closed, [part.rank for part in window.open]
        tables = [self._labelled.slice(self._passed), window.clicks, window.past]
        return Contents(
            {_STATE: msgspec.json.encode(state).decode()},
            {_TABLES: packed([*tables, *(part.table for part in window.open)])},
        )

    def report(self) -> dict[str, Any]:
        window = self._window
        return window.report.to_dict() | {"held_back": window.pending, "waiting": len(window.clicks)}

    def add(self, side: Side, source: Source) -> None:
        """Take a complete file, or a longer one in place of its start."""
        state, key = self._state, source.fingerprint or ""
        side.feed.drop(source)
        if key not in state.ranks:
            state.ranks[key], state.files = state.files, state.files + 1
        try:
            progress = self.journal.progress(source)
            side.feed.add(source, progress.lines if progress else 0, state.ranks[key])
        except InputError as error:
            raise Faulty(error, side, source.name) from None
        self._unclosed = True

    def step(self) -> bool:
        """Read a batch, or label what can be. False once there is nothing to do until more files come."""
        impressions, clicks, side = self.impressions.feed, self.clicks.feed, None
        if clicks and clicks.reached <= impressions.reached:
            side = self.clicks
        elif impressions and not self._outruns_clicks():
            side = self.impressions
        if side and not self._window.worth_closing:
            self._read(side)
        elif side or self._unclosed:
            self._close()
        else:
            return False
        return True

    @property
    def labelled(self) -> int:
        """How many rows are labelled and not yet learned."""
        return len(self._labelled) - self._passed

    def offer(self) -> pa.Table:
        self._labelled, self._passed = self._labelled.slice(self._passed), 0
        return self._labelled.drop_columns([TIME])

    def advance(self, end: int, before: tuple[int, int] | None) -> tuple[int, int] | None:
        """The offered rows up to `end` are done with. Gives the `Journal.joined` that follows `before`."""
        done, self._passed = times(self._labelled.slice(self._passed, end - self._passed)), end
        if not len(done):
            return before
        last = int(done[-1])
        return last, int(np.count_nonzero(done == last)) + (before[1] if before and before[0] == last else 0)

    def take_rejected(self) -> list[RejectedRow]:
        rows, self._state.rejected = self._state.rejected, []
        return rows

    @property
    def stall(self) -> str | None:
        """Why the impressions are waiting, if the clicks have fallen silent."""
        if not self._outruns_clicks():
            return None
        heard, shown = self.clicks.feed.reached, self.impressions.feed.reached
        clicks = f"the clicks stop at {_moment(heard)}" if heard > -NEVER else "no clicks have come"
        return f"{clicks}, but the impressions go on to {_moment(shown)}. They wait, unlabelled."

    def give_up_on_clicks(self) -> None:
        """Until more clicks come, windows close without them."""
        self._state.given_up_at, self._unclosed = self.clicks.feed.reached, True

    @property
    def _heard(self) -> int:
        heard = self.clicks.feed.reached
        return NEVER if heard == self._state.given_up_at else heard

    def _outruns_clicks(self) -> bool:
        window, settings = self._window, self._state.settings
        if (
            self.clicks.feed
            or self.impressions.feed.reached <= self._heard + settings.window + settings.disorder
        ):
            return False
        after = window.count_after(self._heard)
        rate = (window.report.matched + len(window.clicks)) / max(
            window.report.rows + window.pending - after, 1
        )
        return after * min(max(rate, _LEAST_RATE), 1) >= 2 * SILENT_CLICKS

    def _read(self, side: Side) -> None:
        window, name, shown = self._window, side.feed.next_source.name, side is self.impressions
        self._unclosed = True
        try:
            source, rank, end, table, rejected = side.feed.read(window.closed if shown else -NEVER)
        except InputError as error:
            raise Faulty(error, side, name) from None
        self.journal.advance(source, end, complete=table is None)
        if table is None:
            self._state.ranks.pop(source.fingerprint or "", None)
            return
        self._state.rejected += rejected
        if shown:
            window.add_impressions(table, rank)
            window.report.rejected_impressions += len(rejected)
        else:
            window.add_clicks(table)
            window.report.rejected_clicks += len(rejected)
        if len(rejected) > max(len(table), _MANY_REJECTS):
            (causes := Journal()).reject(rejected)
            side.trouble = (
                f"{len(rejected):,} of the latest {side.name} were rejected. {causes.commonest_cause()}"
            )
        elif len(table) > len(rejected):
            side.trouble = None

    def _close(self) -> None:
        settings, self._unclosed = self._state.settings, False
        until = min(self.impressions.feed.reached, self._heard) - settings.window - settings.disorder
        if not (rows := self._window.close(until)):
            return
        if self._window.report.rows * _LEAST_RATE >= 1:
            self._window.report.check_ids(settings)
        if learned := self._state.learned:
            low, high = (int(times(rows).searchsorted(learned[0], edge)) for edge in ("left", "right"))
            rows = rows.slice(min(low + learned[1], high))
        self._labelled, self._passed = (
            stacked([self._labelled.slice(self._passed), rows.drop_columns([KEY])]),
            0,
        )


def _moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
