"""How a pass is going, and how it went."""

import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from clickodds.cli.terminal import figure, say, show, show_table
from clickodds.compiled import Floats
from clickodds.compiled.decorator import on_first_compile
from clickodds.errors import listing
from clickodds.evaluation import Summary
from clickodds.model import Result, Watcher
from clickodds.model.result import ONE_CLASS
from clickodds.pipeline.reading import Piece
from clickodds.pipeline.trainer import Tally
from clickodds.spec import Spec

if TYPE_CHECKING:
    from rich.progress import Progress

_NAMED = 40  # columns of one kind that are printed
_MOST_SLICES = 12


class Display(Watcher):
    """A bar on a terminal. Elsewhere, plain lines at ever longer intervals."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._began, self._rows = time.monotonic(), 0
        self._interval = 0.1 if sys.stderr.isatty() else 2.0
        self._due = self._began + self._interval

    def noted(self, sentence: str) -> None:
        say(sentence)

    def resolved(self, spec: Spec) -> None:
        kinds = spec.kinds
        for kind in dict.fromkeys(kinds.values()):
            text = listing((name for name in kinds if kinds[name] == kind), _NAMED)
            say(textwrap.fill(text, 100, initial_indent=f"{kind:>10}: ", subsequent_indent=" " * 12))
        if spec.time:
            say(f"Times are read from {spec.time!r} as {spec.time_format}, in UTC.")

    def scored(self, piece: Piece, p: Floats, tally: Tally) -> None:
        self._rows += len(piece.encoded.lines) if piece.encoded else 0
        if (now := time.monotonic()) < self._due:
            return
        rate, done = self._rows / (now - self._began), piece.place.progress
        status = f"{self._rows:,} rows  {rate:,.0f} rows/s  log loss {figure(tally.evaluator.logloss, '.5f')}"
        if sys.stderr.isatty():
            self._draw(status, done)
        else:
            say(status if done is None else f"{done:4.0%}  {status}")
            self._interval = min(1.5 * self._interval, 60)
        self._due = now + self._interval

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _draw(self, status: str, done: float | None) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

            columns = (BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn())
            self._bar = Progress(
                *columns,
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
            )
            self._bar.add_task(status, total=None if done is None else 1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=status, completed=done, refresh=True)


@cache
def _announce_compiling() -> None:
    on_first_compile(
        lambda: say("Compiling for this machine. This takes some seconds, and is done only once.")
    )


@contextmanager
def display() -> Iterator[Display]:
    _announce_compiling()
    shown = Display()
    try:
        yield shown
    finally:
        shown.close()


def show_result(result: Result) -> None:
    rows = [
        [
            name,
            *(figure(value, ".5f") for value in (m.logloss, m.auc, m.squared_error, m.normalized_entropy)),
            figure(m.calibration, ".3f"),
            figure(m.nonzero, ","),
        ]
        for name, m in result.models.items()
    ]
    show()
    show_table(
        ["model", "log loss", "AUC", "squared error", "norm. entropy", "calibration", "non-zero"], rows
    )
    if len(result.models) > 1:
        _show_changes(result.record.summary)
    counts = {
        "rows": result.rows,
        "rejected": result.rejected,
        "skipped": result.skipped,
        "features": result.features,
        "evicted": result.evicted,
    }
    size = f", {result.state_bytes / 1e6:,.1f} MB" if result.state_bytes else ""
    show("\n" + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) + size)
    if result.record.rejects:
        worst = max(result.record.rejects, key=lambda reject: reject.count)
        show(f"Most were rejected for {worst.cause} (first at {worst.first_place}).")
    if ONE_CLASS in result.notes:
        show(ONE_CLASS)
    if result.repeated:
        show(f"{result.repeated:,} rows were learned for a second time, and are not in these metrics.")
    if result.unused_columns:
        show(f"The spec does not use {listing(map(repr, result.unused_columns), _NAMED)}.")
    if result.calibration and result.calibration.applied:
        show(f"Scores will be calibrated. {result.calibration.reason}")


def _show_changes(summary: Summary) -> None:
    """Each model overall, and the slices that clearly go another way."""
    control, *others = summary.models
    marked = [
        (segment, name)
        for verdict in ("worse", "better")
        for segment in summary.slices
        for name in others
        if segment.verdict(name) == verdict != summary.overall.verdict(name)
    ]
    rows = []
    for segment, name in [(summary.overall, name) for name in others] + marked[:_MOST_SLICES]:
        change = segment.models[name].changes.get("logloss")
        figures = [figure(getattr(change, part, None), "+.2f") for part in ("percent", "low", "high")]
        rows.append([name, segment.name, segment.verdict(name), *figures])
    show(f"\nLog loss against {control}, in percent, with 95% intervals:")
    show_table(["model", "rows", "verdict", "change", "from", "to"], rows, left=3)
    if len(marked) > _MOST_SLICES:
        show(f"and {len(marked) - _MOST_SLICES:,} more")
