"""Files to pieces: decoded and encoded by tasks across the cluster, and delivered in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf
from typing import Any

import ray

from clickodds.cluster import tasks
from clickodds.cluster.nodes import Node, check_readable, on_each, result_of
from clickodds.cluster.parcels import Parcel, Shared, unpack
from clickodds.cluster.spans import Span, spans_of
from clickodds.features.encoder import Encoder
from clickodds.pipeline.reading import Piece, Place, Reader, Visit
from clickodds.pipeline.threads import Workers

_MOST_TASKS = 64  # at once. More only wait for the one learner
_SPAN_BYTES, _MOST_CHUNKS = 2**26, 32  # of what a task reads: enough to hide the cost of a task
_FOLDERS_TRIED = 8

# A vast row group cannot be divided, and its parcels must not pile up. So its task waits for the learner,
# and gives up its claim to a CPU, which an earlier task that has to be run again may need.
_VAST_CHUNKS = 4 * _MOST_CHUNKS
_PATIENT: dict[str, Any] = {"num_cpus": 0, "_generator_backpressure_num_objects": 16}


class ClusterReader(Reader):
    """Only the first batches, from which a spec is resolved, are read here as well."""

    def __init__(
        self,
        nodes: list[Node],
        visits: Sequence[Visit],
        workers: Workers,
        number: int,
        batch_rows: int | None,
    ) -> None:
        super().__init__(visits, workers, number, batch_rows)
        self._number, self._span_chunks = number, 1
        self._window = min(sum(node.cpus for node in nodes) + 2, _MOST_TASKS)
        for visit in visits:
            _ = visit.source.fingerprint  # taken here, to travel with the source
        # Each task checks its own file. This is to tell the user before any work is done.
        by_folder = {visit.source.name.rpartition("/")[0]: visit.source for visit in visits}
        tried = list(islice(by_folder.values(), _FOLDERS_TRIED))
        on_each(nodes, lambda: list(map(check_readable, tried)))

    def map[Outcome](
        self, encoder: Encoder, then: Callable[[Piece], Outcome], *, sample: bool = False
    ) -> Iterator[Outcome]:
        """`then` runs on a worker. Its piece has no place yet, and has no features once it is back here."""
        return self._outcomes(tasks.Encoding(encoder, sample, self._most_lines, then))

    def pieces(self, encoder: Encoder, *, sample: bool = False) -> Iterator[Piece]:
        return self._outcomes(tasks.Encoding(encoder, sample, self._most_lines, None))

    def _outcomes(self, encoding: tasks.Encoding) -> Iterator[Any]:
        """Tasks cannot know what came before them, so lines and rows get their numbers here."""
        number, total, done = self._number, sum(visit.source.size or 0 for visit in self.visits) or 1, 0
        self._placed = iter(())  # lets go of any batches that were peeked at
        parcels = self.workers.map(partial(self._opened, encoding), self._parcels(encoding))
        for visit in self.visits:
            line, size = visit.start, visit.source.size or 0
            while (unpacked := next(parcels)) is not None:
                for piece, outcome in unpacked:
                    own = piece.place
                    end, end_number = line + own.end - own.start, number + own.end_number - own.number
                    progress = (done + size * (own.progress or 0)) / total
                    piece.place = Place(visit, line, end, number, end_number, progress)
                    line, number = end, end_number
                    yield outcome
            done += size
            last = Piece(Place(visit, line, line, number, number, done / total, last=True), None)
            yield encoding.then(last) if encoding.then else last

    def _opened(self, encoding: tasks.Encoding, parcel: Parcel | None) -> list[tuple[Piece, Any]] | None:
        if parcel is None:
            return None
        return [(piece, outcome if encoding.then else self.ahead(piece)) for piece, outcome in unpack(parcel)]

    def _parcels(self, encoding: tasks.Encoding) -> Iterator[Parcel | None]:
        """In order, with None after each source. A task starts only when an earlier one has been used up."""
        shared = ray.put(Shared.of(encoding))

        def start(span: Span) -> Any:
            task = tasks.encode.options(**_PATIENT) if span.count > _VAST_CHUNKS else tasks.encode
            return task.remote(shared, span)

        for span, stream in self._ahead(start, self._positioned(encoding.sample)):
            if span is None:
                yield None
                continue
            size = 1
            for reference in stream:
                yield (parcel := result_of(reference))
                size += parcel.size
            if span.count:  # crosses can make a chunk a thousand times as large, so spans grow with care
                fitting = _SPAN_BYTES * span.count // size
                self._span_chunks = max(1, min(fitting, 2 * self._span_chunks, _MOST_CHUNKS))

    def _positioned(self, sample: bool) -> Iterator[Span | None]:
        """Sampling draws by row number, and resuming cuts at a line. For those, spans are counted first."""

        def count(span: Span) -> Any:
            if sample or span.visit.start or 0 < span.visit.known < inf:
                return tasks.count.remote(replace(span, line=span.visit.start))  # so that every row counts
            return None

        line, number = 0, self._number
        for span, counted in self._ahead(count, self._spans()):
            if span is None or counted is None:
                line = 0
                yield span
                continue
            span, (lines, rows) = replace(span, line=line, number=number), result_of(counted)
            if (line := line + lines) <= span.visit.start:  # learned before
                self._span_chunks = _MOST_CHUNKS
                continue
            yield span
            number += rows if span.line >= span.visit.start else result_of(tasks.count.remote(span))[1]

    def _spans(self) -> Iterator[Span | None]:
        for visit in self.visits:
            yield from spans_of(visit, lambda: self._span_chunks)
            yield None

    def _ahead(
        self, start: Callable[[Span], Any], spans: Iterable[Span | None]
    ) -> Iterator[tuple[Span | None, Any]]:
        """Each span with its task, which was started a window's length before."""
        started: deque[tuple[Span | None, Any]] = deque()
        for span in spans:
            started.append((span, span and start(span)))
            while sum(each is not None for each, _ in started) >= self._window:
                yield started.popleft()
        while started:
            yield started.popleft()
