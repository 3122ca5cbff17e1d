"""What the rows that a model scores look like, column by column."""

from collections import Counter

import numpy as np

from clickodds.compiled import Floats, Ints, kernel
from clickodds.compiled.direct import direct
from clickodds.features.examples import Features
from clickodds.features.workspace import Workspace
from clickodds.spec import Layout, Spec

OTHER_FIELDS = "(other)"
_MOST_FIELDS, _LONGEST_FIELD = 100, 100


class Usage:
    """For one thread. A feature is unknown if the model has no weight for it."""

    def __init__(self, spec: Spec) -> None:
        self._names = Layout(spec).names
        self._counts = np.zeros((len(self._names), 4), np.int64)
        self.unused_fields = Counter[str]()

    def count(self, space: Workspace, columns: Ints) -> None:
        """`columns` are those whose cells the rows were asked for."""
        _count(space.features, space.count, space.weights, space.notes.present, columns, self._counts)

    def count_unused(self, field: str) -> None:
        field = field[:_LONGEST_FIELD]
        known = field in self.unused_fields or len(self.unused_fields) < _MOST_FIELDS
        self.unused_fields[field if known else OTHER_FIELDS] += 1

    def clear(self) -> None:
        self._counts[:] = 0

    def by_column(self) -> dict[str, list[int]]:
        """For each column and cross: its cells, the missing ones, its features and the unknown ones."""
        return dict(zip(self._names[1:], self._counts[1:].tolist(), strict=True))


@direct
@kernel
def _count(
    features: Features, count: int, weights: Floats, present: Ints, columns: Ints, counts: Ints
) -> None:
    for column in columns:
        counts[column, 0] += present[0]
        counts[column, 1] += present[0] - present[column]
    for i in range(count):
        counts[features.columns[i], 2] += 1
        counts[features.columns[i], 3] += weights[i] == 0
