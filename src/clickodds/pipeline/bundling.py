"""Cutting sources into the jobs that threads decode: a chunk each, or a bundle of small files."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from clickodds.errors import InputError
from clickodds.logs import Batch, Chunk, Source
from clickodds.logs.bundles import Bundle, is_small
from clickodds.logs.sources import Wanted


class Visit(NamedTuple):
    """A source, and how it is to be read."""

    source: Source
    start: int = 0  # lines to pass over
    known: float = 0  # lines that the model has already learned, whose scores would flatter it


class Whole(NamedTuple):
    """A file that shares its batch with others."""

    visit: Visit
    lines: int
    progress: float | None


# With the share of all the sources that is read after it. No chunk, and no batch, is the end of a source.
type Step = tuple[Visit, Chunk | None, float | None]
type Decoded = tuple[Visit | list[Whole], Batch | None, float | None]


class Job(NamedTuple):
    steps: list[Step]
    bundle: Bundle | None = None  # of those steps' chunks

    def decode(self, wanted: Wanted) -> Iterator[Decoded]:
        """If a bundle fails, its files are decoded as they are asked for, so a fault comes in its place."""
        if self.bundle is None:
            return iter([_decode(step, wanted) for step in self.steps])
        try:
            decoded = self.bundle.decode(wanted)
        except InputError:
            decoded = None
        if decoded is None:
            return (_decode(step, wanted) for step in self.steps)
        ends = [(visit, progress) for visit, chunk, progress in self.steps if chunk is None]
        batch, counts = decoded
        files = [Whole(visit, lines, progress) for (visit, progress), lines in zip(ends, counts, strict=True)]
        return iter([(files, batch, files[-1].progress)])


def jobs_of(visits: Sequence[Visit]) -> Iterator[Job]:
    """Nothing is held back while a pipe is awaited, or lost when a later file cannot be cut."""
    held, bundle = list[Step](), Bundle()

    def release() -> Iterator[Job]:
        nonlocal held, bundle
        if held:
            job, held, bundle = Job(held, bundle if len(bundle.files) > 1 else None), [], Bundle()
            yield job

    for visit, steps in _steps(visits):
        if is_small(visit.source) and not visit.start and not visit.known:
            head: list[Step] = []
            try:
                head.extend(islice(steps, 2))
            except InputError:
                yield from release()
                yield Job(head)
                raise
            if (chunk := head[0][1]) and head[1][1] is None:
                if not (taken := bundle.takes(chunk)):
                    yield from release()
                if taken or bundle.takes(chunk):
                    held += head
                    continue
            steps = chain(head, steps)
        yield from release()
        yield from (Job([step]) for step in steps)
    yield from release()


def _steps(visits: Sequence[Visit]) -> Iterator[tuple[Visit, Iterator[Step]]]:
    def steps(visit: Visit, done: int, size: int) -> Iterator[Step]:
        for chunk in visit.source.chunks():
            known = total and chunk.progress is not None
            yield visit, chunk, (done + size * (chunk.progress or 0)) / total if known else None
        yield visit, None, (done + size) / total if total else None

    sizes = [visit.source.rough_size for visit in visits]
    total, done = sum(filter(None, sizes)) if None not in sizes else 0, 0
    for visit, size in zip(visits, sizes, strict=True):
        yield visit, steps(visit, done, size or 0)
        done += size or 0


def _decode(step: Step, wanted: Wanted) -> Decoded:
    visit, chunk, progress = step
    if chunk is None:
        return visit, None, progress
    batch = chunk.decode(wanted)
    _ = batch.line_count  # counted here, in parallel
    return visit, batch, progress
