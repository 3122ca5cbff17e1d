"""What a calibration did, as it is saved and shown."""

from typing import Literal

import msgspec

type Method = Literal["power", "isotonic"]


class ReliabilityBin(msgspec.Struct, frozen=True):
    """Rows with similar raw scores: a point on a reliability plot."""

    weight: float  # impressions
    predicted: float  # their mean score
    observed: float  # their click rate


class Reliability(msgspec.Struct, frozen=True):
    """How scores did on the later rows, which the calibrator had not seen."""

    logloss: float
    calibration: float  # predicted clicks over real clicks
    bins: list[ReliabilityBin]  # by rising raw score; the same rows before and after


class CalibrationReport(msgspec.Struct, frozen=True):
    method: Method | None  # the one asked for, or the better on later rows; None with too few clicks
    applied: bool
    reason: str  # a sentence
    by: str | None = None  # the column whose values are the parts
    parts: int = 0  # values with a curve of their own
    rows: int = 0  # recent rows that were counted
    later_rows: int = 0  # the last of those, on which `before` and `after` are measured
    before: Reliability | None = None
    after: Reliability | None = None
    landmarks: bytes = b""  # by which fresh rows that the curves were fitted to are known again
