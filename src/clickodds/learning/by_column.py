"""A state row for each column of a matrix. Its indices are rows already, so nothing is hashed or looked up."""

from typing import Any

import numpy as np

from clickodds.compiled import Array, Floats, aligned_zeros
from clickodds.features.entries import FIRST_PLACE, INTERCEPT_PLACE, Entries
from clickodds.features.examples import Features, Rows
from clickodds.features.matrices import keys_at
from clickodds.learning.index import INTERCEPT_ROW
from clickodds.learning.learner import NO_RATES, Learner
from clickodds.learning.rule import Lesson
from clickodds.spec import Spec

_MOST_COLUMNS = 1 << 24  # whose state takes 268 MB, however few of them are used
_NO_KEYS, _NO_COLUMNS = np.empty(0, np.uint64), np.empty(0, np.uint16)


def fits_by_column(spec: Spec, width: int) -> bool:
    """Whether this is one plain FTRL model of the columns as they are. Any other needs its features' keys."""
    plain = Spec()
    return (
        width <= _MOST_COLUMNS
        and (spec.learner.rule, spec.memory, spec.trials) == ("ftrl", plain.memory, plain.trials)
        and not (spec.crosses or spec.cross_only or spec.variants or spec.baseline)
    )


def without_keys(entries: Entries) -> Features:
    return Features(entries.offsets, _NO_KEYS, entries.values, _NO_COLUMNS)


class ColumnLearner:
    """It learns to the bit what a `Learner` would. The places of `Entries` are its rows, as uint32."""

    def __init__(self, spec: Spec, width: int) -> None:
        blank = Learner(spec)
        self.rule, self._steps, self.width = blank.rule, 0, width
        size = blank.rule.dtype.itemsize
        self.state = aligned_zeros((FIRST_PLACE + width) * size, np.uint8, dense=True).reshape(-1, size)
        self.state[INTERCEPT_PLACE] = blank.table.rows[INTERCEPT_ROW]

    def learn(self, entries: Entries, rows: Rows) -> None:
        lesson = Lesson(
            without_keys(entries), entries.places, rows.label, rows.weight, rows.base, self._steps
        )
        self.rule.learn(self.state, lesson, np.empty((len(rows), 1)))
        self._steps += rows.counted

    def weights(self, places: Array) -> Floats:
        weights = np.empty(len(places))
        self.rule.read(self.state, places, 0, self._steps, weights, NO_RATES)
        return weights

    def keyed(self) -> Learner:
        """A copy, with a key for each column that has been learned."""
        learner, used = Learner(self.rule.spec), self._used()
        table = learner.table
        table.rows[INTERCEPT_ROW] = self.state[INTERCEPT_PLACE]
        keys, rows = np.append(table.index.keys(), keys_at(used)), np.vstack([table.rows, self.state[used]])
        table.fill(keys, rows, table.index.capacity)
        learner.steps = self._steps
        return learner

    def __reduce__(self) -> tuple[Any, ...]:
        places = np.append(INTERCEPT_PLACE, self._used())
        return ColumnLearner, (self.rule.spec, self.width), (self._steps, places, self.state[places])

    def __setstate__(self, saved: tuple[int, Array, Array]) -> None:
        self._steps, places, rows = saved
        self.state[places] = rows

    def _used(self) -> Array:
        roots, zs = self.state[FIRST_PLACE:].view(np.float64).T
        return FIRST_PLACE + np.flatnonzero((roots != 0) | (zs != 0))
