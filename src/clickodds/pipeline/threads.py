"""Work that runs ahead on other threads, and still arrives in order."""

import os
import queue
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8  # by default. More only wait for the one learner, and hold batches while they do
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Workers:
    """A pool of `threads` that stages share. With one, all the work is done by the caller."""

    def __init__(self, threads: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = threads or min(cores, _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self.threads, "clickodds")
        self._closed = False

    def __enter__(self) -> "Workers":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._closed = True
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Each outcome as soon as it is ready, however slowly items come, with only a few waiting."""
        if self.threads == 1:
            yield from map(function, items)
            return
        waiting: queue.Queue[Future[Outcome] | BaseException | None] = queue.Queue(self.threads + 1)
        threading.Thread(target=self._feed, args=(function, items, waiting), daemon=True).start()
        while (entry := waiting.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry.result()

    def _feed(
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


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends, so that they never find a model half updated."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    for number in handlers:
        signal.signal(number, lambda received, frame: caught.append(received))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
