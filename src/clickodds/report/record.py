"""What a run leaves behind for people and programs to read: the contents of `metrics.json`."""

import msgspec

from clickodds.evaluation import Metrics, Summary
from clickodds.evaluation.calibration_report import CalibrationReport


class ModelRecord(Metrics, frozen=True):
    nonzero: int | None = None  # weights; None for scores from another system


class ColumnRecord(msgspec.Struct, frozen=True):
    name: str
    kind: str
    coverage: float | None = None  # the share of rows that have a value, from 0 to 1


class RejectRecord(msgspec.Struct, frozen=True):
    cause: str
    count: int
    first_place: str  # a file and line
    first_text: str = ""


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    progressive: bool = True  # each row was scored before it was learned; otherwise the models were frozen
    rows: int
    rejected: int = 0
    repeated: int = 0  # rows of a second pass, which are learned but left out of the metrics
    features: int = 0
    state_bytes: int = 0
    evicted: int = 0
    unused_columns: list[str] = []
    models: dict[str, ModelRecord]
    notes: list[str] = []
    calibration: CalibrationReport | None = None
    columns: list[ColumnRecord] = []
    rejects: list[RejectRecord] = []
    spec: str = ""  # TOML
    summary: Summary
