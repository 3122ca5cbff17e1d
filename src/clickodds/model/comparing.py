"""Frozen models, and scores from other systems, measured side by side on the same labelled rows.

>>> result = compare({"live": old, "new": new}, "today.csv", scores=["vw_p"])
>>> result.slices()
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from clickodds.errors import InputError, SpecError, listing, suggest
from clickodds.evaluation.calibration_report import CalibrationReport
from clickodds.learning import Learner
from clickodds.model.panel import Judged, Panel
from clickodds.model.passes import Reading, Watcher
from clickodds.model.result import Result
from clickodds.pipeline.absences import Absences
from clickodds.pipeline.audit import Audit
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.landmarks import Landmarks
from clickodds.pipeline.rates import with_fixed_rates
from clickodds.pipeline.reading import Visit
from clickodds.pipeline.resolve import resolve
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Tally
from clickodds.scoring import FrozenWeights, Scorer
from clickodds.spec import Spec, literal_glob, read_spec

_OUTCOME = ("label", "weight", "impressions", "negatives_kept")  # the models must agree on these
_FIRST_FOUND = ("time", "query", "columns")


class Frozen(Protocol):
    """What is needed of a `Model`."""

    @property
    def spec(self) -> Spec: ...

    @property
    def journal(self) -> Journal: ...

    @property
    def calibration(self) -> CalibrationReport | None: ...

    def required_columns(self) -> list[str]: ...

    def scorer(self, variant: str | None = None, raw: bool = False) -> Scorer: ...

    @property
    def weights(self) -> Learner | FrozenWeights: ...


class LearnedRowsError(InputError):
    """A model was to be judged on rows that it has learned."""


def compare(
    models: Mapping[str, Frozen],
    data: Any,
    *,
    scores: Sequence[str] = (),
    label: str | None = None,
    slices: Sequence[str | Sequence[str]] | None = None,
    settings: Iterable[str] = (),
    control: str | None = None,
    variants: Mapping[str, str | None] | None = None,
    raw: bool = False,
    fresh: bool = False,
    watcher: Watcher | None = None,
    **reading: Any,
) -> Result:
    """Score each row with every model and variant in one read, and set each against the `control` (the first).

    `scores` names columns that hold another system's probabilities. The label, weight, time and query come
    from the models' specs, unless `label` or KEY=VALUE `settings` say otherwise. The slices are those of all
    the models or, if they have none, a few chosen from the rows. Rows that a model has learned get a note,
    or with `fresh` an error. Given `variants`, each model enters only the one that is named for it there, or
    else its main one. The other keywords are those of `Reading`.
    """
    how, watcher = Reading(**reading), watcher or Watcher()
    entrants = [_enter(name, model, len(models) == 1, variants, raw) for name, model in models.items()]
    names = _names(entrants, scores, control)
    specs = [model.spec for model in models.values()]
    judge = _judge(specs, scores, list(settings), label=label, slices=slices)
    sources, journal = how.sources(data, judge), Journal()

    def learned(name: str, what: str) -> None:
        if fresh:
            raise LearnedRowsError(
                f"The model {name!r} has learned {what}, which would flatter it. Use later rows."
            )
        journal.note(sentence := f"The model {name!r} has learned {what}, so these metrics flatter it.")
        watcher.noted(sentence)

    known = {name: [s.name for s in sources if model.journal.progress(s)] for name, model in models.items()}
    for name in filter(known.get, known):
        learned(name, known[name][0])
    with Workers(how.threads) as workers:
        reader = how.reader([Visit(source) for source in sources], workers)
        judge = _sliced_only(resolve(judge, reader, lambda sentence: None))
        shown = replace(specs[0], slices=judge.slices) if specs else judge
        tally = Tally(shown, names, journal)
        pieces = reader.pieces(Panel(judge, entrants, scores))
        required = dict.fromkeys(name for model in models.values() for name in model.required_columns())
        absences = Absences(required, tally.columns, watcher.noted)
        for piece in Audit(judge, watcher.rejected, learning=False).watch(pieces, hold=False):
            absences.watch(piece)
            p = piece.encoded.p if isinstance(piece.encoded, Judged) else np.empty((0, len(names)))
            tally.add(piece, p)
            watcher.scored(piece, p, tally)
    for name, model in models.items():
        if not known[name] and journal.landmarks.overlaps(model.journal.landmarks):
            learned(name, "some or all of these rows from another file or table")
        fit = None if raw else model.calibration
        if fit and fit.applied and journal.landmarks.overlaps(Landmarks(fit.landmarks)):
            learned(name, "its calibration from these rows")
    if control:
        tally.evaluator = tally.evaluator.select([control, *(name for name in names if name != control)])
    weights = [model.weights for model in models.values()]
    nonzero = {
        name: own.nonzero(scorer.number)
        for own, scorers in zip(weights, entrants, strict=True)
        for name, scorer in scorers.items()
    }
    result = Result(shown, tally, weights, nonzero, progressive=False)
    result.name = listing((source.name for source in sources), 1)
    return result


def _enter(
    name: str, model: Frozen, alone: bool, variants: Mapping[str, str | None] | None, raw: bool
) -> dict[str, Scorer]:
    if variants is not None:
        return {name: model.scorer(variants.get(name), raw)}
    return {
        each if alone else name if each == model.spec.main else f"{name}: {each}": model.scorer(each, raw)
        for each in model.spec.models
    }


def _names(entrants: Sequence[Iterable[str]], scores: Sequence[str], control: str | None) -> list[str]:
    names = [*(name for entrant in entrants for name in entrant), *scores]
    if not names:
        raise InputError("There is nothing to evaluate: give a model, or a column of scores with --score.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the models and scores are called {twice[0]!r}.")
    if control and control not in names:
        raise InputError(f"There is no model {control!r} to be the control.{suggest(control, names)}")
    return names


def _judge(specs: Sequence[Spec], scores: Sequence[str], settings: list[str], **keys: Any) -> Spec:
    """How to read what happened. It has every model's columns, from which slices may yet be chosen."""
    tree: dict[str, Any] = {"features": {}, "time_formats": {}, "assume": {}}
    for spec in reversed(specs):
        kinds = spec.kinds
        tree |= {key: getattr(spec, key) for key in _OUTCOME}
        tree |= {key: value for key in _FIRST_FOUND if (value := getattr(spec, key))}
        tree["features"] |= kinds
        tree["time_formats"] |= {
            name: form for name in (*kinds, spec.time) if name and (form := spec.format_of(name))
        }
        tree["assume"] |= spec.assume
        tree["error_budget"] = spec.error_budget
    tree["time_format"] = tree["time_formats"].get(tree.get("time"))
    tree["slices"] = list(dict.fromkeys(each for spec in specs for each in spec.slicings)) or None
    tree |= {"infer": False} if specs else {"ignore": [literal_glob(name) for name in scores]}
    given = {key for key, value in keys.items() if value} | {s.partition("=")[0].strip() for s in settings}
    for key in _OUTCOME:
        if key not in given and len(values := list(dict.fromkeys(getattr(spec, key) for spec in specs))) > 1:
            raise SpecError(
                f"The models differ in {key}: {values[0]!r} and {values[1]!r}. "
                f"Say which is true of these rows, with --set {key}=VALUE."
            )
    return with_fixed_rates(read_spec(tree, settings, **keys))


def _sliced_only(judge: Spec) -> Spec:
    """Without the columns that only the models need. A slice's kind says how its values are grouped."""
    kinds = {
        name: judge.features[name] for names in judge.slicings for name in names if name in judge.features
    }
    assume = {name: value for name, value in judge.assume.items() if name in kinds}
    return replace(judge, features=kinds, assume=assume, infer=False)
