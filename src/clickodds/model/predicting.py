"""The half of a model that only reads: scores, metrics, rankings and explanations."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from clickodds.compiled import Floats
from clickodds.errors import InputError, listing
from clickodds.evaluation.calibration import CalibrationReport, Calibrator
from clickodds.features.encoder import Encoded
from clickodds.features.records import Record
from clickodds.learning import Learner
from clickodds.logs import open_writer
from clickodds.logs.writers import refuse_replacing
from clickodds.model import explaining, passes
from clickodds.model.comparing import compare
from clickodds.model.passes import Reading, Watcher
from clickodds.model.result import Result
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.output import aligned, scored_rows
from clickodds.scoring import (
    Explanation,
    FrozenWeights,
    Importance,
    Ranking,
    RecordScorer,
    Scorer,
    Usage,
    run_auction,
)
from clickodds.spec import CONTROL, Spec


class Predicting(ABC):
    def __init__(self) -> None:
        self._calibrator: Calibrator | None = None
        self._record_scorers: dict[tuple[str | None, bool], RecordScorer] = {}

    @property
    @abstractmethod
    def spec(self) -> Spec: ...

    @property
    @abstractmethod
    def journal(self) -> Journal: ...

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def calibration(self) -> CalibrationReport | None: ...

    @abstractmethod
    def learn_one(self, row: Record, label: Any, weight: float = 1.0) -> float: ...

    @property
    @abstractmethod
    def weights(self) -> Learner | FrozenWeights:
        """What scorers read: the learner itself, or an export's frozen weights."""

    @abstractmethod
    def _required(self) -> Container[str]:
        """The columns that were never missing in training."""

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
        """The probability of a click for one dict. It may leave out only keys that were missing in training."""
        if scorer := self._record_scorers.get((variant, raw)):
            return scorer.score_one(row)
        if not self.rows and not variant:  # the first row of an online loop, which must not settle the spec
            return deepcopy(self).learn_one(row, False, weight=0)
        return self._record_scorer(variant, raw).score_one(row)

    def rank(
        self,
        context: Record,
        candidates: Sequence[Record],
        bids: Sequence[float] | Floats | None = None,
        *,
        slots: int | None = None,
        reserve: float = 0.0,
        exploration: float = 0.0,
        variant: str | None = None,
        raw: bool = False,
    ) -> Ranking:
        """Score each row `context | candidate`, and order them. With `bids` for a click, also price the winners.

        >>> model.rank({"topic": "cars"}, [{"ad": 7}, {"ad": 9}], bids=[0.4, 0.7], slots=1).order
        """
        p, uncertainty = self._record_scorer(variant, raw).score_candidates(context, candidates)
        return run_auction(p, uncertainty, bids, slots, reserve, exploration)

    def explain(self, row: Record, *, variant: str | None = None, raw: bool = False) -> Explanation:
        """Each feature of one dict by its column and value, with its share of the margin and the uncertainty."""
        return self._record_scorer(variant, raw).explain(row)

    def explain_nth(
        self, data: Any, number: int, *, variant: str | None = None, raw: bool = False, **reading: Any
    ) -> Explanation:
        """`explain` for one row of a log, counting from 1."""
        return explaining.explain_nth(self.scorer(variant, raw), data, number, Reading(**reading))

    def importance(
        self,
        data: Any,
        top: int = 20,
        *,
        variant: str | None = None,
        watcher: Watcher | None = None,
        **reading: Any,
    ) -> Importance:
        """The columns, and the `top` features, that move the margins of these rows most."""
        scorer, keys = self.scorer(variant, raw=True), self.weights.keys()
        return explaining.importance(
            scorer, keys, data, max(top, 0), Reading(**reading), watcher or _Warner()
        )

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
        if name == "uncertainty" and uncertainty:
            raise InputError("The score and its uncertainty cannot have one name. Give another --name.")
        scorer, how, count = self.scorer(variant, raw), Reading(**reading), 0
        sources = how.sources(data, self.spec)
        if out:
            refuse_replacing(out, sources)
        with open_writer(Path(out) if out else None) as writer:

            def work(encoded: Encoded) -> tuple[int, Any]:
                p, spread = scorer.score_examples(encoded.examples, uncertainty)
                batch = scored_rows(
                    encoded, keep, {name: p} | ({"uncertainty": spread} if uncertainty else {})
                )
                return len(batch), writer.prepare(batch)

            watcher, required = watcher or _Warner(), self.required_columns()
            for rows, prepared in passes.score(self.spec, required, sources, how, watcher, keep, work):
                writer.write(prepared)
                count += rows
            if not count:  # here, so that no file takes the place of `out`
                raise InputError(f"There are no rows in {listing((source.name for source in sources), 3)}.")
        return count

    def evaluate(self, data: Any, **options: Any) -> Result:
        """The metrics of each variant on labelled rows, learning nothing. The options are those of `compare`."""
        return compare({CONTROL: self}, data, **{"slices": self.spec.slices, **options})

    def export_cost(
        self, export: Predicting, data: Any, *, variant: str | None = None, **options: Any
    ) -> Result:
        """What exporting cost: the metrics of this model, as the control, beside those of its `export`."""
        return compare({CONTROL: self, "export": export}, data, variants={CONTROL: variant}, **options)

    def nonzero(self, variant: str | None = None) -> int:
        """How many weights are not zero."""
        return self.weights.nonzero(self.scorer(variant).number)

    def required_columns(self) -> list[str]:
        """The keys that a dict must have, if only as None: those never missing in training, and not assumed."""
        spec, required = self.spec, self._required()
        columns = [name for name in spec.features if name in required and name not in spec.assume]
        return [*columns, *([spec.base] if spec.base else [])]

    def scorer(self, variant: str | None = None, raw: bool = False) -> Scorer:
        calibrated = not raw and variant in (None, self.spec.main)
        return Scorer(self.spec, self.weights, variant, self._calibrator if calibrated else None)

    def counting_scorer(self, usage: Usage) -> RecordScorer:
        """A scorer of dicts for one thread, which counts what it is given."""
        return RecordScorer(self.scorer(), self._required(), usage)

    def _record_scorer(self, variant: str | None, raw: bool) -> RecordScorer:
        if (scorer := self._record_scorers.get((variant, raw))) is None:
            scorer = self._record_scorers[variant, raw] = RecordScorer(
                self.scorer(variant, raw), self._required()
            )
        return scorer

    def _column(self, data: Any, reading: dict[str, Any], values: Any) -> Floats:
        parts = passes.score(
            self.spec,
            self.required_columns(),
            data,
            Reading(**reading),
            _Warner(),
            (),
            lambda encoded: aligned(encoded, values(encoded)),
        )
        return np.concatenate([np.empty(0), *parts])


class _Warner(Watcher):
    def noted(self, sentence: str) -> None:
        warnings.warn(sentence, stacklevel=5)
