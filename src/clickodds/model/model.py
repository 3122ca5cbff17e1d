"""A click model: it learns from logs and rows, scores them, and is saved and loaded."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from clickodds.compiled import Floats
from clickodds.errors import ClickoddsError
from clickodds.evaluation.calibration import CalibrationReport, Calibrator, fit_calibrator
from clickodds.features.encoder import Encoded
from clickodds.features.outcomes import outcome_of
from clickodds.features.records import Record, RecordEncoder
from clickodds.logs import open_writer
from clickodds.model import passes
from clickodds.model.passes import Reading, Watcher
from clickodds.model.result import Result
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.output import aligned, scored_rows
from clickodds.pipeline.reading import Reader
from clickodds.pipeline.resolve import resolve, resolve_from_row
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Trainer
from clickodds.scoring import RecordScorer, Scorer
from clickodds.spec import Spec, SpecSource, changed_spec, parse_spec, read_spec, variant_alone, write_spec
from clickodds.store import Contents, nest, part_of, read_file, write_file


class Model:
    """
    >>> model = Model(label="click")  # any key of the spec; or a `Spec`, a dict or the path of a TOML file
    >>> result = model.learn("clicks.parquet")
    >>> p = model.predict(frame)

    Methods that read a log take a path, glob, folder or URI, a pandas, Polars or Arrow table or stream,
    a list of dicts, or a list of any of those. Their other keywords are those of `Reading`.
    Many threads may score at once, but none while the model learns.
    """

    def __init__(self, spec: SpecSource = None, **keys: Any) -> None:
        self._spec = read_spec(spec, **keys)
        self._trainer: Trainer | None = None
        self._calibrator: Calibrator | None = None
        self._calibration: CalibrationReport | None = None
        self._encoder: RecordEncoder | None = None
        self._record_scorers: dict[tuple[str | None, bool], RecordScorer] = {}

    @property
    def spec(self) -> Spec:
        """With every guess and rate filled in, once the model has learned."""
        return self._trainer.spec if self._trainer else self._spec

    @property
    def journal(self) -> Journal:
        """What the model has read."""
        return self._trainer.tally.journal if self._trainer else Journal()

    def __repr__(self) -> str:
        learned = f"{self._trainer.learner.steps:,} rows" if self._trainer else "nothing"
        return f"<Model of {len(self.spec.features)} columns that has learned {learned}>"

    # Learning

    def learn(self, data: Any, **options: Any) -> Result:
        """Learn these rows in order, scoring each first. The options are those of `feed`."""
        self.feed(data, **options)
        return self.result()

    def feed(
        self,
        data: Any,
        *,
        resume: bool = False,
        keep: Sequence[str] = (),
        watcher: Watcher | None = None,
        **reading: Any,
    ) -> None:
        """`learn` without summing up, which takes time for a large model.

        With `resume`, rows that were learned before are passed over. The `watcher` is given the columns to `keep`.
        """
        how, watcher, fresh = Reading(**reading), watcher or Watcher(), self._trainer is None
        journal = self.journal

        def note(sentence: str) -> None:
            journal.note(sentence)
            watcher.noted(sentence)

        visits = passes.plan_visits(how.sources(data, self.spec), journal, resume, watcher.noted)
        try:
            with Workers(how.threads) as workers:
                reader = Reader(visits, workers, journal.numbered, how.batch_rows)
                if self._trainer is None:
                    self._trainer = Trainer(resolve(self._spec, reader, note), journal=journal)
                    watcher.resolved(self.spec)
                steps = self._trainer.learner.steps
                try:
                    if visits:
                        passes.learn(self._trainer, reader, watcher, keep, resume)
                finally:
                    if self._trainer.learner.steps > steps:
                        self._drop_calibrator()
        except BaseException:
            if fresh and self._trainer and not self._trainer.learner.steps:
                self._trainer = None  # the next log makes its own choices
            raise

    def learn_one(self, row: Record, label: Any, weight: float = 1.0) -> float:
        """Learn one row, and give its score from before. It does not enter the metrics."""
        if (trainer := self._trainer) is None:
            trainer = Trainer(resolve_from_row(self._spec, row))
        encoder = self._encoder or RecordEncoder(trainer.spec)
        outcome = np.array([[*outcome_of(trainer.spec, label, weight), encoder.base(row)]]).T
        features = encoder.encode([row], trainer.tally.present)
        self._trainer, self._encoder = trainer, encoder
        p = trainer.learner.learn(features, *outcome)
        trainer.tally.journal.rows += weight > 0
        if self._calibration:
            self._drop_calibrator()
        return float(p[0, -1 if trainer.spec.trials.bagging else 0])

    def result(self) -> Result:
        """The progressive metrics of everything learned so far."""
        trainer = self._trained()
        return Result(
            self.spec, trainer.tally, trainer.learner, progressive=True, calibration=self._calibration
        )

    def calibrate(self) -> CalibrationReport | None:
        """Fit the spec's calibrator to recent progressive predictions. Further learning drops it."""
        if (method := self.spec.calibration.method) != "none":
            self._calibrator, self._calibration = fit_calibrator(self._trained().counts, method)
            self._forget()
        return self._calibration

    def change(self, spec: SpecSource = None, settings: Iterable[str] = (), **keys: Any) -> None:
        """Go on with other rates, penalties, features or crosses. A new alpha, beta or l2 moves no weight."""
        if (old := self._trainer) is None:
            self._spec = read_spec(spec or self._spec, settings, **keys)
        elif (new := changed_spec(old.spec, spec, settings, **keys)) != old.spec:
            self._trainer = old.changed(new, old.learner.changed(new), old.spec.models)
            self._drop_calibrator()

    def variant(self, name: str) -> "Model":
        """A copy of one variant, as a model of its own that can go on learning."""
        trainer, model = self._trained(), Model(variant_alone(self.spec, name))
        learner = trainer.learner.extract(self.spec.models.index(name), model.spec)
        model._trainer = trainer.changed(model.spec, learner, [name])
        return model

    # Scoring

    def predict(self, data: Any, *, variant: str | None = None, raw: bool = False, **reading: Any) -> Floats:
        """The probability of a click for each row. NaN, with a warning, where a row cannot be scored."""
        scorer = self.scorer(variant, raw)
        return self._column(data, reading, lambda encoded: scorer.score_examples(encoded.examples).p)

    def uncertainty(self, data: Any, *, variant: str | None = None, **reading: Any) -> Floats:
        """For each row, a bound on how far one more row like it could move the log-odds."""
        scorer = self.scorer(variant, raw=True)
        return self._column(
            data, reading, lambda encoded: scorer.score_examples(encoded.examples, True).uncertainty
        )

    def predict_one(self, row: Record, *, variant: str | None = None, raw: bool = False) -> float:
        return float(self.record_scorer(variant, raw).score([row]).p[0])

    def predict_to(
        self,
        out: str | os.PathLike[str] | None,
        data: Any,
        *,
        keep: Sequence[str] = (),
        name: str = "p_click",
        variant: str | None = None,
        raw: bool = False,
        uncertainty: bool = False,
        watcher: Watcher | None = None,
        **reading: Any,
    ) -> int:
        """Write a row for each input row to a file, or as CSV to standard output. Returns how many."""
        scorer, count = self.scorer(variant, raw), 0
        with open_writer(Path(out) if out else None) as writer:

            def work(encoded: Encoded) -> tuple[int, Any]:
                p, spread = scorer.score_examples(encoded.examples, uncertainty)
                batch = scored_rows(
                    encoded, keep, {name: p} | ({"uncertainty": spread} if uncertainty else {})
                )
                return len(batch), writer.prepare(batch)

            for rows, prepared in passes.score(
                self.spec, data, Reading(**reading), watcher or _Warner(), keep, work
            ):
                writer.write(prepared)
                count += rows
        return count

    def evaluate(
        self, data: Any, *, raw: bool = False, watcher: Watcher | None = None, **reading: Any
    ) -> Result:
        """The metrics of each variant on labelled rows, learning nothing."""
        scorers = {name: self.scorer(name, raw) for name in self.spec.models}
        tally = passes.evaluate(self.spec, scorers, data, Reading(**reading), watcher or Watcher())
        return Result(self.spec, tally, self._trained().learner, progressive=False)

    def scorer(self, variant: str | None = None, raw: bool = False) -> Scorer:
        calibrated = not raw and variant in (None, self.spec.main)
        return Scorer(self.spec, self._trained().learner, variant, self._calibrator if calibrated else None)

    def record_scorer(self, variant: str | None = None, raw: bool = False) -> RecordScorer:
        if (scorer := self._record_scorers.get((variant, raw))) is None:
            required = _NeverMissing(self._trained())
            scorer = self._record_scorers[variant, raw] = RecordScorer(self.scorer(variant, raw), required)
        return scorer

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that is needed to score and to learn on. Saving changes nothing."""
        write_file(Path(path), self.contents())

    def contents(self) -> Contents:
        texts, arrays, _ = (
            self._trainer.contents() if self._trainer else Contents({"spec": write_spec(self.spec)}, {})
        )
        if self._calibration:
            texts["calibration"] = msgspec.json.encode(self._calibration).decode()
        return Contents(
            texts, arrays | nest("calibrator", self._calibrator.state() if self._calibrator else {})
        )

    @staticmethod
    def restore(contents: Contents) -> "Model":
        model = Model(parse_spec(contents.texts["spec"]))
        if "journal" in contents.texts:
            model._trainer = Trainer.restore(contents)
        if "calibration" in contents.texts:
            model._calibration = msgspec.json.decode(contents.texts["calibration"], type=CalibrationReport)
        if calibrator := part_of("calibrator", contents.arrays):
            model._calibrator = Calibrator.from_state(calibrator)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.restore, (self.contents(),)

    def _trained(self) -> Trainer:
        if self._trainer is None:
            raise ClickoddsError("The model has learned nothing yet: call learn or learn_one first.")
        return self._trainer

    def _column(self, data: Any, reading: dict[str, Any], values: Any) -> Floats:
        parts = passes.score(
            self.spec,
            data,
            Reading(**reading),
            _Warner(),
            (),
            lambda encoded: aligned(encoded, values(encoded)),
        )
        return np.concatenate([np.empty(0), *parts])

    def _drop_calibrator(self) -> None:
        self._calibrator = self._calibration = None
        self._forget()

    def _forget(self) -> None:
        self._encoder, self._record_scorers = None, {}


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, or the one in a run's folder."""
    return Model.restore(read_file(path))


class _Warner(Watcher):
    def noted(self, sentence: str) -> None:
        warnings.warn(sentence, stacklevel=5)


class _NeverMissing:
    """The columns that every row so far has had."""

    def __init__(self, trainer: Trainer) -> None:
        self._tally = trainer.tally

    def __contains__(self, column: object) -> bool:
        return self._tally.coverage().get(str(column)) == 1
