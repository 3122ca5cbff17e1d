"""Choosing each "auto" rate and penalty: a grid of variants learns the first rows in one pass."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clickodds.features.examples import Examples
from clickodds.learning import Learner
from clickodds.pipeline.sample import Sample
from clickodds.spec import Spec, Variant, penalties_lacking

FIXED = {"alpha": 0.1, "beta": 0.3, "l1": 0.0, "l2": 0.0}  # where there is too little to choose from
FEWEST_ROWS, FEWEST_CLICKS = 500, 10
NEAR_TIE = 3e-4  # of log loss. Within it, the sparser model wins

ALPHAS, BETAS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 1.0), (0.02, 0.15, 1.0)
_PER_STEP = (0.0, 1e-8, 3e-8, 1e-7, 3e-7, 1e-6, 3e-6, 1e-5)
_L1 = {
    "ftrl": (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 2.0),
    "ogd-count": (0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0),
    "truncation": (0.0, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1),
}
_L2 = (0.0, 1.0, 10.0)
_KEPT_FEATURES = 8_000_000  # past this, the sample is encoded afresh for each round


class Trial(NamedTuple):
    loss: float
    nonzero: int
    rates: dict[str, float]


def l1_grid(rule: str) -> tuple[float, ...]:
    """The penalty means something else in each rule."""
    return _L1.get(rule, _PER_STEP)


def with_fixed_rates(spec: Spec) -> Spec:
    return _with(spec, {name: FIXED[name] for name in spec.automatic})


def choose_rates(spec: Spec, sample: Sample, note: Callable[[str], None]) -> Spec:
    spec = _with(spec, dict.fromkeys(penalties_lacking(spec.learner.rule), 0.0))
    if not (free := spec.automatic):
        return spec
    start = with_fixed_rates(spec)
    start = replace(
        start,
        variants={},
        slices=(),
        calibration=type(spec.calibration)(),
        trials=replace(spec.trials, bagging=None),
    )
    start = replace(start, memory=replace(spec.memory, admission="all", sharing="exact", limit=None))
    rows = clicks = features = 0
    kept: list[Examples] = []
    for examples in sample.examples(start):
        rows, features = (
            rows + int(np.count_nonzero(examples.rows.weight)),
            features + examples.features.offsets[-1],
        )
        clicks += int(np.count_nonzero(examples.rows.label * examples.rows.weight))
        kept += [examples] * int(features <= _KEPT_FEATURES)
    if rows < FEWEST_ROWS or min(clicks, rows - clicks if not spec.impressions else clicks) < FEWEST_CLICKS:
        note(
            f"{rows:,} rows with {clicks:,} clicks are too few to choose rates from, so fixed ones are used."
        )
        return with_fixed_rates(spec)

    def search(best: dict[str, float], **grid: Sequence[float]) -> list[Trial]:
        grid = {name: values for name, values in grid.items() if name in free}
        candidates = [best | dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        examples = kept if features <= _KEPT_FEATURES else sample.examples(start)
        # A long log is judged on the sample's later rows: its own start will hardly count.
        return _try(start, candidates, examples, 0 if sample.whole else rows // 2)

    alphas = tuple(alpha * (30 if spec.learner.rule == "ogd-global" else 1) for alpha in ALPHAS)
    trials = search({}, alpha=alphas, beta=BETAS)
    for _ in range(4):  # unscaled real values can need rates far outside the usual range
        alpha = min(trials, key=lambda trial: trial.loss).rates.get("alpha")
        if alpha is None or min(trial.rates["alpha"] for trial in trials) < alpha < max(
            trial.rates["alpha"] for trial in trials
        ):
            break
        factors = (
            (2, 4, 8)
            if alpha >= alphas[-1]
            else (1 / 2, 1 / 4, 1 / 8, 1 / 20, 1 / 50, 1 / 100, 1 / 300, 1 / 1000)
        )
        trials += search(
            {}, alpha=[float(f"{max(alpha * factor, 1e-12):.2g}") for factor in factors], beta=BETAS
        )
    # With beta free, l2 adds nothing: both only stiffen a weight that has seen little.
    trials = search(
        min(trials, key=lambda trial: trial.loss).rates,
        l1=l1_grid(spec.learner.rule),
        l2=(0.0,) if "beta" in free else _L2,
    )
    limit = min(trial.loss for trial in trials) * (1 + NEAR_TIE)
    best = min(
        (trial for trial in trials if trial.loss <= limit), key=lambda trial: (trial.nonzero, trial.loss)
    )
    note(f"The first {rows:,} rows chose {', '.join(f'{name} = {best.rates[name]:g}' for name in free)}.")
    return _with(spec, best.rates)


def _with(spec: Spec, rates: dict[str, float]) -> Spec:
    return replace(spec, learner=replace(spec.learner, **rates))


def _try(
    spec: Spec, candidates: list[dict[str, float]], sample: Iterable[Examples], skipped: int
) -> list[Trial]:
    variants = {str(number): Variant(**rates) for number, rates in enumerate(candidates[1:])}  # type: ignore[arg-type]
    learner = Learner(replace(_with(spec, candidates[0]), variants=variants))
    losses = np.zeros(len(candidates))
    for rows, features in sample:
        weight = np.where(learner.steps + np.cumsum(rows.weight > 0) > skipped, rows.weight, 0)
        p = learner.learn(features, rows.label, rows.weight, rows.base)
        losses -= np.einsum("r,rv->v", weight * rows.label, np.log(p)) + np.einsum(
            "r,rv->v", weight * (1 - rows.label), np.log(1 - p)
        )
    sparse = "l1" in candidates[0]
    return [
        Trial(float(f"{loss:.9g}"), learner.nonzero(model) if sparse else 0, rates)
        for model, (loss, rates) in enumerate(zip(losses, candidates, strict=True))
    ]
