"""`clickodds train --follow`, for Python."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, Literal

import msgspec

from clickodds.compiled import Floats
from clickodds.errors import InputError
from clickodds.files import exists
from clickodds.interrupts import uninterrupted
from clickodds.model import Reading
from clickodds.pipeline.keeping import KeepingEncoder
from clickodds.pipeline.queries import sampled
from clickodds.pipeline.reading import Piece, Reader
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Tally, Trainer
from clickodds.registry.records import now
from clickodds.store import Contents
from clickodds.training.folder import RunFolder, remove_drafts
from clickodds.training.following.guards import REJECTS, Guards, Habits
from clickodds.training.following.inflows import Files, Joined, open_inflow
from clickodds.training.following.options import FollowOptions, names_of
from clickodds.training.following.releasing import Releaser, Releases
from clickodds.training.following.set_aside import SET_ASIDE, SetAside
from clickodds.training.following.status import (
    ACCEPT_FILE,
    STATUS_FILE,
    Alarm,
    Alarms,
    Status,
    alive,
    write_status,
)
from clickodds.training.session import Run, RunOptions, Session, open_session

_STATE = "follow.state"
_POLL = 0.1  # seconds. A folder that is slow to list is listed less often
_STATUS_EVERY, _REPORT_EVERY = 1.0, 60.0


class _State(msgspec.Struct):
    habits: Habits = msgspec.field(default_factory=Habits)
    alarms: dict[str, Alarm] = {}
    set_aside: SetAside = msgspec.field(default_factory=SetAside)
    releases: Releases = msgspec.field(default_factory=Releases)


class _StoppedError(Exception):
    pass


class Follower(Session):
    endless = True

    def __init__(
        self, how: FollowOptions, folder: RunFolder, options: RunOptions, reading: dict[str, Any]
    ) -> None:
        super().__init__(folder, options, reading)
        if how.clicks and not self.model.spec.label:
            self.model.change(label="click")
        self._how, self.resumed = how, True  # rows that were in doubt are offered again
        self._state = state = msgspec.json.decode(self.following.texts.get(_STATE, "{}"), type=_State)
        self._alarms = Alarms(state.alarms, self._log)
        self._guards = Guards(state.habits, self._alarms, how.guards)
        self._inflow: Files | Joined | None = None
        self._releaser = how.publish and Releaser(
            how.publish, state.releases, self._alarms, self._log, reading.get("threads")
        )
        self._saved_rows, self._told, self._reported = self.model.journal.rows, -inf, time.monotonic()
        self._last_told: object = None
        self._tally: Tally | None = None

    def follow(self, names: list[str]) -> Run:
        with alive(self.folder.path), Workers(self.reading.get("threads")) as workers:
            self._inflow = open_inflow(self, self._alarms, names, self._how, workers)
            self._state.set_aside.remove_strays(self.folder.path)
            remove_drafts(self.folder.path / STATUS_FILE)
            try:
                return self.run(partial(self._work, names))
            finally:
                with suppress(OSError):
                    self._tell("stopped")

    def lessons(self, trainer: Trainer, reader: Reader, keep: Sequence[str], resume: bool) -> Iterator[Piece]:
        spec = trainer.spec
        also = self._releaser.live_columns() if self._releaser else ()
        encoder = KeepingEncoder(spec, labelled=True, keep=keep, also=also)
        pieces = reader.pieces(encoder, sample=spec.subsample < 1)
        if spec.subsample < 1:
            pieces = sampled(spec, pieces, trainer.tally.journal.open_query)
        final = not self._inflow or self._guards.trusting
        for piece in self._guards.sift(self.awaited(pieces, reader), trainer, self._set_aside, final):
            if piece is None:
                self._attend(idle=False)
                continue
            if rows := piece.rejected_rows():
                if not trainer.learner.steps and not (piece.encoded and len(piece.encoded.clicked)):
                    raise InputError(f"{rows[0].place}: no row can be learned, because of {rows[0].cause}.")
                self.rejected(rows)
            yield piece

    def scored(self, piece: Piece, p: Floats, tally: Tally) -> None:
        if self._inflow:
            self._inflow.passed(piece)
        if self._releaser:
            self._releaser.collect(piece)
        if piece.encoded:
            self._state.set_aside.standing.clear()  # the feed has come back by itself
        self._tally = tally
        super().scored(piece, p, tally)

    def idle(self) -> None:
        self._attend(idle=True)

    def contents(self) -> Contents:
        if isinstance(self._inflow, Joined):
            self.following = self._inflow.join.contents()
        self._state.habits = self._guards.habits
        self.following.texts[_STATE] = msgspec.json.encode(self._state).decode()
        return super().contents()

    def checkpoint(self, report: bool = False) -> None:
        if self.model.rows and (report or time.monotonic() >= self._reported + _REPORT_EVERY):
            with self.schedule.saving():
                self.folder.save(self.model, self.contents())
            self._reported = time.monotonic()
        else:
            super().checkpoint()
        self._saved_rows = self.model.journal.rows

    def _work(self, names: list[str]) -> None:
        with suppress(KeyboardInterrupt, _StoppedError):  # which is how following is meant to end
            self._learn_accepted()
            self._attend(idle=False)
            if self._inflow:
                self._watch(self._inflow)
            else:
                self.feed(self.sources(names))
        if not self.model.rows:
            raise InputError("Stopped before there was a row to learn, so there is no model.")
        self._saved_rows = self.model.journal.rows

    def _watch(self, inflow: Files | Joined) -> None:
        patience, busy = self._how.seconds("until_idle"), time.monotonic()
        while True:
            began = time.monotonic()
            if sources := inflow.ready():
                try:
                    self.feed(sources)
                except InputError as error:
                    if not self.model.rows:  # more likely the command is wrong than the file
                        raise
                    inflow.failed(error)
                busy = time.monotonic()
                continue
            rest = min(max(_POLL, 10 * (time.monotonic() - began)), 30)
            self.idle()
            if inflow.again or any(arrivals.expecting for arrivals in inflow.arrivals):
                busy, rest = time.monotonic(), min(rest, 1)
            elif patience is not None and time.monotonic() - busy >= patience:
                return
            self._how.stop.wait(rest)

    def _attend(self, idle: bool) -> None:
        """All that is done between two pieces."""
        if self._how.stop.is_set():
            raise _StoppedError
        if not self._guards.trusting:
            self._take_acceptance()
            if self._releaser and self.model.rows:
                self._releaser.attend(self.model, idle, partial(self.checkpoint, report=True))
        if self.schedule.due:
            self.checkpoint()
        self._tell("paused" if self._alarms else "waiting" if idle else "learning")

    def _set_aside(self, pieces: list[Piece]) -> None:
        model, first = self.model, not self._state.set_aside.standing
        if not model.rows and (alarm := self._state.alarms.get(REJECTS)):
            raise InputError(alarm.reason.removesuffix(" Rows are set aside."))
        with uninterrupted():
            for piece in pieces:
                if piece.encoded:
                    columns = [*model.spec.features, *model.spec.roles.values()]
                    self._state.set_aside.add(self.folder.path, piece, columns)
                    self.rejected(rows := piece.rejected_rows())
                    model.journal.reject(rows)
                place = piece.place
                model.journal.advance(place.visit.source, place.end, place.last)
                model.journal.numbered, model.journal.open_query = place.end_number, piece.open_query
                self.schedule.count(place.end - place.start)
                if self._inflow:
                    self._inflow.passed(piece)
        if first:
            self.checkpoint()

    def _take_acceptance(self) -> None:
        if not exists(request := self.folder.path / ACCEPT_FILE):
            return
        keys = [
            key
            for key in msgspec.json.decode(request.read_bytes(), type=list[str])
            if key in self._state.alarms
        ]
        with uninterrupted():
            if set(keys) & set(tripped := self._guards.habits.tripped):
                keys, aside = keys + tripped, self._state.set_aside
                aside.accepted, aside.standing = aside.accepted | aside.standing, {}
                self._guards.accept()
            if isinstance(self._inflow, Joined):
                self._inflow.accept(keys)
            for key in keys:
                self._alarms.end(key, "Accepted")
            if self._releaser and keys:
                self._releaser.accept()
            self.checkpoint()
            request.unlink()
        self._learn_accepted()

    def _learn_accepted(self) -> None:
        aside, folder = self._state.set_aside, self.folder.path / SET_ASIDE
        if paths := [path for name in aside.accepted if exists(path := folder / name)]:
            self._guards.trusting = True
            sources = Reading().sources(paths, self.model.spec)
            self.model.feed(sources, resume=True, keep=self.options.keep, watcher=self, **self.reading)
            self._guards.trusting = False
            aside.rows, aside.accepted = aside.rows - sum(aside.accepted.values()), {}
            self.checkpoint()
            for path in paths:
                path.unlink()
        if self._inflow:
            self._inflow.again = True

    def _tell(self, state: Literal["learning", "waiting", "paused", "stopped"]) -> None:
        news = (state, tuple(self._state.alarms), self._state.releases.gate, self._saved_rows)
        if news == self._last_told and time.monotonic() < self._told + _STATUS_EVERY:
            return
        self._last_told, self._told = news, time.monotonic()
        arrivals = self._inflow.arrivals if self._inflow else []
        status = Status(
            state=state,
            updated=now(),
            alarms=self._state.alarms,
            rows=self.model.journal.rows,
            saved_rows=self._saved_rows,
            logloss=self._tally.evaluator.logloss if self._tally else None,
            held=self._guards.held,
            set_aside=self._state.set_aside.rows,
            unfinished={name: why for each in arrivals for name, why in each.unfinished.items()},
            left_out={name: why for each in arrivals for name, why in each.left_out.items()},
            join=self._inflow.join.report() if isinstance(self._inflow, Joined) else None,
            published=self._state.releases.label,
            gate=self._state.releases.gate,
        )
        write_status(self.folder.path, status)

    def _log(self, sentence: str) -> None:
        self.noted(f"{now():%Y-%m-%d %H:%M:%S} {sentence}")


def follow(data: Any, out: str | os.PathLike[str] | None = None, **options: Any) -> Run:
    """Learn from folders, globs or URIs as their files are completed, or from "-", until stopped.

    The options are those of `FollowOptions`, and the rest those of `train`.
    """
    how = FollowOptions(
        **{name: options.pop(name) for name in FollowOptions.__dataclass_fields__ if name in options}
    )
    if options.get("ray"):
        raise InputError("--follow runs on one machine, so it cannot take --ray.")
    options["start_from"] = how.located(options.get("start_from"))
    with open_session(partial(Follower, how), out, **options) as follower:
        return follower.follow(names_of(data))
