"""A learner's own kernels, called for a few rows with none of a batch's preparations."""

import numpy as np

from clickodds.compiled import Floats, Keys, aligned_zeros
from clickodds.compiled.direct import direct
from clickodds.features.examples import MAX_FEATURES, Features
from clickodds.learning import ftrl, variants
from clickodds.learning.admission import assign_rows
from clickodds.learning.index import find_rows
from clickodds.learning.learner import Learner
from clickodds.learning.rule import LANES, Lesson
from clickodds.learning.rules import Ftrl

_find_rows, _read_variant = direct(find_rows), direct(variants.read_variant)
_assign_rows, _learn_plain = direct(assign_rows), direct(ftrl.learn_plain)


class RowReader:
    """`Learner.read`, for FTRL with a weight for each variant. Safe to call from many threads."""

    def __init__(self, learner: Learner, rule: Ftrl) -> None:
        self._table, self._codec, self._rates = learner.table, rule.codec, rule.rates

    @staticmethod
    def of(learner: Learner, model: int) -> "RowReader | Learner":
        rule = learner.rule
        return RowReader(learner, rule) if type(rule) is Ftrl and model < rule.variants else learner

    def read(self, keys: Keys, model: int, weights: Floats, rates: Floats) -> None:
        table, rows = self._table, np.empty(len(keys), np.uint32)
        _find_rows(table.index.buckets, keys, rows)
        _read_variant(table.state, rows, self._codec, self._rates, model, weights, rates)


class RowLearner:
    """`Learner.learn` for one example, to the same bits."""

    def __init__(self, learner: Learner) -> None:
        spec, rule = learner.spec, learner.rule
        self._learner, self._main = learner, spec.models.index(spec.main)
        self._plain = type(rule) is Ftrl and rule.codec[:3] == (1, False, False) and not spec.trials.dropout
        self._rows = np.empty(MAX_FEATURES + LANES, np.uint32)
        self._scratch = aligned_zeros((MAX_FEATURES // LANES + 1) * ftrl.SCRATCH, np.float64)
        self._label, self._weight, self._p = np.empty(1), np.empty(1), np.empty((1, 1))

    def learn(self, features: Features, label: float, weight: float, base: Floats) -> float:
        """The first row of `features` and `base`. Returns the main model's prediction from before."""
        learner, labels, weights = self._learner, self._label, self._weight
        labels[0], weights[0] = label, weight
        if self._plain:
            index, gate, step, rows = learner.table.index, learner.admission.gate, learner.steps, self._rows
            done, index.size, learner.steps = _assign_rows(
                index.buckets, index.size, index.capacity, gate, features, weights, step, rows
            )
            if done:  # or else the table must grow first
                lesson = Lesson(features, rows, labels, weights, base, step)
                _learn_plain(learner.table.state, lesson, learner.rule.rates, self._scratch, self._p)
                return float(self._p.item(0))
            del index
        return float(learner.learn(features.between(0, 1), labels, weights, base[:1])[0, self._main])
