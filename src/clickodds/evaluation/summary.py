"""A run's metrics as plain data, as `metrics.json` holds them."""

from typing import Any, Literal

import msgspec
import pyarrow as pa

from clickodds.evaluation.calibration_report import ReliabilityBin

COMPARED = ("logloss", "auc_loss", "squared_error", "normalized_entropy")  # for each, lower is better


class Metrics(msgspec.Struct, frozen=True):
    """Weighted metrics. Each is None where it is undefined, as AUC is with no clicks."""

    logloss: float | None
    auc: float | None
    squared_error: float | None
    normalized_entropy: float | None  # log loss over that of always predicting the click rate
    calibration: float | None  # predicted clicks over real clicks


class Change(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """How many percent a metric is above its reference. The bounds are None with too little data."""

    percent: float
    low: float | None = None  # a 95% interval for this segment alone
    high: float | None = None
    joint_low: float | None = None  # a wider one that holds for all slices, or all periods, at once
    joint_high: float | None = None
    significant: bool = False  # the joint interval excludes 0


class Outcome(Metrics, frozen=True):
    """How one model did on one segment."""

    bias: Change | None  # predicted clicks against real clicks: calibration, with its interval
    changes: dict[str, Change]  # by name in COMPARED, against `Summary.reference`; none for the reference

    @property
    def auc_loss(self) -> float | None:
        return None if self.auc is None else 1 - self.auc


class Segment(msgspec.Struct, frozen=True, omit_defaults=True):
    """All the rows, a slice of them or a period."""

    columns: tuple[str, ...]  # the slicing
    values: tuple[str, ...]  # one for each column, or a period's name
    pooled: bool  # this is the rest of a slicing that has too many values to keep
    tracked_from: int  # the value won its place after this many rows; its earlier rows are in the pool
    start: int | None  # of a period: UTC seconds since 1970, or the rows before it
    rows: int
    weight: float
    clicks: float
    enough_data: bool
    models: dict[str, Outcome]
    group_sums: bytes = b""  # float32 [group, term], from which any two models can be compared

    @property
    def name(self) -> str:
        if self.pooled:
            return f"{' × '.join(self.columns)}: all other values"
        if self.columns:
            return ", ".join(f"{c} = {v}" for c, v in zip(self.columns, self.values, strict=True))
        return self.values[0] if self.values else "overall"

    def verdict(self, model: str, metric: str = "logloss") -> str:
        """One of better, worse, no clear change and not enough data; empty if there is nothing to test."""
        change = self.models[model].changes.get(metric)
        if not self.enough_data:
            return "not enough data"
        if change is None or change.low is None:
            return ""
        return ("worse" if change.percent > 0 else "better") if change.significant else "no clear change"


class Summary(msgspec.Struct, frozen=True):
    models: list[str]  # the control first
    reference: Literal["control", "whole"]  # with one model, each segment is set against all the rows
    digest: str  # of the labels and weights in order: runs that differ here saw different rows
    queries: int  # the independent units behind the intervals
    overall: Segment
    slices: list[Segment]
    timeline: list[Segment]
    period: int  # the length of each period
    period_unit: Literal["hours", "rows"]
    reliability: dict[str, list[ReliabilityBin]]
    auc_influence: dict[str, list[float]]  # does for the overall AUC what `group_sums` does for the rest

    def table(self) -> pa.Table:
        """A row for each model on the whole and on each slice. Changes and their bounds are in percent."""
        return self._table([self.overall, *self.slices])

    def timeline_table(self) -> pa.Table:
        """The same columns, for each period."""
        return self._table(self.timeline)

    def _table(self, segments: list[Segment]) -> pa.Table:
        rows = [_row(segment, model) for segment in segments for model in self.models]
        kinds = {str: pa.string(), bool: pa.bool_(), int: pa.int64()}
        columns = _row(self.overall, self.models[0])
        return pa.Table.from_pylist(
            rows, pa.schema({name: kinds.get(type(cell), pa.float64()) for name, cell in columns.items()})
        )


def _row(segment: Segment, model: str) -> dict[str, Any]:
    outcome = segment.models[model]
    row: dict[str, Any] = {
        "slice": segment.name,
        "slicing": " × ".join(segment.columns),
        "value": " × ".join(segment.values),
        "model": model,
    }
    for name in ("rows", "weight", "clicks", "enough_data", "pooled", "tracked_from"):
        row[name] = getattr(segment, name)
    row |= {name: getattr(outcome, name) for name in Metrics.__struct_fields__}
    for bound in ("low", "high"):
        percent = getattr(outcome.bias, bound, None)
        row[f"calibration_{bound}"] = None if percent is None else 1 + percent / 100
    for metric in COMPARED:
        change = outcome.changes.get(metric)
        for suffix, name in (("change", "percent"), ("change_low", "low"), ("change_high", "high")):
            row[f"{metric}_{suffix}"] = getattr(change, name, None)
        row[f"{metric}_verdict"] = segment.verdict(model, metric)
    return row
