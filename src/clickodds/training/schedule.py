"""When to take a checkpoint."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from clickodds.durations import parse_duration
from clickodds.errors import InputError

_USUAL_SECONDS = 60.0
_WORK_PER_SAVE = 20  # by default, a model that is slow to save is saved less often, so it costs at most 5%


class Schedule:
    def __init__(self, every: str | float | None = None, rows: int | None = None) -> None:
        if rows is not None and rows < 1:
            raise InputError(f"--checkpoint-rows must be at least 1, not {rows}.")
        self.rows = rows
        self._seconds = None if every is None else parse_duration(every, "--checkpoint-every")
        self._rows: int
        self._restart(0)

    def count(self, rows: int) -> None:
        self.unsaved, self._rows = True, self._rows + rows

    @property
    def due(self) -> bool:
        return self.unsaved and (self._rows >= (self.rows or inf) or time.monotonic() >= self._deadline)

    @contextmanager
    def saving(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._restart(time.monotonic() - began)

    def _restart(self, took: float) -> None:
        wait = max(_USUAL_SECONDS, _WORK_PER_SAVE * took) if self._seconds is None else self._seconds
        self.unsaved, self._rows, self._deadline = False, 0, time.monotonic() + wait
