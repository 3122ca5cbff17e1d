"""Fitting a frozen model's calibrator again, on rows that it has not learned."""

from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from clickodds.compiled import Floats
from clickodds.errors import InputError
from clickodds.evaluation.calibration import CalibrationCounts, fit_calibrator
from clickodds.evaluation.calibration_report import Method
from clickodds.model.comparing import compare
from clickodds.model.model import Model
from clickodds.model.passes import Watcher
from clickodds.pipeline.landmarks import Landmarks
from clickodds.pipeline.reading import Piece
from clickodds.pipeline.trainer import Tally
from clickodds.spec import read_spec


def recalibrate(
    model: Model,
    data: Any,
    *,
    method: Method | Literal["auto"] | None = None,
    by: str | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> Model:
    """A copy of `model` whose calibrator is fitted to its raw scores on `data`. Its `calibration` says how.

    `method` and `by` default to the spec's. Under "auto", the copy gives raw scores unless a correction is
    clearly better on the later rows. The other keywords are those of `compare`.
    """
    settings = replace(model.spec.calibration, by=by or model.spec.calibration.by)
    read_spec(replace(model.spec, calibration=settings))  # refuses a column that cannot be one
    counts = CalibrationCounts(settings.by, frozen=True)
    counter = _Counter(counts, watcher or Watcher())
    options |= {"slices": [counts.by] if counts.by else [], "watcher": counter}
    compare({model.spec.main: model}, data, variants={}, raw=True, fresh=True, **options)
    calibrator, report = fit_calibrator(
        counts, method or ("auto" if settings.method == "none" else settings.method)
    )
    if report.method is None:
        raise InputError(f"Cannot calibrate on {report.rows:,} rows. {report.reason}")
    return model.with_calibrator(calibrator, replace(report, landmarks=counter.landmarks.few()))


class _Counter(Watcher):
    def __init__(self, counts: CalibrationCounts, inner: Watcher) -> None:
        self._counts, self._inner, self.landmarks = counts, inner, Landmarks()

    def scored(self, piece: Piece, p: Floats, tally: Tally) -> None:
        if piece.encoded:
            self._counts.update(piece.encoded.examples.rows, np.ascontiguousarray(p[:, 0]))
        self.landmarks = tally.journal.landmarks
        self._inner.scored(piece, p, tally)
