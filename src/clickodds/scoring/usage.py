"""What the rows that a model scores look like, column by column."""

from collections import Counter
from functools import partial

import numpy as np

from clickodds.compiled import Ints
from clickodds.compiled.direct import Held, contents, direct
from clickodds.features.workspace import Arrays, feature_count
from clickodds.spec import Layout, Spec

OTHER_FIELDS = "(other)"
_MOST_FIELDS, _LONGEST_FIELD = 100, 100


class Usage:
    """For one thread. A feature is unknown if the model has no weight for it."""

    def __init__(self, spec: Spec) -> None:
        self._names = Layout(spec).names
        self._counts = np.zeros((len(self._names), 4), np.int64)
        self.count = partial(_count, Held((self._counts,)))
        self.unused_fields = Counter[str]()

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
def _count(totals: Held[tuple[Ints]], space: Held[Arrays], columns: Ints) -> None:
    """Add a workspace's rows, which were asked for the cells of these `columns`."""
    counts, arrays = contents(totals)[0], contents(space)
    for column in columns:
        counts[column, 0] += arrays.present[0]
        counts[column, 1] += arrays.present[0] - arrays.present[column]
    for i in range(feature_count(arrays)):
        counts[arrays.features.columns[i], 2] += 1
        counts[arrays.features.columns[i], 3] += arrays.weights[i] == 0
