"""Whether a signal earns its place: a model with it and one without learn a log in one pass."""

import os
from collections.abc import Callable, Iterable
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from clickodds.errors import InputError, suggest
from clickodds.evaluation import Change, Evaluator
from clickodds.features.encoder import Encoder
from clickodds.learning import Learner
from clickodds.learning.index import BYTES_PER_KEY
from clickodds.model import Reading, Watcher
from clickodds.pipeline.audit import Audit
from clickodds.pipeline.leaks import find_leaks
from clickodds.pipeline.rates import choose_rates, with_fixed_rates
from clickodds.pipeline.reading import Reader, Visit
from clickodds.pipeline.resolve import resolve
from clickodds.pipeline.sample import SAMPLE_ROWS, Sample
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Trainer
from clickodds.signals import verdicts
from clickodds.signals.catalogue import Catalogue, Signal, read_catalogue
from clickodds.signals.editing import allow as allow_list
from clickodds.signals.profile import SignalProfile
from clickodds.signals.verdicts import WITH, WITHOUT, Trial
from clickodds.spec import (
    Kind,
    Layout,
    Spec,
    SpecSource,
    Variant,
    find_column,
    literal_glob,
    parse_size,
    read_spec,
)


class Vetting(msgspec.Struct, frozen=True):
    signal: str
    passed: bool
    allowed: bool  # this test has allow-listed it
    trials: list[Trial]
    rows: int
    coverage: float
    coverage_by_period: list[float]
    cardinality: int
    change: Change | None  # of log loss, in percent: a gain is below 0
    memory_bytes: int
    replaces: list[str]  # columns that the model with the signal gives up


def vet(
    signal: str,
    data: Any,
    *,
    spec: SpecSource = None,
    label: str | None = None,
    settings: Iterable[str] = (),
    catalogue: str | os.PathLike[str] | None = None,
    allow: bool = False,
    max_memory: str | int = "1GB",
    watcher: Watcher | None = None,
    **reading: Any,
) -> Vetting:
    """Test a signal of the catalogue, at its newest version unless one is named. With no catalogue, a column.

    It is added to the model of `spec`, in place of its own other versions. With `allow`, a candidate that
    passes is allow-listed. The other keywords are those of `Reading`.
    """
    how, watcher, base = Reading(**reading), watcher or Watcher(), read_spec(spec, settings, label=label)
    book = read_catalogue(path) if (path := catalogue or base.catalogue) else None
    entry = book.find(signal)[-1] if book else None
    if allow and (entry is None or entry.status == "deprecated"):
        raise InputError(f"Only a candidate in a catalogue can be allow-listed, which {signal!r} is not.")
    if (limit := parse_size(max_memory)) is None:
        raise InputError(f'The most memory must be a size such as "1GB", not {max_memory!r}.')
    with Workers(how.threads) as workers:
        reader = Reader([Visit(source) for source in how.sources(data, base)], workers, 0, how.batch_rows)
        sample = Sample(reader, SAMPLE_ROWS, base.label, base.features)
        kinds = _kinds(signal, entry, sample)
        trial, replaced = _trial_spec(base, kinds, book, entry, reader, watcher.noted)
        trial = read_spec(choose_rates(trial, sample, watcher.noted))
        leaks = find_leaks(trial, sample, list(kinds))
        del sample
        trainer, evaluator = Trainer(trial), Evaluator([WITHOUT, WITH])
        profile = SignalProfile(Layout(trial).names, list(kinds))
        pieces = reader.pieces(Encoder(trial, labelled=True))
        for piece in Audit(trial, watcher.rejected, learning=True).watch(pieces, hold=False):
            p = trainer.learn(piece)
            if piece.encoded:
                evaluator.update(piece.encoded.examples.rows, p[:, 1:])
                profile.add(piece.encoded.examples.features)
            watcher.scored(piece, p, trainer.tally)

    summary = evaluator.summary()
    size = profile.distinct * (Learner(replace(trial, variants={})).table.state.shape[1] + BYTES_PER_KEY)
    trials = [
        *verdicts.judge_values(profile, kinds.values()),
        verdicts.judge_stability(profile, summary, kinds.values()),
        verdicts.judge_gain(summary, replaced),
        verdicts.judge_memory(size, limit),
        verdicts.judge_leaks(leaks, summary),
    ]
    passed = all(each.passed for each in trials)
    if allowed := allow and passed:
        assert book and entry
        allow_list(book.path, entry)
    return Vetting(
        entry.label if entry else signal,
        passed,
        allowed,
        trials,
        profile.rows,
        profile.covered / profile.rows,
        profile.coverages().tolist(),
        profile.distinct,
        summary.overall.models[WITH].changes.get("logloss"),
        size,
        replaced,
    )


def _kinds(signal: str, entry: Signal | None, sample: Sample) -> dict[str, Kind]:
    offered, kinds = sample.header if sample.tables else sample.namespaces(), dict[str, Kind]()
    for wanted in entry.columns if entry else [signal]:
        if not (column := find_column(wanted, offered)):
            raise InputError(f"The first rows have no column {wanted!r}.{suggest(wanted, offered)}")
        guess = "list" if not sample.tables else entry.kind if entry else sample.profile(column).guess()
        kinds[column] = next((kind for kind in get_args(Kind.__value__) if kind == guess), "category")
    return kinds


def _trial_spec(
    base: Spec,
    kinds: dict[str, Kind],
    book: Catalogue | None,
    entry: Signal | None,
    reader: Reader,
    note: Callable[[str], None],
) -> tuple[Spec, list[str]]:
    """A spec with a variant for each side, and the columns that the signal replaces."""
    given = {name: kind for name, kind in base.features.items() if not find_column(name, list(kinds))}
    start = replace(
        with_fixed_rates(base),
        features=given | kinds,
        infer=base.infers,
        ignore=tuple(
            each for each in base.ignore if not any(Spec(ignore=(each,)).ignores(name) for name in kinds)
        ),
        slices=(),
        subsample=1.0,
        variants={},
        trials=Spec().trials,
        calibration=replace(base.calibration, method="none", by=None),
        memory=replace(base.memory, sharing="exact"),
    )
    spec = resolve(start, reader, note)
    others = {
        name: book.of_column(name) if book else None for name in Layout(spec).kinds if name not in kinds
    }
    # Another candidate in the log must not hide this one's gain.
    untried = [name for name, each in others.items() if book and name not in given and not _in_use(each)]
    replaced = [
        name
        for name, each in others.items()
        if each and entry and name not in untried and _succeeds(book, entry, each)
    ]
    spec = replace(spec, ignore=(*spec.ignore, *map(literal_glob, untried)), learner=base.learner)
    successors = dict(zip(replaced, kinds, strict=False))
    crosses = [
        tuple(literal_glob(successors.get(name, name)) for name in cross)
        for cross in Layout(spec).crosses
        if not successors.keys().isdisjoint(cross)
    ]
    variants = {
        WITHOUT: Variant(drop=tuple(map(literal_glob, kinds))),
        WITH: Variant(drop=tuple(map(literal_glob, replaced)), crosses=tuple(crosses)),
    }
    return replace(spec, variants=variants), replaced


def _in_use(signal: Signal | None) -> bool:
    return signal is not None and signal.status != "candidate"


def _succeeds(book: Catalogue | None, new: Signal, old: Signal) -> bool:
    return old.name == new.name or (book is not None and book.replacement(old) is new)
