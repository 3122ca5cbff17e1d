"""One pass over a log: to learn it, to evaluate on it or to score it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

import numpy as np

from clickodds.compiled import Floats
from clickodds.errors import InputError
from clickodds.features.encoder import Encoded, Encoder
from clickodds.logs import ReadOptions, Source, find_sources
from clickodds.pipeline.audit import Audit
from clickodds.pipeline.journal import Journal, RejectedRow
from clickodds.pipeline.queries import sampled
from clickodds.pipeline.reading import Piece, Reader, Visit
from clickodds.pipeline.threads import Workers, uninterrupted
from clickodds.pipeline.trainer import Tally, Trainer
from clickodds.scoring import Scorer
from clickodds.spec import Spec

Outcome = TypeVar("Outcome")

_MOST_NAMED = 5  # of the files that are passed over


@dataclass(frozen=True)
class Reading:
    """How to read a log. None of the last two changes any result."""

    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    threads: int | None = None
    batch_rows: int | None = None

    def sources(self, data: Any, spec: Spec) -> list[Source]:
        if isinstance(data, list) and data and isinstance(data[0], Source):
            return data
        options = ReadOptions(
            self.format, self.delimiter, self.encoding, self.header, spec.columns, spec.label
        )
        return find_sources(data, options)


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


def plan_visits(
    sources: Sequence[Source], journal: Journal, resume: bool, note: Callable[[str], None]
) -> list[Visit]:
    """With `resume`, what was learned before is passed over. Otherwise it is learned again, but not measured."""
    visits, passed, listed = [], [], set[str]()
    for source in sources:
        before = journal.progress(source)
        twice = source.fingerprint in listed
        listed.add(source.fingerprint or "")
        if resume and (twice or (before and before.complete)):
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
    spec, journal, table = trainer.spec, trainer.tally.journal, trainer.learner.table
    pieces = reader.pieces(Encoder(spec, labelled=True, keep=keep), sample=spec.subsample < 1)
    finite = all(visit.source.size is not None or visit.source.fingerprint for visit in reader.visits)
    pieces = Audit(spec, watcher.rejected, learning=True).watch(
        pieces,
        hold=finite,
        may_be_empty=resume and any(journal.progress(visit.source) for visit in reader.visits),
    )
    if spec.subsample < 1:
        pieces = sampled(spec, pieces, journal.open_query)
    for piece in pieces:
        evicted = table.evicted
        with uninterrupted():
            watcher.scored(piece, trainer.learn(piece), trainer.tally)
        if table.evicted and not evicted:
            watcher.noted(
                "The model has reached memory.limit. From here on it evicts the features that matter least."
            )


def evaluate(spec: Spec, scorers: dict[str, Scorer], data: Any, reading: Reading, watcher: Watcher) -> Tally:
    def score(piece: Piece) -> Piece:
        if piece.encoded:
            piece.scores = np.column_stack(
                [each.score_examples(piece.encoded.examples).p for each in scorers.values()]
            )
        return piece

    tally = Tally(spec, list(scorers))
    with Workers(reading.threads) as workers:
        reader = Reader(
            [Visit(source) for source in reading.sources(data, spec)], workers, 0, reading.batch_rows
        )
        pieces = reader.map(Encoder(spec, labelled=True), score)
        for piece in Audit(spec, watcher.rejected, learning=False).watch(pieces, hold=False):
            tally.add(piece, p := np.empty((0, len(scorers))) if piece.scores is None else piece.scores)
            watcher.scored(piece, p, tally)
    return tally


def score(
    spec: Spec,
    data: Any,
    reading: Reading,
    watcher: Watcher,
    keep: Sequence[str],
    work: Callable[[Encoded], Outcome],
) -> Iterator[Outcome]:
    """What `work` makes of each batch of unlabelled rows, on worker threads and in order."""
    journal, scored = Journal(), 0
    with Workers(reading.threads) as workers:
        reader = Reader(
            [Visit(source) for source in reading.sources(data, spec)], workers, 0, reading.batch_rows
        )
        encoder = Encoder(spec, labelled=False, keep=keep)
        for piece, outcome in reader.map(
            encoder, lambda piece: (piece, piece.encoded and [work(piece.encoded)])
        ):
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
