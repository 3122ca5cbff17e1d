"""Scoring dicts."""

from collections.abc import Container, Sequence

import numpy as np

from clickodds.compiled import Floats, Keys
from clickodds.features.hashing import missing_key_of
from clickodds.features.records import Record, RecordEncoder
from clickodds.scoring.scorer import Scorer, Scores
from clickodds.spec import Spec, find_column


class RecordScorer:
    """Safe to call from many threads. A row may leave out any key that is assumed or not `required`."""

    def __init__(self, scorer: Scorer, required: Container[str]) -> None:
        spec = scorer.spec
        self.scorer, self.encoder = scorer, RecordEncoder(spec, required)
        self._by = scorer.calibrator.by if scorer.calibrator else None
        if by := self._by:
            kind = spec.features.get(by)
            self._parts = RecordEncoder(
                Spec(features={by: kind if kind in ("number", "list") else "category"})
            )

    def score(self, rows: Sequence[Record], uncertainty: bool = False) -> Scores:
        return self.scorer.score(self.encoder.encode(rows), self.bases(rows), self.parts(rows), uncertainty)

    def bases(self, rows: Sequence[Record]) -> Floats:
        if self.scorer.spec.base is None:
            return np.zeros(len(rows))
        return np.array([self.encoder.base(row, number) for number, row in enumerate(rows)])

    def parts(self, rows: Sequence[Record]) -> Keys | None:
        """Each row's key in the column that the calibrator is divided by."""
        if (by := self._by) is None:
            return None
        assumed = self.scorer.spec.assume.get(by)
        features = self._parts.encode(
            [{by: row.get(find_column(by, list(row)) or by, assumed)} for row in rows]
        )
        first = np.minimum(features.offsets[:-1] + 1, len(features.keys) - 1)
        return np.where(np.diff(features.offsets) > 1, features.keys[first], missing_key_of(by))
