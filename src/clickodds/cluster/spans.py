"""Dividing files among tasks: by runs of byte ranges or row groups, or whole where they are compressed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from clickodds.cluster.nodes import check_readable
from clickodds.cluster.parcels import Parcel, pack, unpack
from clickodds.logs import Batch, Chunk
from clickodds.logs.sources import Naming, Sequel, Wanted, read_suffixes
from clickodds.pipeline.reading import Visit

# A compressed file can only be inflated from its start. One task that did all the work on a large one would
# hold up the learner, so the driver inflates it and hands out the text.
WHOLE_FILE_BYTES = 2**26

_checked: set[tuple[str, str | None]] = set()  # the files that this worker has compared with the driver's


@dataclass(frozen=True)
class Span:
    """What one task reads."""

    visit: Visit
    chunks: Parcel | None  # None for all of the file. Packed, since unpickling one may open the file
    count: int = 0  # of those chunks
    line: int = 0  # on which it starts, where that matters
    number: int = 0  # of its first row, likewise

    def decoded(self, wanted: Wanted) -> Iterator[tuple[Visit, Batch, float | None]]:
        """On a worker: its batches, each with the share of the file that is read after it."""
        source = self.visit.source
        if (source.name, source.fingerprint) not in _checked:
            check_readable(source)
            _checked.add((source.name, source.fingerprint))
        with Naming(source.name):
            chunks = unpack(self.chunks) if self.chunks else source.chunks()
        return ((self.visit, chunk.decode(wanted), chunk.progress) for chunk in chunks)


def spans_of(visit: Visit, size: Callable[[], int]) -> Iterator[Span]:
    """`size` says how many chunks a span should now have."""
    source = visit.source
    if read_suffixes(source.name)[1] and (source.size or 0) <= WHOLE_FILE_BYTES:
        yield Span(visit, None)
    else:
        yield from (Span(visit, pack(run), len(run)) for run in _runs(source.chunks(), size))


def _runs(chunks: Iterable[Chunk], size: Callable[[], int]) -> Iterator[list[Chunk]]:
    run: list[Chunk] = []
    for chunk in chunks:
        if len(run) >= size() and not isinstance(chunk.work, Sequel):
            yield run
            run = []
        run.append(chunk)
    if run:
        yield run
