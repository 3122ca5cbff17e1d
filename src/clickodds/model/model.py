"""A click model: it learns from logs and rows, scores them, and is saved and loaded."""

import os
from collections.abc import Container, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from clickodds.errors import ClickoddsError
from clickodds.evaluation.calibration import CalibrationCounts, CalibrationReport, Calibrator, fit_calibrator
from clickodds.features.binding import as_dict
from clickodds.features.outcomes import outcome_of
from clickodds.features.plan import Plan
from clickodds.features.records import Record, RecordEncoder
from clickodds.learning import Learner
from clickodds.learning.one_row import RowLearner
from clickodds.model import passes
from clickodds.model.coverage import NeverMissing
from clickodds.model.passes import Reading, Watcher
from clickodds.model.predicting import Predicting
from clickodds.model.result import Result
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.resolve import resolve, resolve_from_row
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Trainer
from clickodds.scoring import FrozenWeights
from clickodds.spec import Spec, SpecSource, changed_spec, parse_spec, read_spec, variant_alone, write_spec
from clickodds.store import (
    Contents,
    Export,
    blaming,
    nest,
    part_of,
    read_file,
    room_within,
    sound,
    write_file,
)


class Model(Predicting):
    """
    >>> model = Model(label="click")  # any key of the spec; or a `Spec`, a dict or the path of a TOML file
    >>> result = model.learn("clicks.parquet")
    >>> p = model.predict(frame)

    Methods that read a log take a path, glob, folder or URI, a pandas, Polars or Arrow table or stream,
    a list of dicts, or a list of any of those. Their other keywords are those of `Reading`.
    Many threads may score at once, but none while the model learns.
    """

    def __init__(self, spec: SpecSource = None, **keys: Any) -> None:
        super().__init__()
        self._spec = read_spec(spec, **keys)
        self._trainer: Trainer | None = None
        self._export: Export | None = None
        self._calibration: CalibrationReport | None = None
        self._by_rows: tuple[Trainer, RecordEncoder, RowLearner] | None = None

    @property
    def spec(self) -> Spec:
        """With every guess and rate filled in, once the model has learned."""
        return self._trainer.spec if self._trainer else self._spec

    @property
    def journal(self) -> Journal:
        """What the model has read."""
        return self._trainer.tally.journal if self._trainer else Journal()

    @property
    def is_export(self) -> bool:
        """An export scores, evaluates, ranks and explains, but cannot learn."""
        return self._export is not None

    @property
    def rows(self) -> int:
        """How many it has learned."""
        return (
            self._export.facts.rows if self._export else self._trainer.learner.steps if self._trainer else 0
        )

    @property
    def calibration(self) -> CalibrationReport | None:
        """How the calibrator was chosen, if one has been fitted since the model last learned."""
        return self._calibration

    def __repr__(self) -> str:
        kind = "Export" if self._export else "Model"
        return f"<{kind} of {len(self.spec.features)} columns that has learned {self.rows:,} rows>"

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
        self._refuse_export()
        how, watcher, fresh = Reading(**reading), watcher or Watcher(), self._trainer is None
        journal = self.journal

        def note(sentence: str) -> None:
            journal.note(sentence)
            watcher.noted(sentence)

        visits = passes.plan_visits(how.sources(data, self.spec), journal, resume, watcher.noted)
        try:
            with Workers(how.threads) as workers:
                reader = how.reader(visits, workers, journal.numbered)
                if self._trainer is None:
                    self._trainer = Trainer(resolve(self._spec, reader, note), journal=journal)
                    watcher.resolved(self.spec)
                steps, self._by_rows = self._trainer.learner.steps, None  # the pass may add namespaces
                try:
                    if visits:
                        with how.learners(self._trainer, watcher):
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
        trainer, encoder, learner = self._by_rows or self._prepare_for(row)
        label, weight = outcome_of(trainer.spec, label, weight)
        space = encoder.encode((row,))
        p = learner.learn(space, label, weight)
        if weight:
            trainer.tally.journal.rows += 1
            trainer.tally.present += space.arrays.present
            if self._calibration:
                self._drop_calibrator()
        if not self._by_rows:  # only now, since a row that was refused must settle nothing
            self._trainer, self._by_rows = trainer, (trainer, encoder, learner)
        return p

    def _prepare_for(self, row: Record) -> tuple[Trainer, RecordEncoder, RowLearner]:
        self._refuse_export()
        trainer = self._trainer or Trainer(resolve_from_row(self._spec, as_dict(row, 0)))
        return trainer, RecordEncoder(Plan(trainer.spec, labelled=False)), RowLearner(trainer.learner)

    def result(self) -> Result:
        """The progressive metrics of everything learned so far."""
        tally, learner = self._trained().tally, self.weights
        nonzero = {name: learner.nonzero(number) for number, name in enumerate(self.spec.models)}
        return Result(self.spec, tally, [learner], nonzero, progressive=True, calibration=self._calibration)

    def calibrate(self) -> CalibrationReport | None:
        """Fit the spec's calibrator to recent progressive predictions. Further learning drops it."""
        if (method := self.spec.calibration.method) != "none":
            self._calibrator, self._calibration = fit_calibrator(self._trained().counts, method)
            self._forget()
        return self._calibration

    def with_calibrator(self, calibrator: Calibrator | None, report: CalibrationReport | None) -> Model:
        """A copy that scores through another calibrator, or through none. An export's copy shares its weights."""
        contents, old = self.contents(), self.spec.calibration
        if calibrator and calibrator.by not in (None, old.by):  # every scoring path must now read that column
            contents.texts["spec"] = write_spec(
                replace(self.spec, calibration=replace(old, by=calibrator.by))
            )
            contents.arrays.update(
                nest("counts", CalibrationCounts(calibrator.by).state() if self._trainer else {})
            )
        model = Model.restore(contents)
        model._calibrator, model._calibration = calibrator, report
        return model

    def change(self, spec: SpecSource = None, settings: Iterable[str] = (), **keys: Any) -> None:
        """Go on with other rates, penalties, features or crosses. A new alpha, beta or l2 moves no weight."""
        if (old := self._trainer) is None:
            self._refuse_export()
            self._spec = read_spec(spec or self._spec, settings, **keys)
        elif (new := changed_spec(old.spec, spec, settings, **keys)) != old.spec:
            self._trainer = old.changed(new, old.learner.changed(new), old.spec.models)
            self._drop_calibrator()

    def variant(self, name: str) -> Model:
        """A copy of one variant, as a model of its own that can go on learning."""
        trainer, model = self._trained(), Model(variant_alone(self.spec, name))
        learner = trainer.learner.extract(self.spec.models.index(name), model.spec)
        model._trainer = trainer.changed(model.spec, learner, [name])
        return model

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that is needed to score and to learn on. Saving changes nothing."""
        write_file(path, self.contents())

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        bits: int = 32,
        max_size: int | str | None = None,
        uncertainty: bool = False,
        variant: str | None = None,
        raw: bool = False,
    ) -> Model:
        """Write a file that only scores, and return it as `load` opens it.

        Weights take 32 or 16 `bits`. Under a `max_size` such as "50MB", those that matter most are kept.
        `uncertainty` keeps each feature's learning rate too, even where its weight is zero.
        """
        trainer, calibrator = self._trained(), self.scorer(variant, raw).calibrator
        required = [column for column, share in trainer.tally.coverage().items() if share == 1]

        def contents(room: int | None) -> Contents:
            export = Export.of(trainer.learner, variant or self.spec.main, required, bits, uncertainty, room)
            return _with_calibration(export.contents(), calibrator, self._calibration if calibrator else None)

        write_file(path, contents(None if max_size is None else room_within(max_size, contents(0))))
        return load(path)

    def contents(self) -> Contents:
        """Some arrays are the model's own, and are good only until it learns again."""
        held = self._trainer or self._export
        contents = held.contents() if held else Contents({"spec": write_spec(self.spec)}, {})
        return _with_calibration(contents, self._calibrator, self._calibration)

    @staticmethod
    def restore(contents: Contents) -> Model:
        model = Model(parse_spec(contents.texts["spec"]))
        if "export" in contents.texts:
            model._export = Export.restore(contents)
        elif "journal" in contents.texts:
            model._trainer = Trainer.restore(contents)
        if "calibration" in contents.texts:
            model._calibration = msgspec.json.decode(contents.texts["calibration"], type=CalibrationReport)
        if calibrator := part_of("calibrator", contents.arrays):
            model._calibrator = Calibrator.from_state(calibrator)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.restore, (self.contents(),)

    @property
    def weights(self) -> Learner | FrozenWeights:
        return self._export.weights if self._export else self._trained().learner

    def _required(self) -> Container[str]:
        return set(self._export.facts.required) if self._export else NeverMissing(self._trained().tally)

    def _trained(self) -> Trainer:
        if self._trainer is None:
            self._refuse_export()
            raise ClickoddsError("The model has learned nothing yet: call learn or learn_one first.")
        return self._trainer

    def _refuse_export(self) -> None:
        if self._export:
            raise ClickoddsError("This is an export, which only scores. Use the model that it was made from.")

    def _drop_calibrator(self) -> None:
        self._calibrator = self._calibration = None
        self._forget()

    def _forget(self) -> None:
        self._by_rows, self._record_scorers = None, {}


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, an export, or the model in a run's folder."""
    contents = read_file(path)
    with blaming(path):
        return Model.restore(sound(contents))


def _with_calibration(
    contents: Contents, calibrator: Calibrator | None, report: CalibrationReport | None
) -> Contents:
    texts = {"calibration": msgspec.json.encode(report).decode()} if report else {}
    arrays = nest("calibrator", calibrator.state() if calibrator else {})
    return Contents(contents.texts | texts, contents.arrays | arrays)
