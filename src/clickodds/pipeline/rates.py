"""Choosing each "auto" rate and penalty: a grid of variants learns the first rows in one pass."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from clickodds.features.examples import Examples
from clickodds.learning import Learner
from clickodds.spec import Spec, Variant, penalties_lacking

FIXED = {"alpha": 0.1, "beta": 0.3, "l1": 0.0, "l2": 0.0}  # where there is too little to choose from
FEWEST_ROWS, FEWEST_CLICKS = 500, 10
NEAR_TIE = 3e-4  # of log loss. Within it, the sparser model wins

ALPHAS, BETAS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 1.0), (0.02, 0.15, 1.0)
_FASTER, _SLOWER = (2, 4, 8), (1 / 2, 1 / 4, 1 / 8, 1 / 20, 1 / 50, 1 / 100, 1 / 300, 1 / 1000)
_PER_STEP = (0.0, 1e-8, 3e-8, 1e-7, 3e-7, 1e-6, 3e-6, 1e-5)
_L1 = {
    "ftrl": (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 2.0),
    "ogd-count": (0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0),
    "truncation": (0.0, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1),
}
_L2 = (0.0, 1.0, 10.0)
_KEPT_FEATURES = 8_000_000  # past this, the sample is encoded afresh for each round


class FirstRows(Protocol):
    whole: bool  # whether there are no others

    def examples(self, spec: Spec) -> Iterable[Examples]: ...


class Trial(NamedTuple):
    loss: float
    nonzero: int
    rates: dict[str, float]


def l1_grid(rule: str) -> tuple[float, ...]:
    """The penalty means something else in each rule."""
    return _L1.get(rule, _PER_STEP)


def with_fixed_rates(spec: Spec) -> Spec:
    return _with(spec, {name: FIXED[name] for name in spec.automatic})


def choose_rates(spec: Spec, sample: FirstRows, note: Callable[[str], None]) -> Spec:
    spec = _with(spec, dict.fromkeys(penalties_lacking(spec.learner.rule), 0.0))
    if not spec.automatic:
        return spec
    search = _Search(spec, sample)
    unclicked = search.rows if spec.impressions else search.rows - search.clicks
    if search.rows < FEWEST_ROWS or min(search.clicks, unclicked) < FEWEST_CLICKS:
        note(
            f"Choosing rates takes {FEWEST_ROWS} rows, {FEWEST_CLICKS} of them clicked and {FEWEST_CLICKS} not, "
            "so fixed ones are used."
        )
        return with_fixed_rates(spec)
    best = search.penalties(search.rates())
    chosen = ", ".join(f"{name} = {best[name]:g}" for name in spec.automatic)
    note(f"The first {search.rows:,} rows chose {chosen}.")
    return _with(spec, best)


class _Search:
    def __init__(self, spec: Spec, sample: FirstRows) -> None:
        self._free, self._rule, self._sample = spec.automatic, spec.learner.rule, sample
        self._spec = replace(  # the control alone, with every feature that it meets
            with_fixed_rates(spec),
            variants={},
            slices=(),
            calibration=type(spec.calibration)(),
            trials=replace(spec.trials, bagging=None),
            memory=replace(spec.memory, admission="all", sharing="exact", limit=None),
        )
        self.rows = self.clicks = features = 0
        self._kept: list[Examples] = []
        for examples in sample.examples(self._spec):
            self.rows += int(np.count_nonzero(examples.rows.weight))
            self.clicks += int(np.count_nonzero(examples.rows.label * examples.rows.weight))
            features += examples.features.offsets[-1]
            self._kept = [*self._kept, examples] if features <= _KEPT_FEATURES else []

    def rates(self) -> dict[str, float]:
        """The grid grows while the best alpha is at its edge: unscaled real values can need any rate."""
        alphas = [alpha * (30 if self._rule == "ogd-global" else 1) for alpha in ALPHAS]
        trials = self._run({}, alpha=alphas, beta=BETAS)
        for _ in range(4 if "alpha" in self._free else 0):
            alpha, tried = _best(trials)["alpha"], [trial.rates["alpha"] for trial in trials]
            if min(tried) < alpha < max(tried):
                break
            factors = _FASTER if alpha == max(tried) else _SLOWER
            alphas = [float(f"{max(alpha * factor, 1e-12):.2g}") for factor in factors]
            trials += self._run({}, alpha=alphas, beta=BETAS)
        return _best(trials)

    def penalties(self, rates: dict[str, float]) -> dict[str, float]:
        # With beta free, l2 adds nothing: both only stiffen a weight that has seen little.
        trials = self._run(rates, l1=l1_grid(self._rule), l2=(0.0,) if "beta" in self._free else _L2)
        limit = min(trial.loss for trial in trials) * (1 + NEAR_TIE)
        tied = [trial for trial in trials if trial.loss <= limit]
        return min(tied, key=lambda trial: (trial.nonzero, trial.loss)).rates

    def _run(self, fixed: dict[str, float], **grid: Sequence[float]) -> list[Trial]:
        grid = {name: values for name, values in grid.items() if name in self._free}
        candidates = [fixed | dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        # A long log is judged on the sample's later rows: its own start will hardly count.
        skipped = 0 if self._sample.whole else self.rows // 2
        return _try(self._spec, candidates, self._kept or self._sample.examples(self._spec), skipped)


def _best(trials: list[Trial]) -> dict[str, float]:
    return min(trials, key=lambda trial: trial.loss).rates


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
        losses -= np.einsum("r,rv->v", weight * rows.label, np.log(p))
        losses -= np.einsum("r,rv->v", weight * (1 - rows.label), np.log(1 - p))
    sparse = "l1" in candidates[0]
    return [
        Trial(float(f"{loss:.9g}"), learner.nonzero(model) if sparse else 0, rates)
        for model, (loss, rates) in enumerate(zip(losses, candidates, strict=True))
    ]
