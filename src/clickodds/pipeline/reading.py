"""Sources to pieces: decoded and encoded ahead on other threads, and delivered in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from clickodds.compiled import Floats
from clickodds.errors import InputError
from clickodds.features.encoder import BatchTooLargeError, Encoded, Encoder
from clickodds.features.sampling import may_keep
from clickodds.learning.learner import Found
from clickodds.logs import Batch, Chunk, Source, TableBatch
from clickodds.pipeline.journal import RejectedRow
from clickodds.pipeline.threads import Workers

Outcome = TypeVar("Outcome")

_MOST_CELLS = 1 << 21  # in a batch of a table
_FEWEST_LINES = 2048


class Visit(NamedTuple):
    """A source, and how it is to be read."""

    source: Source
    start: int = 0  # lines to pass over
    known: float = 0  # lines that the model has already learned, whose scores would flatter it


@dataclass(frozen=True)
class Place:
    """A run of lines in a source."""

    visit: Visit
    start: int
    end: int
    number: int  # of its first row, among all the rows that the model has read
    end_number: int
    progress: float | None  # the share of all the sources that is read after it
    last: bool = False  # it has no lines, and says that the source is complete

    @property
    def repeated(self) -> bool:
        return self.start < self.visit.known


class Placed(NamedTuple):
    place: Place
    batch: Batch | None  # None for the last of a source

    def between(self, first: int, end: int) -> "Placed":
        assert self.batch is not None
        place, batch = self.place, self.batch.between(first, end)
        before = int(self.batch.lines.searchsorted(first)) if isinstance(self.batch, TableBatch) else first
        number, start = place.number + before, place.start
        place = replace(
            place,
            start=start + first,
            end=start + end,
            number=number,
            end_number=number + numbered_rows(batch),
        )
        return Placed(place, batch)


@dataclass
class Piece:
    """What is learned or scored at once. A model may be saved between any two."""

    place: Place
    encoded: Encoded | None  # None for the last of a source
    open_query: tuple[int, bool] | None = None  # see `Journal`
    found: Found | None = None  # its features' state rows, where they were looked up ahead
    scores: Floats | None = None  # by example and model, where they were worked out ahead

    def rejected_rows(self) -> list[RejectedRow]:
        name, start = self.place.visit.source.name, self.place.start
        rejects = self.encoded.rejects if self.encoded else []
        return [RejectedRow(name, start + bad.line + 1, bad.cause, bad.text) for bad in rejects]


class Reader:
    """One pass over some sources. Its first batches can be looked at before it is given an encoder."""

    def __init__(
        self, visits: Sequence[Visit], workers: Workers, number: int = 0, batch_rows: int | None = None
    ) -> None:
        self.visits, self._workers = visits, workers
        self._most_lines = batch_rows or 2**62
        self._encoder: Encoder | None = None
        self.threads = workers.threads
        self.ahead: Callable[[Piece], Piece] = lambda piece: piece  # what else the threads do to `pieces`
        self._placed = place_batches(workers.map(self._decode, self._chunks()), number)

    def peek(self, enough: Callable[[Batch], bool]) -> list[Placed]:
        """The batches up to the first that is `enough`. They are still delivered."""
        head = []
        for placed in self._placed:
            head.append(placed)
            if placed.batch is not None and enough(placed.batch):
                break
        self._placed = chain(_draining(head.copy()), self._placed)
        return head

    def map(
        self, encoder: Encoder, then: Callable[[Piece], Outcome], *, sample: bool = False
    ) -> Iterator[Outcome]:
        """Each piece, put through `then` on the thread that encoded it."""
        self._encoder = encoder

        def work(placed: Placed) -> Iterable[Outcome]:
            try:
                return [then(encode(encoder, placed, sample))]
            except BatchTooLargeError as error:
                self._most_lines = min(self._most_lines, error.lines)
                return map(then, encoded_in_parts(encoder, placed, sample))

        batches = (part for placed in self._placed for part in in_parts(placed, self._most_lines))
        return chain.from_iterable(self._workers.map(work, batches))

    def pieces(self, encoder: Encoder, *, sample: bool = False) -> Iterator[Piece]:
        return self.map(encoder, self.ahead, sample=sample)

    def _chunks(self) -> Iterator[tuple[Visit, Chunk | None, float | None]]:
        sizes = [visit.source.size for visit in self.visits]
        total, done = sum(filter(None, sizes)) if None not in sizes else 0, 0
        for visit, size in zip(self.visits, sizes, strict=True):
            for chunk in visit.source.chunks():
                known = total and chunk.progress is not None
                yield visit, chunk, (done + (size or 0) * (chunk.progress or 0)) / total if known else None
            done += size or 0
            yield visit, None, done / total if total else None

    def _decode(
        self, work: tuple[Visit, Chunk | None, float | None]
    ) -> tuple[Visit, Batch | None, float | None]:
        visit, chunk, progress = work
        if chunk is None:
            return visit, None, progress
        batch = chunk.decode(self._encoder.plan.reads if self._encoder else None)
        _ = batch.line_count  # counted here, in parallel
        return visit, batch, progress


def place_batches(
    decoded: Iterable[tuple[Visit, Batch | None, float | None]], number: int, line: int = 0
) -> Iterator[Placed]:
    """Number batches from the `line` on which the first starts. None stands for the end of a source."""
    for visit, batch, progress in decoded:
        if batch is None:
            yield Placed(Place(visit, line, line, number, number, progress, last=True), None)
            line = 0
            continue
        start, line = line, line + batch.line_count
        if line <= visit.start:
            continue
        if start < visit.start:
            batch, start = batch.between(visit.start - start, line - start), visit.start
        placed = Placed(Place(visit, start, line, number, number + numbered_rows(batch), progress), batch)
        number = placed.place.end_number
        if start < visit.known < line:
            yield placed.between(0, int(visit.known) - start)
            placed = placed.between(int(visit.known) - start, line - start)
        yield placed


def encode(encoder: Encoder, placed: Placed, sample: bool = False) -> Piece:
    place, batch, spec = *placed, encoder.plan.spec
    if batch is None:
        return Piece(place, None)
    try:
        return Piece(place, encoder.encode(batch, partial(may_keep, spec, place.number) if sample else None))
    except InputError as error:
        raise InputError(f"{place.visit.source.name}: {error}") from None


def encoded_in_parts(encoder: Encoder, placed: Placed, sample: bool = False) -> Iterator[Piece]:
    """One piece, or as many as its crosses need, each made only when it is asked for."""
    try:
        yield encode(encoder, placed, sample)
    except BatchTooLargeError as error:
        for part in in_parts(placed, error.lines):
            yield from encoded_in_parts(encoder, part, sample)


def numbered_rows(batch: Batch) -> int:
    return len(batch.lines) if isinstance(batch, TableBatch) else batch.line_count


def in_parts(placed: Placed, most_lines: int) -> Iterator[Placed]:
    if isinstance(placed.batch, TableBatch):
        most_lines = min(
            most_lines, max(_FEWEST_LINES, _MOST_CELLS // max(1, placed.batch.table.num_columns))
        )
    if (lines := placed.place.end - placed.place.start) <= most_lines:
        yield placed
        return
    step = -(-lines // -(-lines // most_lines))  # equal parts
    for first in range(0, lines, step):
        yield placed.between(first, min(first + step, lines))


def _draining(items: list[Placed]) -> Iterator[Placed]:
    """Lets go of each item as it is taken."""
    items.reverse()
    while items:
        yield items.pop()
