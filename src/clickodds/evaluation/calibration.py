"""Corrections that make predicted clicks match real ones, each judged on later rows.

>>> counts = CalibrationCounts(by="country")
>>> counts.update(rows, p)
>>> calibrator, report = fit_calibrator(counts)
"""

from typing import Literal

import msgspec
import numpy as np

from clickodds.compiled import Floats
from clickodds.errors import SpecError, suggest
from clickodds.evaluation.calibration_counts import (
    BINS,
    CLICKS,
    NOISE,
    PREDICTED,
    WEIGHT,
    CalibrationCounts,
    Span,
    merged,
)
from clickodds.evaluation.calibration_curves import Calibrator
from clickodds.evaluation.calibration_fits import FITS, evidence, fit_span, mean_scores
from clickodds.evaluation.calibration_report import CalibrationReport, Method, Reliability, ReliabilityBin

__all__ = [
    "CalibrationCounts",
    "CalibrationReport",
    "Calibrator",
    "Reliability",
    "ReliabilityBin",
    "fit_calibrator",
]

_LATER_SHARE = 0.3
_LEAST_CLICKS = 10  # and as many unclicked rows, both to fit on and to judge on
_STANDARD_ERRORS = 2  # that a gain must pass to be more than luck
_PLOTTED_BINS = 12


def fit_calibrator(
    counts: CalibrationCounts, method: Method | Literal["auto"] = "auto"
) -> tuple[Calibrator | None, CalibrationReport]:
    """Fit on the earlier rows, judge on the later, and then refit on both.

    "auto" gives the better method, and only if it clearly beats the raw scores. A named method is always
    given, unless there are too few clicks to judge it.
    """
    if method != "auto" and method not in FITS:
        raise SpecError(f"There is no calibration method {method!r}.{suggest(method, ['auto', *FITS])}")
    spans = counts.spans()
    ends = np.cumsum([span.rows for span in spans])
    cut = 1 + int(np.abs(ends - (1 - _LATER_SHARE) * ends[-1]).argmin())
    halves = [merged(half) for half in (spans[:cut], spans[cut:]) if half]
    if len(halves) < 2 or not all(map(_has_both_labels, halves)):
        reason = "There were too few recent clicks, or unclicked rows, to fit a correction and judge it."
        return None, CalibrationReport(None, False, reason, counts.by, rows=int(ends[-1]))

    earlier, later = halves
    raw = mean_scores(later.sums)
    trials = {
        name: fit_span(earlier, name, counts.by)
        .apply(raw.ravel(), later.keys.repeat(BINS))
        .reshape(raw.shape)
        for name in (FITS if method == "auto" else [method])
    }
    best = min(trials, key=lambda name: _logloss(later, trials[name]))
    before, after = _reliability(later, raw), _reliability(later, trials[best])
    gain = before.logloss - after.logloss
    reason = f"The {best} fit changed log loss on later rows by {-gain / before.logloss:+.3%}"
    report = CalibrationReport(best, False, reason, counts.by, 0, int(ends[-1]), later.rows, before, after)
    if method == "auto" and gain <= _STANDARD_ERRORS * _error_of_gain(later, raw, trials[best]):
        return None, msgspec.structs.replace(report, reason=f"{reason}, which is no clear gain.")
    calibrator = fit_span(merged(halves), best, counts.by)
    return calibrator, msgspec.structs.replace(
        report, applied=True, reason=f"{reason}.", parts=len(calibrator.keys)
    )


def _has_both_labels(span: Span) -> bool:
    totals = evidence(span).sum(axis=(0, 1))
    return bool(min(totals[CLICKS], totals[WEIGHT] - totals[CLICKS]) >= _LEAST_CLICKS)


def _logloss(span: Span, p: Floats) -> float:
    weight, clicks = span.sums[..., WEIGHT], span.sums[..., CLICKS]
    return float(-(clicks * np.log(p) + (weight - clicks) * np.log1p(-p)).sum() / weight.sum())


def _error_of_gain(span: Span, raw: Floats, calibrated: Floats) -> float:
    """Moving a row's log-odds by δ gains about w·(y - p)·δ, so the variance is the sum of the squares."""
    moved = np.log(calibrated / (1 - calibrated) * (1 - raw) / raw)
    return float(np.sqrt((span.sums[..., NOISE] * moved**2).sum()) / span.sums[..., WEIGHT].sum())


def _reliability(span: Span, p: Floats) -> Reliability:
    totals = span.sums.sum(axis=0)
    # Half by rows and half by predicted clicks, so that the few high scores get points of their own.
    share = sum(totals[:, kind] / (totals[:, kind].sum() or 1) for kind in (WEIGHT, PREDICTED)) / 2
    point = ((np.cumsum(share) - share / 2) * _PLOTTED_BINS).astype(np.int64)
    columns = totals[:, WEIGHT], (span.sums[..., WEIGHT] * p).sum(axis=0), totals[:, CLICKS]
    weights, predicted, clicks = (np.bincount(point, column).tolist() for column in columns)
    bins = [ReliabilityBin(w, e / w, c / w) for w, e, c in zip(weights, predicted, clicks, strict=True) if w]
    return Reliability(_logloss(span, p), sum(predicted) / sum(clicks), bins)
