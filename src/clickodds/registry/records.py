"""What a registry keeps about each model, as JSON that people can read."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from clickodds.evaluation import Metrics

type Outcome = Literal["passed", "failed", "too little data"]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """One question of the gate. The figures are in percent, with their interval."""

    name: Literal["constant", "calibration", "overall", "slice", "data"]
    outcome: Outcome
    reason: str
    slice: str | None = None
    percent: float | None = None
    low: float | None = None
    high: float | None = None


class Verdict(msgspec.Struct, frozen=True):
    outcome: Outcome
    checks: list[Check]
    rows: int
    data: str | None  # where they came from. With None, the metrics are the progressive ones

    @property
    def reasons(self) -> list[str]:
        """Why it is not a pass."""
        return [check.reason for check in self.checks if check.outcome != "passed"]


class LearnedLog(msgspec.Struct, frozen=True):
    name: str
    fingerprint: str
    size: int | None
    lines: int
    complete: bool


class Version(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    number: int
    published: datetime
    replaced: int | None  # the version that was live, and that this one was set against
    run: str | None  # where the model was read from
    rows: int  # learned
    metrics: Metrics  # progressive
    data: list[LearnedLog]
    verdict: Verdict
    forced: bool  # it went live although the verdict was not a pass
    note: str = ""

    @property
    def label(self) -> str:
        return label_of(self.name, self.number)


class Event(msgspec.Struct, frozen=True):
    time: datetime
    action: Literal["publish", "force", "rollback", "prune", "retire"]
    number: int


class Pointer(msgspec.Struct, frozen=True):
    """The one file of a model that ever changes, and so the one that a server watches."""

    live: int
    highest: int  # that has been live, so that a pruned number is never given again
    retired: bool = False


def label_of(name: str, number: int) -> str:
    return f"{name}@{number}"
