"""Sources to pieces: decoded and encoded ahead on other threads, and delivered in order."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple

import pyarrow as pa

from clickodds.compiled import Floats
from clickodds.errors import InputError
from clickodds.features.encoder import BatchTooLargeError, Encoded, Encoder
from clickodds.features.sampling import may_keep
from clickodds.learning.learner import Found
from clickodds.logs import Batch, TableBatch
from clickodds.pipeline.bundling import Decoded, Job, Whole, jobs_of
from clickodds.pipeline.bundling import Visit as Visit
from clickodds.pipeline.journal import RejectedRow
from clickodds.pipeline.threads import Workers

_MOST_CELLS = 1 << 21  # in a batch of a table
_FEWEST_LINES = 2048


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
    files: Sequence[Whole] = ()  # if its batch holds several small files: all of them, this source first

    @property
    def lines(self) -> int:
        return sum(file.lines for file in self.files) or self.end - self.start

    @property
    def names(self) -> list[str]:
        return [file.visit.source.name for file in self.files] or [self.visit.source.name]

    @property
    def repeated(self) -> bool:
        return self.start < self.visit.known


class Placed(NamedTuple):
    place: Place
    batch: Batch | None  # None for the last of a source

    def between(self, first: int, end: int) -> Placed:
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
            files=(),
        )
        return Placed(place, batch)

    def apart(self) -> Iterator[Placed]:
        """As if each of its files had been decoded alone."""
        if not self.place.files:
            yield self
        first = 0
        for visit, lines, progress in self.place.files:
            place, batch = self.between(first, first := first + lines)
            yield Placed(Place(visit, 0, lines, place.number, number := place.end_number, progress), batch)
            yield Placed(Place(visit, lines, lines, number, number, progress, last=True), None)


@dataclass
class Piece:
    """What is learned or scored at once. A model may be saved between any two."""

    place: Place
    encoded: Encoded | None  # None for the last of a source
    open_query: tuple[int, bool] | None = None  # see `Journal`
    found: Found | None = None  # its features' state rows, where they were looked up ahead
    scores: Floats | None = None  # by example and model, where they were worked out ahead

    def rejected_rows(self) -> list[RejectedRow]:
        if not self.encoded or not self.encoded.rejects:
            return []
        names = self.place.names
        starts = [-self.place.start, *accumulate(file.lines for file in self.place.files[:-1])]
        found = ((bad, bisect_right(starts, bad.line) - 1) for bad in self.encoded.rejects)
        return [RejectedRow(names[at], bad.line - starts[at] + 1, bad.cause, bad.text) for bad, at in found]


class Reader:
    """One pass over some sources. Its first batches can be looked at before it is given an encoder."""

    def __init__(
        self, visits: Sequence[Visit], workers: Workers, number: int = 0, batch_rows: int | None = None
    ) -> None:
        self.visits, self.workers = visits, workers
        self._most_lines = batch_rows or 2**62
        self._encoder: Encoder | None = None
        self.threads = workers.threads
        self.ahead: Callable[[Piece], Piece] = lambda piece: piece  # what else the threads do to `pieces`
        self.eases_in = False  # whether a new model's first piece is a small one
        self.bundled = False  # whether a piece may hold several `files`
        self._placed = place_batches(chain.from_iterable(workers.map(self._decode, jobs_of(visits))), number)

    def peek(self, enough: Callable[[Batch], bool]) -> list[Placed]:
        """The batches up to the first that is `enough`. They are still delivered."""
        head = []
        for placed in self._placed:
            head.append(placed)
            if placed.batch is not None and enough(placed.batch):
                break
        self._placed = chain(_draining(head.copy()), self._placed)
        return head

    def map[Outcome](
        self, encoder: Encoder, then: Callable[[Piece], Outcome], *, sample: bool = False
    ) -> Iterator[Outcome]:
        """Each piece, put through `then` on the thread that encoded it."""
        self._encoder = encoder

        def work(placed: Placed) -> Iterable[Outcome]:
            try:
                return [then(encode(encoder, placed, sample))]
            except BatchTooLargeError as error:
                self._most_lines = min(self._most_lines, error.lines)
            except InputError:
                if not placed.place.files:
                    raise
            return (
                then(piece) for part in placed.apart() for piece in encoded_in_parts(encoder, part, sample)
            )

        allowed = self._placed if self.bundled else chain.from_iterable(map(Placed.apart, self._placed))
        eased = chain.from_iterable(map(_eased_in, allowed)) if self.eases_in else allowed
        batches = (part for placed in eased for part in in_parts(placed, self._most_lines))
        return chain.from_iterable(self.workers.map(work, batches))

    def pieces(self, encoder: Encoder, *, sample: bool = False) -> Iterator[Piece]:
        return self.map(encoder, self.ahead, sample=sample)

    def _decode(self, job: Job) -> Iterator[Decoded]:
        return job.decode(self._encoder.plan.reads if self._encoder else None)


def place_batches(decoded: Iterable[Decoded], number: int, line: int = 0) -> Iterator[Placed]:
    """Number batches from the `line` on which the first starts. None stands for the end of a source."""
    for visit, batch, progress in decoded:
        if isinstance(visit, list):
            assert batch is not None
            first, number = number, number + numbered_rows(batch)
            yield Placed(
                Place(visit[0].visit, 0, visit[0].lines, first, number, progress, files=visit), batch
            )
            continue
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
        cells = placed.batch.cells
        coded = (
            sum(map(pa.types.is_dictionary, cells.schema.types)) if isinstance(cells, pa.RecordBatch) else 0
        )
        # A dictionary's cells need no keys, so they take a third of the memory.
        thirds = 3 * len(cells.column_names) - 2 * coded
        most_lines = min(most_lines, max(_FEWEST_LINES, 3 * _MOST_CELLS // max(thirds, 1)))
    if (lines := placed.place.lines) <= most_lines:
        yield placed
    elif placed.place.files:
        yield from (part for file in placed.apart() for part in in_parts(file, most_lines))
    else:
        step = -(-lines // -(-lines // most_lines))  # equal parts
        yield from (placed.between(first, min(first + step, lines)) for first in range(0, lines, step))


def _eased_in(placed: Placed) -> list[Placed]:
    """To a new model every feature is absent, which is slow and takes memory. So a few rows go first."""
    lines = placed.place.end - placed.place.start
    if placed.place.number or placed.place.files or lines < 8 * _FEWEST_LINES:
        return [placed]
    place, batch = placed.between(0, _FEWEST_LINES)
    progress = place.progress and place.progress * _FEWEST_LINES / lines
    return [Placed(replace(place, progress=progress), batch), placed.between(_FEWEST_LINES, lines)]


def _draining(items: list[Placed]) -> Iterator[Placed]:
    """Lets go of each item as it is taken."""
    items.reverse()
    while items:
        yield items.pop()
