"""Features to probabilities, changing nothing."""

from typing import NamedTuple, Protocol

import numpy as np

from clickodds.compiled import Floats, Keys, kernel
from clickodds.errors import ClickoddsError, SpecError, suggest
from clickodds.evaluation.calibration import Calibrator
from clickodds.features.examples import Examples, Features
from clickodds.learning.rule import sigmoid
from clickodds.scoring.frozen import FrozenWeights
from clickodds.spec import Layout, Spec

NO_UNCERTAINTY = "This export has no uncertainty scores. Make it again with --uncertainty."
_NOTHING = np.empty(0)


class Weights(Protocol):
    def read(self, keys: Keys, model: int, weights: Floats, rates: Floats) -> None:
        """Write the weight of each key, and its learning rate unless `rates` is empty."""


class Scores(NamedTuple):
    p: Floats
    uncertainty: Floats  # Σ η·x², or empty where it was not asked for


class Scorer:
    """One model of a spec. Safe to call from many threads."""

    def __init__(
        self, spec: Spec, weights: Weights, variant: str | None = None, calibrator: Calibrator | None = None
    ) -> None:
        name = variant or spec.main
        if name not in spec.models:
            raise SpecError(f"There is no variant {name!r}.{suggest(name, spec.models)}")
        self.spec, self.calibrator = spec, calibrator
        self._weights, self.number = weights, spec.models.index(name)
        self.has_rates = not isinstance(weights, FrozenWeights) or weights.has_rates
        uses = Layout(spec).uses
        self.uses = np.array(uses[self.number if self.number < len(uses) else 0], float)  # by column

    def read(self, features: Features, uncertainty: bool) -> tuple[Floats, Floats]:
        """The weight of each feature, and its learning rate if asked."""
        if uncertainty and not self.has_rates:
            raise ClickoddsError(NO_UNCERTAINTY)
        count = features.offsets[-1]
        weights, rates = np.empty(count), np.empty(count) if uncertainty else _NOTHING
        self._weights.read(features.keys[:count], self.number, weights, rates)
        return weights, rates

    def score(
        self, features: Features, base: Floats, parts: Keys | None = None, uncertainty: bool = False
    ) -> Scores:
        """`parts` has each row's key in the column that the calibrator is divided by."""
        p, spread = np.empty(len(base)), np.empty(len(base)) if uncertainty else _NOTHING
        _combine(features, *self.read(features, uncertainty), self.uses, base, p, spread)
        return Scores(self.calibrator.apply(p, parts) if self.calibrator else p, spread)

    def score_examples(self, examples: Examples, uncertainty: bool = False) -> Scores:
        by = self.calibrator.by if self.calibrator else None
        return self.score(
            examples.features, examples.rows.base, examples.rows.slices[by].keys if by else None, uncertainty
        )


@kernel
def _combine(
    features: Features, weights: Floats, rates: Floats, uses: Floats, base: Floats, p: Floats, spread: Floats
) -> None:
    for row in range(len(p)):
        start, end, margin = np.uint64(features.offsets[row]), np.uint64(features.offsets[row + 1]), base[row]
        for i in range(start, end):
            margin += weights[i] * features.values[i]
        p[row] = sigmoid(margin)
        if len(spread):
            spread[row] = 0
            for i in range(start, end):
                spread[row] += rates[i] * uses[features.columns[i]] * np.float64(features.values[i]) ** 2
