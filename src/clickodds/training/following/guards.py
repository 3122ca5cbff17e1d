"""Between the reader and the learner: rows pass, wait while they are in doubt, or are set aside."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from clickodds.evaluation.calibration_counts import CLICKS, WEIGHT, merged
from clickodds.logs import TableBatch
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.keeping import batch_of
from clickodds.pipeline.reading import Piece
from clickodds.pipeline.trainer import Trainer
from clickodds.spec import find_column
from clickodds.training.following.glances import Glance
from clickodds.training.following.habits import ClickRate, Coverage, Doubts, Forms
from clickodds.training.following.status import Alarms

REJECTS = "rejected rows"

_ALARM_REJECTS = 100  # beyond the error budget
_AFTER_ALARM = 0.64  # the doubt that the next rows must clear
_MOST_HELD = 500_000


class Habits(msgspec.Struct):
    rate: ClickRate = msgspec.field(default_factory=ClickRate)
    coverage: dict[str, Coverage] = {}
    forms: dict[str, Forms] = {}
    doubts: dict[str, float] = {}  # after the last row that was learned or set aside
    tripped: list[str] = []


class Guards:
    """Rows that are still in doubt when their files end are not passed on, and so are read again with the next."""

    def __init__(self, habits: Habits, alarms: Alarms, on: bool) -> None:
        """The error budget is kept even if the guards are not `on`."""
        self.habits, self._alarms, self._on = habits, alarms, on
        if not on:
            habits.doubts.clear()
        self._doubts = Doubts(habits.doubts)
        self._accepted = False
        self.trusting = False  # whatever comes now is the new normal
        self.held = 0

    def sift(
        self, pieces: Iterable[Piece], trainer: Trainer, set_aside: Callable[[list[Piece]], None], final: bool
    ) -> Iterator[Piece | None]:
        """The pieces to learn, and None whenever other work may be done. `final` pieces cannot be read again."""
        held: list[Piece] = []
        self._doubts, self.held = Doubts(self.habits.doubts), 0
        if not self.habits.coverage and not self._accepted:
            self._recall(trainer)
        for piece in pieces:
            if not piece.encoded and not held:
                yield piece
                continue
            held.append(piece)
            self._weigh(piece, trainer)
            if self.trusting and (self._doubts.suspect or self._doubts.alarms):
                self.accept()
            self.held = sum(len(each.encoded.lines) for each in held if each.encoded)
            for key, reason in self._doubts.alarms.items():
                self._alarms.sound(key, f"{reason[:-1]} (by {_place(piece)}). Rows are set aside.")
                self.habits.tripped = list(dict.fromkeys([*self.habits.tripped, key]))
            if self._doubts.alarms or not self._doubts.suspect or self.held > _MOST_HELD:
                yield from self._settle(held, set_aside)
            yield None
        if final and held:
            yield from self._settle(held, set_aside)

    def accept(self) -> None:
        """Forget what was usual."""
        self.habits, self._doubts, self._accepted = Habits(), Doubts({}), True

    def _settle(self, held: list[Piece], set_aside: Callable[[list[Piece]], None]) -> Iterator[Piece]:
        faulty = self._doubts.alarms or (self._doubts.suspect and self.habits.tripped)
        self.habits.doubts = {key: min(level, _AFTER_ALARM) for key, level in self._doubts.levels.items()}
        self._doubts, self.held = Doubts(self.habits.doubts), 0
        if faulty:
            set_aside(held)
            held.clear()
            return
        while self.habits.tripped:
            self._alarms.end(self.habits.tripped.pop())
        while held:
            yield held.pop(0)

    def _weigh(self, piece: Piece, trainer: Trainer) -> None:
        if not (encoded := piece.encoded):
            return
        habits, doubts, spec = self.habits, self._doubts, trainer.spec
        rejected, total = len(encoded.rejects), len(encoded.rejects) + len(encoded.clicked)

        def reason() -> str:
            (journal := Journal()).reject(piece.rejected_rows())
            return f"{rejected:,} of {total:,} rows were rejected. {journal.commonest_cause()}."

        # With none rejected, a doubt clears however small the budget.
        doubts.add(
            REJECTS,
            (rejected - max(spec.error_budget, 0 if rejected else 0.1) * total) / _ALARM_REJECTS,
            reason,
        )
        if not self._on or not len(encoded.examples.rows):
            return
        habits.rate.weigh(encoded.examples.rows, doubts)
        batch, (rows, *present) = batch_of(piece), encoded.present.tolist()
        kinds = {name: spec.features[name] for name in trainer.tally.columns}
        glance = Glance(batch) if isinstance(batch, TableBatch) else None
        for (name, kind), count in zip(kinds.items(), present, strict=True):
            habits.coverage.setdefault(name, Coverage()).weigh(name, rows, count, doubts)
            if (
                glance
                and kind in ("category", "number", "value")
                and (found := find_column(name, glance.columns))
            ):
                habits.forms.setdefault(name, Forms()).weigh(name, glance, found, kind != "category", doubts)
        for key in [key for key in doubts.levels if key.endswith((" empty", " changed"))]:
            if key.rpartition(" ")[0] not in kinds:  # the column has been dropped from the spec since
                del doubts.levels[key]

    def _recall(self, trainer: Trainer) -> None:
        """A model that has learned before is guarded from its first row."""
        recent = merged(trainer.counts.spans()).sums.sum(axis=(0, 1))
        if recent[CLICKS] >= 100:
            self.habits.rate.prior = float(recent[CLICKS] / recent[WEIGHT])
        rows = min(int(trainer.tally.present[0]), 10_000)
        self.habits.coverage = {
            name: Coverage(rows, rows * share) for name, share in trainer.tally.coverage().items()
        }


def _place(piece: Piece) -> str:
    return f"{piece.place.visit.source.name}, line {piece.place.end:,}"
