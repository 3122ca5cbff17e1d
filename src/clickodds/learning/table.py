"""The learner's memory: an index and a state row for each feature, growing up to a limit."""

import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from clickodds.compiled import Array, Bytes, Flags, Keys, aligned_zeros
from clickodds.compiled.arrays import fault_in_soon, free_spares, move
from clickodds.errors import MemoryShortError, SpecError
from clickodds.interrupts import uninterrupted
from clickodds.learning.forecast import Forecast
from clickodds.learning.index import BYTES_PER_KEY, FIRST_ROW, MAX_ROWS, KeyIndex

EVICTED_SHARE = 0.2
_FIRST_CAPACITY = 4096
_SMALL = 1 << 20  # rows. Up to here growth is quick, and from here it stays under 40 bytes a feature
_LEAP = 4  # times what is needed: the most that is set aside on a forecast
_RUN = 1 << 16  # rows handled at once, where all at once would double the memory
_HEADROOM = 200_000_000  # bytes to leave free


class Table:
    def __init__(self, width: int, budget: int | None) -> None:
        """Rows of `width` bytes. With their index they may take `budget` bytes."""
        self._most = MAX_ROWS if budget is None else min(MAX_ROWS, (budget - 64) // (width + BYTES_PER_KEY))
        self._limited = budget is not None
        self.index = KeyIndex(max(FIRST_ROW, min(_FIRST_CAPACITY, self._most)))
        self.state = self._allocate(self.index.capacity, width)
        self.evicted = 0
        self._paced = self.index.size  # as it was at the last `pace`
        self._rebuilding, self._forecast = threading.Lock(), Forecast()

    def current(self) -> tuple[int, KeyIndex]:
        """For other threads: how many features have been evicted, and the index as it has been since."""
        with self._rebuilding:
            return self.evicted, self.index

    @property
    def features(self) -> int:
        """The intercept is one of them."""
        return self.index.size - FIRST_ROW + 1

    @property
    def rows(self) -> Bytes:
        return self.state[: self.index.size]

    @property
    def bytes(self) -> int:
        return self.index.buckets.nbytes + self.rows.nbytes

    def fill(self, keys: Keys, rows: Bytes, capacity: int) -> None:
        """Replace the contents. If they are over the limit, the next example evicts."""
        self.index = KeyIndex(max(len(keys), min(capacity, self._most)), keys)
        shape = self.index.capacity, rows.shape[1]
        if rows.nbytes > _HEADROOM and 2 * rows.nbytes > free_memory():  # as a sweep from a cluster may be
            with tempfile.TemporaryFile() as file:
                os.posix_fallocate(file.fileno(), 0, rows.nbytes)  # so a full disk is an error, not a crash
                self.state = np.asarray(np.memmap(file, np.uint8, "r+", shape=shape))
        else:
            self.state = self._allocate(*shape)
        self.state[: len(rows)], self._paced = rows, len(rows)

    def check_memory(self, more: int) -> None:
        """Raise, before anything changes, if `more` features could outgrow the machine."""
        capacity, width = self.index.capacity, self.state.shape[1]
        if self._limited or self.index.size + more <= capacity:
            return
        needed = max(self._grown(capacity), self.index.size + more) * (width + BYTES_PER_KEY)
        if needed > _HEADROOM // 10 and needed + _HEADROOM > (free := free_memory()):
            raise MemoryShortError(
                f"The model has {self.features:,} features and may need {needed / 1e6:,.0f} MB to grow, but "
                f"{free / 1e6:,.0f} MB are free. Set memory.limit, and it will evict what matters least instead."
            )

    def pace(self, share: float | None) -> None:
        """That `share` of a pass is done. At the end, room that was set aside in vain is given back."""
        size = self.index.size
        self._forecast.record(share, size)
        added, self._paced = max(size - self._paced, 0), size
        if share != 1:  # the batch after the next is likely to add as many
            fault_in_soon(self.state[size + added :][:added])
        if share == 1 and self.index.room > self.index.capacity:
            with self._rebuilding, uninterrupted():
                self.index = self.index.resized(self.index.capacity)

    def make_room(self, more: int, importance: Callable[[Array], Array]) -> None:
        """Grow, or at the limit evict, until `more` rows fit. `importance` ranks the rows that it is given."""
        if FIRST_ROW + 2 * more > self._most:
            raise SpecError(
                f"memory.limit holds {max(self._most, 0):,} features: too few for rows of {more:,}."
            )
        while self.index.size + more > self.index.capacity:
            with self._rebuilding, uninterrupted():  # half way, the old table is gone and the new not whole
                self._rebuild(importance)

    def _rebuild(self, importance: Callable[[Array], Array]) -> None:
        capacity = min(self._grown(self.index.capacity), self._most)
        if capacity <= self.index.capacity:
            free_spares()  # the keys need room for a moment
            keys = self._evict(self.index.keys(), importance)
            del self.index  # free the old one first
            self.index = KeyIndex(max(capacity, len(keys)), keys)
            return
        if capacity > self.index.room:
            room, width = self._room_for(capacity), self.state.shape[1]
            if room > len(self.state):
                self.state = move(self.rows, self._allocate(min(2 * room, self._most), width))
            self.index = self.index.resized(room)
        self.index.capacity = capacity

    def _room_for(self, capacity: int) -> int:
        """A later capacity, if the pass is likely to need it. Only time depends on this: no saved byte does."""
        room, expected = capacity, min(self._forecast.size(), self._most)
        while _SMALL <= room < expected and self._grown(room) <= _LEAP * capacity:
            room = min(self._grown(room), self._most)
        affordable = room > capacity and 2 * room * (self.state.shape[1] + BYTES_PER_KEY) < free_memory()
        return room if affordable else capacity

    def _evict(self, keys: Keys, importance: Callable[[Array], Array]) -> Keys:
        size = len(keys)
        runs = [
            np.arange(start, min(start + _RUN, size), dtype=np.uint32)
            for start in range(FIRST_ROW, size, _RUN)
        ]
        kept = _all_but_least(np.concatenate([importance(run).astype(np.float32) for run in runs]))
        end = FIRST_ROW
        for run in runs:
            chosen = run[kept[run - FIRST_ROW]]
            self.state[end : end + len(chosen)], keys[end : end + len(chosen)] = (
                self.state[chosen],
                keys[chosen],
            )
            end += len(chosen)
        self.state[end:size] = 0
        self.evicted += size - end
        return keys[:end]

    @staticmethod
    def _grown(capacity: int) -> int:
        return 4 * capacity if capacity < _SMALL else 29 * capacity // 20

    @staticmethod
    def _allocate(rows: int, width: int) -> Bytes:
        return aligned_zeros(rows * width, np.uint8, dense=True).reshape(rows, width)


def _all_but_least(scores: Array) -> Flags:
    """Of equal scores, the oldest go first."""
    count = max(1, int(EVICTED_SHARE * len(scores)))
    line = np.partition(scores, count - 1)[count - 1]
    kept: Flags = scores >= line
    kept[np.flatnonzero(scores == line)[: count - np.count_nonzero(~kept)]] = False
    return kept


def free_memory() -> int:
    """What the machine has free, or the container if that is less."""
    import psutil

    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no control group, or no limit on it
        free = min(
            free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss
        )
    return free
