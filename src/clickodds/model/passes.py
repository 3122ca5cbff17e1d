"""One pass over a log: to learn it, to evaluate on it or to score it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import inf
from typing import Any

from clickodds.compiled import Floats
from clickodds.errors import InputError
from clickodds.features.encoder import Encoded, Encoder
from clickodds.interrupts import uninterrupted
from clickodds.logs import ReadOptions, Source, find_sources
from clickodds.logs.sources import is_brief
from clickodds.logs.streams import is_at_hand, is_pipe
from clickodds.pipeline.absences import Absences
from clickodds.pipeline.audit import Audit
from clickodds.pipeline.journal import Journal, RejectedRow
from clickodds.pipeline.late_namespaces import learning_encoder, take_in_namespaces
from clickodds.pipeline.queries import sampled
from clickodds.pipeline.reading import Piece, Reader, Visit
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Tally, Trainer
from clickodds.spec import Spec

_MOST_NAMED = 5  # of the files that are passed over


@dataclass(frozen=True)
class Reading:
    """How to read a log. None of the last three changes any result."""

    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    threads: int | None = None
    batch_rows: int | None = None
    ray: str | None = None  # the address of a Ray cluster to work on, or "local"

    def __post_init__(self) -> None:
        for name in ("threads", "batch_rows"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} must be at least 1, not {count}.")

    def sources(self, data: Any, spec: Spec) -> list[Source]:
        if isinstance(data, list) and data and isinstance(data[0], Source):
            return data
        return find_sources(data, self.options(spec.columns, spec.label))

    def options(self, columns: tuple[str, ...], label: str | None) -> ReadOptions:
        return ReadOptions(self.format, self.delimiter, self.encoding, self.header, columns, label)

    def reader(self, visits: Sequence[Visit], workers: Workers, number: int = 0) -> Reader:
        if self.ray is None:
            alone = self.threads is None and is_brief(visit.source for visit in visits)
            return Reader(visits, Workers(1) if alone else workers, number, self.batch_rows)
        from clickodds.cluster import connect

        return connect(self.ray).reader(visits, workers, number, self.batch_rows)

    def learners(self, trainer: Trainer, watcher: Watcher) -> AbstractContextManager[None]:
        """Inside this, a cluster's nodes hold the trainer's variants."""
        if self.ray is None:
            return nullcontext()
        from clickodds.cluster import connect

        return connect(self.ray).dividing(trainer, watcher.noted)


class Watcher:
    """Is told how a pass goes. Override what you need."""

    def noted(self, sentence: str) -> None:
        """Something that the user should know."""

    def resolved(self, spec: Spec) -> None:
        """The spec has been completed from the first rows."""

    def rejected(self, rows: list[RejectedRow]) -> None:
        """These rows will not be used. It may be said before the rows ahead of them are done."""

    def scored(self, piece: Piece, p: Floats, tally: Tally) -> None:
        """A piece is done, with a column of `p` for each model. This is a moment at which a model may be saved."""

    def lessons(self, trainer: Trainer, reader: Reader, keep: Sequence[str], resume: bool) -> Iterator[Piece]:
        """The pieces to learn. A log that would give a wrong model is refused."""
        spec, journal, reader.bundled = trainer.spec, trainer.tally.journal, True
        sources = [visit.source for visit in reader.visits]
        pieces = Audit(spec, self.rejected, learning=True).watch(
            reader.pieces(learning_encoder(spec, keep), sample=spec.subsample < 1),
            hold=all(map(is_at_hand, sources)),
            may_be_empty=resume and any(map(journal.progress, sources)),
        )
        return sampled(spec, pieces, journal.open_query) if spec.subsample < 1 else pieces


def plan_visits(
    sources: Sequence[Source], journal: Journal, resume: bool, note: Callable[[str], None]
) -> list[Visit]:
    """With `resume`, what was learned before is passed over. Otherwise it is learned again, but not measured."""
    visits, passed, listed = [], [], set[str]()
    for source in sources:
        before = journal.progress(source)
        twice = source.fingerprint in listed
        listed.add(source.fingerprint or "")
        if resume and (twice or (before and before.complete and not is_pipe(source))):
            alias = f", as {before.name}" if before and before.name != source.name else ""
            passed.append(f"{source.name} has been learned already{alias}, so it is passed over.")
        elif resume:
            visits.append(Visit(source, start=before.lines if before else 0))
        else:
            visits.append(Visit(source, known=inf if twice else before.lines if before else 0))
    for sentence in passed[:_MOST_NAMED]:
        note(sentence)
    if len(passed) > _MOST_NAMED:
        note(f"So are {len(passed) - _MOST_NAMED:,} more.")
    return visits


def learn(trainer: Trainer, reader: Reader, watcher: Watcher, keep: Sequence[str], resume: bool) -> None:
    trainer.share_work_with(reader)
    for piece in watcher.lessons(trainer, reader, keep, resume):
        # The limit is asked first: on Ray, reading the table would gather it.
        below_limit = trainer.spec.memory.limit and not trainer.learner.table.evicted
        with uninterrupted():
            take_in_namespaces(trainer, piece, watcher.noted)
            p = trainer.learn(piece)
            for file in piece.place.files:
                trainer.tally.journal.advance(file.visit.source, file.lines, complete=True)
            watcher.scored(piece, p, trainer.tally)
        if below_limit and trainer.learner.table.evicted:
            watcher.noted(
                "The model has reached memory.limit. From here on it evicts the features that matter least."
            )


def score[Outcome](
    spec: Spec,
    required: Sequence[str],
    data: Any,
    reading: Reading,
    watcher: Watcher,
    keep: Sequence[str],
    work: Callable[[Encoded], Outcome],
) -> Iterator[Outcome]:
    """What `work` makes of each batch of unlabelled rows, on worker threads and in order."""
    journal, scored, absences = Journal(), 0, Absences(required, list(spec.kinds), watcher.noted)
    with Workers(reading.threads) as workers:
        reader = reading.reader([Visit(source) for source in reading.sources(data, spec)], workers)
        encoder, reader.bundled = Encoder(spec, labelled=False, keep=keep), True
        for piece, outcome in reader.map(
            encoder, lambda piece: (piece, piece.encoded and [work(piece.encoded)])
        ):
            absences.watch(piece)
            if piece.encoded and outcome:
                journal.reject(rejected := piece.rejected_rows())
                watcher.rejected(rejected)
                journal.unused += [
                    name
                    for name in piece.encoded.unused
                    if name not in journal.unused and len(journal.unused) < 20
                ]
                scored += len(piece.encoded.examples.rows)
                yield outcome[0]
    if journal.unused:
        watcher.noted(f"The model does not use {', '.join(map(repr, journal.unused))}.")
    if journal.rejected:
        problem = f"{journal.rejected:,} rows could not be scored. {journal.commonest_cause()}"
        if not scored:
            raise InputError(problem)
        watcher.noted(problem)
