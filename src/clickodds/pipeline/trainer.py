"""Everything that changes as a model learns. It is saved together, so a checkpoint is one moment."""

from functools import partial

import msgspec
import numpy as np

from clickodds.compiled import Floats, Ints
from clickodds.evaluation import Evaluator
from clickodds.evaluation.calibration import CalibrationCounts
from clickodds.learning import Learner
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.reading import Piece, Reader
from clickodds.pipeline.threads import Trailing
from clickodds.spec import Layout, Spec, parse_spec, write_spec
from clickodds.store import Contents, nest, part_of

_MOST_UNUSED = 1000  # names


class Tally:
    """The metrics and the accounts of the rows that some models have scored."""

    def __init__(self, spec: Spec, models: list[str], journal: Journal | None = None) -> None:
        self.journal = journal or Journal()
        self._evaluator, self.trailing = Evaluator(models, spec.slicings), Trailing()
        self.columns = list(Layout(spec).kinds)
        self.present: Ints = np.zeros(1 + len(self.columns), np.int64)  # see `Encoded`

    @property
    def evaluator(self) -> Evaluator:
        self.trailing.finish()
        return self._evaluator

    @evaluator.setter
    def evaluator(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def add(self, piece: Piece, p: Floats) -> None:
        journal, place = self.journal, piece.place
        journal.advance(place.visit.source, place.end, place.last)
        journal.numbered, journal.open_query = place.end_number, piece.open_query
        if (encoded := piece.encoded) is None:
            return
        rows = encoded.examples.rows
        used = rows.counted
        journal.rows += used
        journal.skipped += len(encoded.clicked) - used
        journal.landmarks.add(encoded.clicked)
        journal.reject(piece.rejected_rows())
        journal.unused = list(dict.fromkeys(journal.unused + encoded.unused))[:_MOST_UNUSED]
        self.present += encoded.present
        if place.repeated:
            journal.repeated += used
            journal.note(
                f"{place.visit.source.name} was learned again. Its second pass is not in the metrics."
            )
        else:
            self.trailing.do(partial(self._evaluator.update, rows, p), len(rows))

    def carry_present(self, old: Tally, spec: Spec, *, had_new: bool) -> None:
        """Take over the counts of `old`, for the columns of `spec`. Its rows had all the new ones, or none."""
        rows, *counts = old.present.tolist()
        present, self.columns = dict(zip(old.columns, counts, strict=True)), list(Layout(spec).kinds)
        self.present = np.array([rows, *(present.get(name, rows * had_new) for name in self.columns)])

    def coverage(self) -> dict[str, float]:
        """The share of rows that have each column."""
        return dict(zip(self.columns, (self.present[1:] / max(self.present[0], 1)).tolist(), strict=True))


class Trainer:
    def __init__(self, spec: Spec, learner: Learner | None = None, journal: Journal | None = None) -> None:
        """`spec` is resolved."""
        self.spec, self.learner = spec, learner or Learner(spec)
        self.tally = Tally(spec, spec.models, journal)
        self._counts = CalibrationCounts(spec.calibration.by)

    @property
    def counts(self) -> CalibrationCounts:
        self.tally.trailing.finish()
        return self._counts

    def share_work_with(self, reader: Reader) -> None:
        """Leave this thread only the updates: keys are looked up ahead of it, and metrics summed behind."""

        def look_ahead(piece: Piece) -> Piece:
            if piece.encoded and self.learner.steps:  # until then, nearly every feature would be absent
                piece.found = self.learner.look_ahead(piece.encoded.examples)
            return piece

        self.tally.trailing.enabled, reader.eases_in = reader.threads > 1, True
        if reader.threads > 1 and self.spec.subsample == 1:
            reader.ahead = look_ahead

    def learn(self, piece: Piece) -> Floats:
        """Each model's prediction for each of the piece's examples, from before it was learned."""
        p = np.empty((0, len(self.spec.models)))
        if piece.encoded:
            rows, p = (
                piece.encoded.examples.rows,
                self.learner.learn_examples(piece.encoded.examples, piece.found),
            )
            if self.spec.calibration.method != "none" and not piece.place.repeated:
                main = np.ascontiguousarray(p[:, self.spec.models.index(self.spec.main)])
                self.tally.trailing.do(partial(self._counts.update, rows, main), len(rows))
        self.learner.pace(piece.place.progress)
        self.tally.add(piece, p)
        return p

    def widen(self, spec: Spec) -> None:
        """Go on in place, under a spec that only adds columns which no row so far has had."""
        self.learner.widen(spec)
        self.spec = spec
        self.tally.carry_present(self.tally, spec, had_new=False)

    def changed(self, spec: Spec, learner: Learner, models: list[str]) -> Trainer:
        """This history under another spec, whose models were called `models` here."""
        trainer = Trainer(
            spec, learner, msgspec.json.decode(msgspec.json.encode(self.tally.journal), type=Journal)
        )
        trainer.tally.evaluator = self.tally.evaluator.select(models)
        trainer.tally.evaluator.models = spec.models
        if models[spec.models.index(spec.main)] == self.spec.main:
            trainer.counts.restore(self.counts.state())
        trainer.tally.carry_present(self.tally, spec, had_new=True)  # so it has never been missing
        return trainer

    def contents(self) -> Contents:
        texts = {"spec": write_spec(self.spec), "journal": msgspec.json.encode(self.tally.journal).decode()}
        arrays = nest("learner", self.learner.state()) | nest("metrics", self.tally.evaluator.state())
        return Contents(texts, arrays | nest("counts", self.counts.state()) | {"present": self.tally.present})

    @staticmethod
    def restore(contents: Contents) -> Trainer:
        spec, arrays = parse_spec(contents.texts["spec"]), contents.arrays
        journal = msgspec.json.decode(contents.texts["journal"], type=Journal)
        trainer = Trainer(spec, Learner(spec, part_of("learner", arrays)), journal)
        trainer.tally.evaluator.restore(part_of("metrics", arrays))
        trainer.tally.present[:] = arrays["present"]
        trainer.counts.restore(part_of("counts", arrays))
        return trainer
