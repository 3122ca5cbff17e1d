"""Standard input, which may trickle for ever, or be a log that is played again after a crash."""

import hashlib
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from clickodds.logs import Batch, Chunk, Source, TableBatch
from clickodds.pipeline.sample import SAMPLE_ROWS

_TICK = 0.2
_TELLING_ROWS = 200  # two streams that start with as many equal rows are one stream
_MOST_CHUNKS = 32


class Opened(NamedTuple):
    whole: Source
    head: Source | None  # the rows so far, if too few have come in time to choose a spec as usual


def opened(pipe: Source, *, sampling: bool, patience: float) -> Opened:
    """Wait for a pipe's first rows. They become its fingerprint, unless `patience` seconds run out."""
    chunks, head, rows = patiently(pipe.chunks()), list[Chunk](), 0
    digest, deadline, slow = hashlib.sha256(b"pipe"), None, False
    for chunk in chunks:
        if chunk:
            head.append(chunk)
            rows += _digest_rows(chunk.decode(), max(_TELLING_ROWS - rows, 0), digest)
            deadline = deadline or time.monotonic() + patience
        if rows >= (SAMPLE_ROWS if sampling else _TELLING_ROWS) or (
            rows >= _TELLING_ROWS and len(head) >= _MOST_CHUNKS
        ):
            break
        if slow := bool(rows and deadline and time.monotonic() > deadline):
            break

    def source(parts: Iterable[Chunk | None]) -> Source:
        cuts = ((None, chunk.work) for chunk in parts if chunk)
        return replace(pipe, cut=lambda: cuts, digest=(lambda: digest.hexdigest()[:32]) if known else None)

    known = rows >= _TELLING_ROWS
    return Opened(source(chain(iter(head), chunks)), source(head) if slow and sampling else None)


def patiently[Item](items: Iterable[Item]) -> Iterator[Item | None]:
    """The items, and None for each moment in which none comes."""
    waiting: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(1)

    def fetch() -> None:
        try:
            for item in items:
                waiting.put((item,))
            waiting.put(None)
        except BaseException as error:
            waiting.put(error)

    threading.Thread(target=fetch, daemon=True).start()
    while True:
        try:
            entry = waiting.get(timeout=_TICK)
        except queue.Empty:
            yield None
            continue
        if entry is None:
            return
        if isinstance(entry, BaseException):
            raise entry
        yield entry[0]


def _digest_rows(batch: Batch, most: int, digest: hashlib._Hash) -> int:
    """Add the first rows to the digest, alike however they are batched, and count all of them."""
    if not isinstance(batch, TableBatch):
        digest.update(batch.padded[: batch.starts[min(most, batch.line_count)]].tobytes())
        return batch.line_count
    for row in batch.table.slice(0, most).to_pylist():
        digest.update(
            repr(sorted((name, str(cell)) for name, cell in row.items() if cell is not None)).encode()
        )
    return len(batch.lines)
