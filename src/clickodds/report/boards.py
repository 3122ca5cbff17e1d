"""The page's data. A board holds the models of runs that saw the same rows, laid out side by side."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from clickodds.compiled import Array
from clickodds.evaluation import Segment, Summary
from clickodds.evaluation.comparison import saved_influences
from clickodds.evaluation.intervals import critical_value, standard_error
from clickodds.evaluation.summary import COMPARED
from clickodds.evaluation.terms import GROUPS
from clickodds.report.record import RunRecord

_METRICS = (*COMPARED, "calibration")
_PAIRED = ("logloss", "squared_error")  # on the same rows, normalised entropy changes as log loss does


def make_boards(records: Sequence[RunRecord]) -> list[dict[str, Any]]:
    boards: dict[tuple[str, int, bool], list[RunRecord]] = {}
    seen: Counter[str] = Counter()
    for run in records:
        seen[run.name] += 1
        if seen[run.name] > 1:
            run = msgspec.structs.replace(run, name=f"{run.name} ({seen[run.name]})")
        boards.setdefault((run.summary.digest, run.summary.queries, run.progressive), []).append(run)
    return [_board(runs) for runs in boards.values()]


def _board(runs: list[RunRecord]) -> dict[str, Any]:
    summaries = [run.summary for run in runs]
    segments, places = _align(summaries)
    models = [
        {
            "name": name if len(runs) == 1 else run.name if len(run.models) == 1 else f"{run.name}: {name}",
            "run": at,
            "nonzero": run.models[name].nonzero,
            "reliability": run.summary.reliability[name],
            "aucInfluence": run.summary.auc_influence.get(name),
        }
        for at, run in enumerate(runs)
        for name in run.summary.models
    ]
    parts = [_arrays(summary, place, len(segments)) for summary, place in zip(summaries, places, strict=True)]
    arrays = {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}
    judged = np.array([segment.enough_data for segment in segments])
    for metric in _PAIRED:
        influence = arrays.pop(f"influence.{metric}")
        if len(models) > 1:
            arrays[f"influence.{metric}"] = influence[judged]
    tests = Counter(bool(segment.columns) for segment in segments[1:])
    return {
        "runs": [_facts(run) for run in runs],
        "models": models,
        "segments": [_heading(segment) for segment in segments],
        "periods": places[0][1 + len(summaries[0].slices) :],
        "period": summaries[0].period,
        "periodUnit": summaries[0].period_unit,
        "queries": summaries[0].queries,
        "groups": GROUPS,
        "critical": {
            "single": critical_value(),
            "slices": critical_value(tests[True]),
            "periods": critical_value(tests[False]),
        },
        "arrays": {name: array.astype("<f4", copy=False).tobytes() for name, array in arrays.items()},
    }


def _segments(summary: Summary) -> list[Segment]:
    return [summary.overall, *summary.slices, *summary.timeline]


def _align(summaries: list[Summary]) -> tuple[list[Segment], list[list[int]]]:
    """Every distinct segment, the whole first, and where each summary's own segments are among them."""
    found: dict[tuple[Any, ...], tuple[int, Segment]] = {}
    places = []
    for summary in summaries:
        repeats: Counter[tuple[Any, ...]] = Counter()  # two values can read the same
        own = []
        for segment in _segments(summary):
            key = (segment.columns, segment.values, segment.rows, segment.tracked_from)
            repeats[key] += 1
            own.append(found.setdefault((key, repeats[key]), (len(found), segment))[0])
        places.append(own)
    return [segment for _, segment in found.values()], places


def _arrays(summary: Summary, places: list[int], count: int) -> dict[str, Array]:
    """Arrays of [segment, model, ...], with NaN where this summary has nothing to say."""
    segments, models = _segments(summary), len(summary.models)
    outcomes = [segment.models[name] for segment in segments for name in summary.models]
    judged = [at for at, segment in enumerate(segments) if segment.enough_data]
    influence = saved_influences([segments[at] for at in judged], models)
    whole = saved_influences([summary.overall] if summary.overall.enough_data else [], models)

    def placed(values: Array, rows: Any) -> Array:
        array = np.full((count, *values.shape[1:]), np.nan, np.float32)
        array[np.array(places)[rows]] = values
        return array

    arrays = {}
    for metric in _METRICS:
        values = np.array([getattr(outcome, metric) for outcome in outcomes], np.float64)
        arrays[f"value.{metric}"] = placed(values.reshape(-1, models), slice(None))
    for metric, moved in influence.items():
        # The error of calibration itself, and of each other metric against the whole.
        reference = 0 if metric == "calibration" else whole[metric] if len(whole[metric]) else np.nan
        arrays[f"error.{metric}"] = placed(standard_error(moved - reference), judged)
    return arrays | {f"influence.{metric}": placed(influence[metric], judged) for metric in _PAIRED}


def _heading(segment: Segment) -> dict[str, Any]:
    return {
        "name": segment.name,
        "slicing": " × ".join(segment.columns) if segment.columns else None,
        "value": "others" if segment.pooled else " × ".join(segment.values),
        "pooled": segment.pooled,
        "trackedFrom": segment.tracked_from,
        "start": segment.start,
        "rows": segment.rows,
        "weight": segment.weight,
        "clicks": segment.clicks,
        "enough": segment.enough_data,
    }


def _facts(run: RunRecord) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(run).items() if name != "summary"}
