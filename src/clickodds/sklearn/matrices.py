"""Matrices go straight to a learner: they have no cells to read and no bad rows to set aside."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clickodds.compiled import Array, Floats, Ints
from clickodds.features.crosses import compile_crosses
from clickodds.features.entries import Entries
from clickodds.features.examples import Examples, Features, Rows
from clickodds.features.matrices import NAMESPACE, Chosen, Matrix, keys_at
from clickodds.features.outcomes import Faults
from clickodds.learning import Learner
from clickodds.learning.by_column import ColumnLearner, fits_by_column
from clickodds.learning.learner import Found
from clickodds.model import Model
from clickodds.pipeline.rates import choose_rates
from clickodds.pipeline.resolve import settle_columns
from clickodds.pipeline.sample import SAMPLE_CELLS, SAMPLE_ROWS
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Trainer
from clickodds.scoring import Scorer
from clickodds.scoring.by_column import ColumnScorer
from clickodds.sklearn.targets import Targets
from clickodds.spec import Layout, Spec, read_spec

_BATCH = 1 << 19  # features


class MatrixModel:
    """An `order` of None takes the rows as they come."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._spec = settle_columns(read_spec(settings, features={NAMESPACE: "list"}, slices=()))
        self._learner: _ByColumn | _ByKey

    @property
    def model(self) -> Model:
        return Model.restore(Trainer(self._spec, self._learner.keyed()).contents())

    def learn(self, matrix: Matrix, targets: Targets, order: Ints | None) -> None:
        if not hasattr(self, "_learner"):
            if self._spec.automatic:
                self._spec = choose_rates(self._spec, _FirstRows.of(matrix, targets, order), lambda _: None)
            spec = self._spec
            self._learner = (
                _ByColumn(spec, matrix.width) if fits_by_column(spec, matrix.width) else _ByKey(spec)
            )
        runs = _runs(matrix, order, self._spec)
        self._learner.learn(matrix, runs, partial(targets.rows, self._spec, faults=Faults()))

    def check(self, matrix: Matrix) -> None:
        """Raise now what `learn` would raise only after it had learned some of the rows."""
        if len(runs := _runs(matrix, None, self._spec)) > 1:
            deque(_ahead(self._learner.encoder(matrix), runs), 0)

    def predict(self, matrix: Matrix) -> Floats:
        return np.concatenate(list(_ahead(self._learner.scorer(matrix), _runs(matrix, None, self._spec))))

    def weights(self, places: Array) -> Floats:
        return self._learner.weights(places)


class _ByColumn:
    """The short way, for the usual model."""

    def __init__(self, spec: Spec, width: int) -> None:
        self._learner = ColumnLearner(spec, width)

    def keyed(self) -> Learner:
        return self._learner.keyed()

    def encoder(self, matrix: Matrix) -> Callable[[Chosen], Entries]:
        return partial(matrix.entries, dtype=np.uint32)

    def learn(self, matrix: Matrix, runs: list[Chosen], rows_of: Callable[[Chosen], Rows]) -> None:
        encode = self.encoder(matrix)
        for entries, rows in _ahead(lambda chosen: (encode(chosen), rows_of(chosen)), runs):
            self._learner.learn(entries, rows)

    def scorer(self, matrix: Matrix) -> Callable[[Chosen], Floats]:
        return ColumnScorer(self._learner, matrix)

    def weights(self, places: Array) -> Floats:
        return self._learner.weights(places.astype(np.uint32))


class _ByKey:
    """The way of any log, for any model."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._learner = spec, Learner(spec)

    def keyed(self) -> Learner:
        return self._learner

    def encoder(self, matrix: Matrix) -> Callable[[Chosen], Features]:
        return _keyed_encoder(matrix, self._spec)

    def learn(self, matrix: Matrix, runs: list[Chosen], rows_of: Callable[[Chosen], Rows]) -> None:
        encode = self.encoder(matrix)

        def look_up(chosen: Chosen) -> tuple[Examples, Found | None]:
            examples = Examples(rows_of(chosen), encode(chosen))
            return examples, self._learner.look_ahead(examples)

        for (rows, features), found in _ahead(look_up, runs):
            self._learner.learn(features, rows.label, rows.weight, rows.base, found)

    def scorer(self, matrix: Matrix) -> Callable[[Chosen], Floats]:
        encode, scorer = self.encoder(matrix), Scorer(self._spec, self._learner)

        def score(chosen: Chosen) -> Floats:
            features = encode(chosen)
            return scorer.score(features, np.zeros(len(features.offsets) - 1)).p

        return score

    def weights(self, places: Array) -> Floats:
        weights = np.empty(len(places))
        self._learner.read(keys_at(places), self._spec.models.index(self._spec.main), weights)
        return weights


@dataclass
class _FirstRows:
    """Those from which rates are chosen."""

    matrix: Matrix
    targets: Targets
    chosen: Ints
    whole: bool

    @staticmethod
    def of(matrix: Matrix, targets: Targets, order: Ints | None) -> _FirstRows:
        first = np.arange(min(matrix.height, SAMPLE_ROWS)) if order is None else order[:SAMPLE_ROWS]
        chosen = first[: 1 + matrix.sizes[first].cumsum().searchsorted(SAMPLE_CELLS)]
        return _FirstRows(matrix, targets, chosen, len(chosen) == matrix.height)

    def examples(self, spec: Spec) -> Iterator[Examples]:
        encode = _keyed_encoder(self.matrix, spec)
        return _ahead(
            lambda chosen: Examples(self.targets.rows(spec, chosen, Faults()), encode(chosen)),
            _runs(self.matrix, self.chosen, spec),
        )


def _keyed_encoder(matrix: Matrix, spec: Spec) -> Callable[[Chosen], Features]:
    return partial(matrix.features, crosses=compile_crosses(Layout(spec)), trials=spec.trials)


def _runs(matrix: Matrix, order: Ints | None, spec: Spec) -> list[Chosen]:
    """The rows in parts of about a batch."""
    features = (1 + matrix.size / matrix.height) ** max(map(len, spec.crosses), default=1)  # in a row
    step = 1 + int(_BATCH / features)
    runs = [
        slice(first, first + step) for first in range(0, matrix.height if order is None else len(order), step)
    ]
    return [run if order is None else order[run] for run in runs]


def _ahead[Outcome](work: Callable[[Chosen], Outcome], runs: list[Chosen]) -> Iterator[Outcome]:
    """What `work` makes of each run, worked out on other threads."""
    with Workers(None if len(runs) > 1 else 1) as workers:
        yield from workers.map(work, runs)
