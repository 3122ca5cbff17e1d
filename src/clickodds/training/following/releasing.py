"""Publishing while learning: freeze a candidate, judge it on the rows that come next, and release it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from clickodds.durations import parse_duration
from clickodds.errors import ClickoddsError, InputError
from clickodds.logs import Batch, Source, TableBatch
from clickodds.logs.sources import Wanted
from clickodds.model import Model
from clickodds.pipeline.keeping import batch_of
from clickodds.pipeline.reading import Piece
from clickodds.registry import Gate, Refused, Registry, publish
from clickodds.registry.folder import checked_name
from clickodds.spec import read_spec
from clickodds.training.following.status import Alarms

ROLLBACK = "rollback"

_FEWEST_CLICKS = 200  # for a first verdict. Each further try has twice as many
_MOST_BYTES = 2**28  # of rows that are kept to judge on


@dataclass(frozen=True)
class Publishing:
    """`name` may be left out for a registry's only model. `keep` prunes all but so many versions."""

    registry: str | os.PathLike[str]
    name: str | None = None
    every: str | float = "15m"
    gate: Gate = field(default_factory=Gate)
    keep: int | None = None


class Releases(msgspec.Struct):
    """What a run remembers of its publishing."""

    label: str | None = None
    rows: int = 0  # that the last version had learned
    events: int | None = None  # of the registry. A rollback after these stops publishing
    gate: str | None = None


@dataclass
class _Trial:
    """A frozen candidate, and the rows that have come since."""

    candidate: Model
    batches: list[Batch] = field(default_factory=list)
    clicks: int = 0
    bytes: int = 0
    wanted: int = _FEWEST_CLICKS

    @property
    def full(self) -> bool:
        return self.bytes > _MOST_BYTES

    def rows(self) -> Source:
        cuts = [(None, partial(_as_it_is, batch)) for batch in self.batches]
        return Source("<the next rows>", None, lambda: iter(cuts))


class Releaser:
    def __init__(
        self,
        how: Publishing,
        releases: Releases,
        alarms: Alarms,
        log: Callable[[str], None],
        threads: int | None,
    ) -> None:
        self._how, self._releases, self._alarms, self._log, self._threads = (
            how,
            releases,
            alarms,
            log,
            threads,
        )
        self._every = parse_duration(how.every, "--publish-every")
        if how.keep is not None and how.keep < 1:
            raise InputError(f"--keep-versions must be at least 1, not {how.keep}.")
        self._registry = registry = Registry(how.registry, create=True)
        self.name = checked_name(how.name or (registry.named(None) if registry.names() else "model"))
        if releases.events is None:
            releases.events = len(self._events())
        self._due, self._eager, self._frozen_rows = time.monotonic() + self._every, True, releases.rows
        self._trial: _Trial | None = None

    def live_columns(self) -> list[str]:
        """Those that the gate must read for the live version, whose spec may be another."""
        if not self._registry.live(self.name):
            return []
        spec = read_spec(Path(self._registry.folder(self.name), "spec.toml"))
        return [*spec.features, *spec.roles.values(), *(name for names in spec.slicings for name in names)]

    def collect(self, piece: Piece) -> None:
        if (trial := self._trial) and piece.encoded and len(piece.encoded.clicked):
            trial.batches.append(batch := batch_of(piece))
            trial.clicks += int(np.count_nonzero(piece.encoded.clicked))
            trial.bytes += batch.cells.nbytes if isinstance(batch, TableBatch) else batch.size

    def attend(self, model: Model, idle: bool, save: Callable[[], None]) -> None:
        """`save` checkpoints the run and refreshes its report. The first candidate is frozen on catching up."""
        if self._alarms:
            return
        if (trial := self._trial) and (trial.clicks >= trial.wanted or trial.full):
            self._judge(trial)
        due = time.monotonic() >= self._due or (self._eager and idle)
        if due and not self._trial and not self._alarms and model.rows > self._frozen_rows:
            self._trial, self._frozen_rows = _Trial(model.with_calibrator(None, None)), model.rows
            self._trial.candidate.calibrate()
            self._due, self._eager = time.monotonic() + self._every, False
        if (
            self._trial is not trial
        ):  # so no version is ahead of the checkpoint, to be judged on rows it knows
            save()

    def accept(self) -> None:
        """A candidate from before the change is of no use."""
        self._releases.events, self._frozen_rows = len(self._events()), self._releases.rows
        self._trial, self._eager = None, True

    def _judge(self, trial: _Trial) -> None:
        releases, how = self._releases, self._how
        try:
            if "rollback" in self._events()[releases.events :]:
                live = self._registry.version(self.name).label
                self._alarms.sound(ROLLBACK, f"{how.registry} was rolled back to {live}. Learning goes on.")
                return
            releases.gate = self._publish(trial)
        except Refused as refusal:
            releases.gate = str(refusal)
            if refusal.verdict.outcome == "too little data" and not trial.full:
                releases.gate = f"The candidate waits for more rows. {' '.join(refusal.verdict.reasons)}"
                trial.wanted = 2 * trial.clicks
                return
        except (ClickoddsError, OSError) as error:  # learning goes on, and the next candidate may fare better
            releases.gate = f"Not published: {error}"
        self._log(releases.gate)
        self._trial = None

    def _publish(self, trial: _Trial) -> str:
        how, name = self._how, self.name
        if self._registry.retired(name):
            raise InputError(f"{name!r} is retired. Publish it once with `clickodds publish` to go on.")
        version = publish(
            trial.candidate, how.registry, name, [trial.rows()], gate=how.gate, threads=self._threads
        )
        self._releases.label, self._releases.rows = version.label, trial.candidate.rows
        if how.keep:
            self._registry.prune(name, keep=how.keep)
        learned, judged = version.rows, version.verdict.rows
        return f"{version.label} is live. It has learned {learned:,} rows, and passed on the next {judged:,}."

    def _events(self) -> list[str]:
        events = self._registry.events(self.name) if self._registry.live(self.name) else []
        return [event.action for event in events]


def _as_it_is(batch: Batch, wanted: Wanted) -> Batch:
    return batch
