"""From the sums of many segments to their metrics, changes and intervals, a whole family at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Floats
from clickodds.evaluation.calibration_report import ReliabilityBin
from clickodds.evaluation.intervals import critical_value, enough_data, influences, ratios, standard_error
from clickodds.evaluation.segments import Label
from clickodds.evaluation.summary import COMPARED, Change, Metrics, Outcome, Segment
from clickodds.evaluation.terms import CLICKS, GROUPS, ROWS, WEIGHT, model_terms

_MOST_SCORE_BINS, _FEWEST_SCORE_BINS, _CLICKS_A_BIN = 20, 4, 40


class Family(NamedTuple):
    """Segments that are tested together: the whole, all slices, or all periods."""

    labels: list[Label]
    sums: Floats  # [segment, group, term], unpadded
    auc: Floats  # [segment, model]
    auc_influence: Floats | None = None  # [segment, model, group]

    def metrics(self) -> dict[str, Floats]:
        return ratios(self.sums.sum(1)) | {"auc": self.auc, "auc_loss": 1 - self.auc}

    def influences(self) -> dict[str, Floats]:
        unknown = np.full((*self.auc.shape, 1), np.nan)
        return influences(self.sums) | {
            "auc_loss": unknown if self.auc_influence is None else self.auc_influence
        }


def list_metrics(family: Family) -> list[list[float | None]]:
    """The fields of `Metrics`, for each model of each segment in turn."""
    metrics = family.metrics()
    table = np.stack([metrics[name].ravel() for name in Metrics.__struct_fields__], 1)
    listed: list[list[float | None]] = np.where(
        np.isfinite(table), table.astype(object), np.array(None)
    ).tolist()
    return listed


def describe(family: Family, models: Sequence[str], whole: Family) -> list[Segment]:
    """Set each model against the first or, if it is alone, each segment against the whole."""
    enough = enough_data(family.sums)
    # Thin segments count too: among many, some get enough clicks only by being luckier than predicted.
    joint = critical_value(len(enough))
    metrics, influence = family.metrics(), family.influences()
    alone = len(models) == 1
    base, base_influence = (whole.metrics(), whole.influences()) if alone else (metrics, influence)

    def changes(ratio: Floats, moved: Floats) -> list[Change | None]:
        return _changes(ratio, np.where(enough[:, None], standard_error(moved), np.nan), joint)

    with np.errstate(all="ignore"):
        bias = changes(metrics["calibration"], influence["calibration"])
        compared = [
            changes(metrics[name] / base[name][:, :1], influence[name] - base_influence[name][:, :1])
            for name in COMPARED
        ]
    outcomes = []
    for at, (fields, *found) in enumerate(zip(list_metrics(family), *compared, strict=True)):
        is_reference = family is whole if alone else at % len(models) == 0
        named = {} if is_reference else {n: c for n, c in zip(COMPARED, found, strict=True) if c}
        outcomes.append(Outcome(*fields, bias[at], named))  # type: ignore[call-arg]

    totals = family.sums.sum(1)[:, [ROWS, WEIGHT, CLICKS]].tolist()
    return [
        Segment(
            *label,
            rows=int(rows),
            weight=weight,
            clicks=clicks,
            enough_data=bool(enough[at]),
            models=dict(zip(models, outcomes[at * len(models) : (at + 1) * len(models)], strict=True)),
            group_sums=family.sums[at].astype("<f4").tobytes() if enough[at] else b"",
        )
        for at, (label, (rows, weight, clicks)) in enumerate(zip(family.labels, totals, strict=True))
    ]


def saved_influences(segments: Sequence[Segment], models: int) -> dict[str, Floats]:
    """The `influences` of segments that have enough data, from their `group_sums`."""
    sums = np.frombuffer(b"".join(segment.group_sums for segment in segments), "<f4")
    return influences(sums.reshape(len(segments), GROUPS, model_terms(models).start).astype(np.float64))


def score_bins(scores: Floats, counts: Floats) -> list[ReliabilityBin]:
    """Merge a sorted histogram into bins of about equal weight, fewer of them when clicks are few."""
    weight, clicks = counts[:, WEIGHT], counts[:, CLICKS]
    wanted = min(max(clicks.sum() // _CLICKS_A_BIN, _FEWEST_SCORE_BINS), _MOST_SCORE_BINS)
    bins = np.floor((np.cumsum(weight) - weight / 2) / weight.sum() * wanted)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    merged = np.add.reduceat(np.stack([scores * weight, clicks, weight], 1), starts).tolist()
    return [ReliabilityBin(total, predicted / total, real / total) for predicted, real, total in merged]


def _changes(ratio: Floats, error: Floats, joint: float) -> list[Change | None]:
    single = critical_value()
    reach = error.reshape(-1, 1) * [-single, single, -joint, joint]
    percents = 100 * (ratio.ravel() - 1)
    bounds = 100 * (ratio.reshape(-1, 1) * np.exp(reach) - 1)
    significant = (bounds[:, 2] > 0) | (bounds[:, 3] < 0)
    changes = [Change(percent) if math.isfinite(percent) else None for percent in percents.tolist()]
    for at in np.flatnonzero(np.isfinite(bounds).all(1)).tolist():
        low, high, joint_low, joint_high = bounds[at].tolist()
        changes[at] = Change(percents.item(at), low, high, joint_low, joint_high, significant.item(at))
    return changes
