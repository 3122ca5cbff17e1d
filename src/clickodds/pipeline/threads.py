"""Work that runs ahead on other threads, and still arrives in order."""

import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from types import TracebackType

from clickodds.compiled.arrays import free_spares

_MOST_THREADS = 4  # by default. More only wait for the one learner, and hold batches while they do
_FEWEST_TRAILING_ROWS, _MOST_TRAILING = 2048, 3
_NICENESS = 5


class Workers:
    """A pool of `threads` that stages share. With one, all the work is done by the caller."""

    def __init__(self, threads: int | None = None, by_default: int = _MOST_THREADS) -> None:
        self.threads = threads or min(os.process_cpu_count() or 1, by_default)
        self._pool = ThreadPoolExecutor(self.threads, "clickodds", _give_way)
        self._closed = False

    def __enter__(self) -> Workers:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._closed = True
        self._pool.shutdown(cancel_futures=True)
        free_spares()

    def map[Item, Outcome](
        self, function: Callable[[Item], Outcome], items: Iterable[Item], ahead: int = 0
    ) -> Iterator[Outcome]:
        """Each outcome as soon as it is ready, however slowly items come, with a few, or `ahead`, waiting."""
        if self.threads == 1:
            yield from map(function, items)
            return
        # Two more are under way: one is awaited, and one is being put. Each outcome that waits holds memory.
        depth = max(ahead, 1, self.threads - 3)
        waiting: queue.Queue[Future[Outcome] | BaseException | None] = queue.Queue(depth)
        threading.Thread(target=self._feed, args=(function, items, waiting), daemon=True).start()
        while (entry := waiting.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry.result()

    def _feed[Item, Outcome](
        self,
        function: Callable[[Item], Outcome],
        items: Iterable[Item],
        waiting: queue.Queue[Future[Outcome] | BaseException | None],
    ) -> None:
        def put(entry: Future[Outcome] | BaseException | None) -> None:
            while not self._closed:
                with suppress(queue.Full):
                    return waiting.put(entry, timeout=0.1)
            with suppress(queue.Full):  # wakes a later stage that is still waiting
                return waiting.put_nowait(None)

        try:
            for item in items:
                put(self._pool.submit(function, item))
            put(None)
        except BaseException as error:
            put(error)


class Trailing:
    """Work that is done in order, on a thread behind the caller's once that is `enabled`."""

    def __init__(self) -> None:
        self.enabled = False
        self._pool: ThreadPoolExecutor | None = None
        self._pending: deque[Future[None]] = deque()

    def do(self, work: Callable[[], None], rows: int) -> None:
        if not self.enabled or rows < _FEWEST_TRAILING_ROWS:
            self.finish()
            return work()
        self._wait(_MOST_TRAILING - 1)
        self._pool = self._pool or ThreadPoolExecutor(1, "clickodds", _give_way)
        return self._pending.append(self._pool.submit(work))

    def finish(self) -> None:
        self._wait(0)
        self._pool = None  # which ends its thread

    def _wait(self, left: int) -> None:
        while len(self._pending) > left:
            self._pending[0].result()  # it stays listed until it is done, in case of Ctrl-C
            self._pending.popleft()


def _give_way() -> None:
    """Where cores are few, the learner goes first: it is the one stage that cannot catch up later."""
    if sys.platform == "linux":  # elsewhere this would slow the whole process
        os.nice(_NICENESS)
