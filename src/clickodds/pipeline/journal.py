"""What a model has read: which logs and how far, and what became of their rows."""

from typing import NamedTuple

import msgspec

from clickodds.logs import Source
from clickodds.pipeline.landmarks import Landmarks

KEPT_REJECTS = 1000  # in the model. A run's folder has them all


class RejectedRow(NamedTuple):
    source: str
    line: int  # from 1. In a table, the row
    cause: str
    text: str

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line:,}"


class Progress(msgspec.Struct):
    """How much of one file or table has been learned."""

    name: str
    size: int | None
    lines: int = 0
    complete: bool = False


class Cause(msgspec.Struct):
    count: int
    first: RejectedRow


class Journal(msgspec.Struct):
    sources: dict[str, Progress] = {}  # by fingerprint
    numbered: int = 0  # rows that have been given a number for sampling
    # When sampling: the last query's key, and whether it has a click.
    open_query: tuple[int, bool] | None = None
    # Of rows from a live join: the time of the last, and how many had that time.
    joined: tuple[int, int] | None = None
    rows: int = 0  # learned, or evaluated
    skipped: int = 0  # sampled out, or without label or weight
    repeated: int = 0  # learned again, and so left out of the metrics
    rejected: int = 0
    causes: dict[str, Cause] = {}
    rejected_rows: list[RejectedRow] = []
    unused: list[str] = []
    notes: list[str] = []
    landmarks: Landmarks = msgspec.field(default_factory=Landmarks)

    def reject(self, rows: list[RejectedRow]) -> None:
        self.rejected += len(rows)
        self.rejected_rows += rows[: KEPT_REJECTS - len(self.rejected_rows)]
        for row in rows:
            self.causes.setdefault(row.cause, Cause(0, row)).count += 1

    def commonest_cause(self) -> str:
        cause, seen = max(self.causes.items(), key=lambda entry: entry[1].count)
        return (
            f"The commonest cause ({seen.count:,} of them) is {cause}. "
            f"The first is at {seen.first.place}: {seen.first.text[:200]!r}"
        )

    def progress(self, source: Source) -> Progress | None:
        return self.sources.get(source.fingerprint) if source.fingerprint else None

    def advance(self, source: Source, lines: int, complete: bool) -> None:
        if source.fingerprint:
            progress = self.sources.setdefault(source.fingerprint, Progress(source.name, source.size))
            progress.lines, progress.complete = max(progress.lines, lines), progress.complete or complete

    def note(self, sentence: str) -> None:
        if sentence not in self.notes and len(self.notes) < 100:
            self.notes.append(sentence)
