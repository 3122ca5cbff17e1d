"""The features that move scores most, found in one pass and in memory bounded by the model."""

from collections.abc import Callable

import numpy as np

from clickodds.compiled import Keys
from clickodds.features.examples import Features
from clickodds.scoring.explanation import Importance, Influence
from clickodds.scoring.naming import Names
from clickodds.scoring.scorer import Scorer


class Leaders:
    """A feature that ends among the `top` was among them in the last batch that had it, so it is named there."""

    def __init__(self, scorer: Scorer, keys: Keys, top: int) -> None:
        """`keys` are all that have a weight."""
        self._scorer, self._keys, self._top, self._rows = scorer, np.sort(keys), top, 0
        self._totals, self._counts = np.zeros(len(keys)), np.zeros(len(keys), np.int64)
        self._by_column = np.zeros(len(scorer.names))
        self._leaders: dict[
            int, tuple[str, str, float]
        ] = {}  # by place in the keys: column, value and weight

    def add(self, features: Features, names_of: Callable[[int], Names]) -> None:
        """`names_of` is given the number of a row."""
        weights, _ = self._scorer.read(features, False)
        first, end = features.offsets[0], features.offsets[-1]
        at = first + np.flatnonzero((weights[first:] != 0) & (features.columns[first:end] != 0))
        sizes = np.abs(weights[at] * features.values[at])
        self._rows += len(features.offsets) - 1
        self._by_column += np.bincount(features.columns[at], sizes, len(self._by_column))

        keys, codes = np.unique(features.keys[at], return_inverse=True)
        places = np.searchsorted(self._keys, keys)
        self._totals[places] += np.bincount(codes, sizes, len(keys))
        self._counts[places] += np.bincount(codes, minlength=len(keys))
        rivals = np.union1d(places, np.array(list(self._leaders), np.int64))
        old, self._leaders = self._leaders, {}
        sighting = np.empty(len(keys), np.int64)
        sighting[codes] = at
        for place in rivals[np.argsort(-self._totals[rivals], kind="stable")[: self._top]].tolist():
            if place not in old:
                i = sighting[np.searchsorted(places, place)]
                row, column = int(np.searchsorted(features.offsets, i, "right")) - 1, int(features.columns[i])
                old[place] = (
                    self._scorer.names[column],
                    names_of(row)(column, int(features.keys[i])),
                    float(weights[i]),
                )
            self._leaders[place] = old[place]

    def importance(self) -> Importance:
        rows, scorer = max(self._rows, 1), self._scorer
        order = [
            number for number in np.argsort(-self._by_column, kind="stable") if number and scorer.uses[number]
        ]
        features = [
            Influence(*leader, int(self._counts[place]) / rows, float(self._totals[place]) / rows)
            for place, leader in self._leaders.items()
        ]
        columns = {scorer.names[number]: float(self._by_column[number]) / rows for number in order}
        return Importance(self._rows, columns, features)
