"""Features to probabilities, changing nothing."""

from functools import partial
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Floats, Ints, Keys, empty, helper, kernel
from clickodds.compiled.direct import Held, contents, direct
from clickodds.compiled.memory import address_of, prefetch
from clickodds.compiled.places import STREAMED
from clickodds.compiled.vectors import fill, lane_numbers, load_where, total
from clickodds.errors import ClickoddsError, SpecError, suggest
from clickodds.evaluation.calibration import Calibrator
from clickodds.evaluation.calibration_curves import apply_curves
from clickodds.features.examples import Examples, Features
from clickodds.features.workspace import Arrays
from clickodds.learning import Learner
from clickodds.learning.ftrl import values_at
from clickodds.learning.one_row import RowReader
from clickodds.learning.rule import LANES, sigmoid
from clickodds.scoring.frozen import FrozenWeights
from clickodds.spec import Layout, Spec

type Weights = Learner | FrozenWeights
type Curves = tuple[Keys, Ints, Floats]  # a calibrator's arrays

NO_UNCERTAINTY = "This export has no uncertainty scores. Make it again with --uncertainty."

_NOTHING, _NO_KEYS = np.empty(0), np.empty(0, np.uint64)
_NO_CURVES: Curves = (_NO_KEYS, np.empty(0, np.int64), np.empty((0, 2)))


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
        self.spec, self.calibrator, self.number = spec, calibrator, spec.models.index(name)
        self.by = calibrator.by if calibrator else None
        self.has_rates = not isinstance(weights, FrozenWeights) or weights.has_rates
        self._read = weights.read
        self._curves = _NO_CURVES
        if calibrator:
            self._curves = calibrator.keys.copy(), calibrator.starts.copy(), calibrator.pairs.copy()
        layout = Layout(spec)
        self.names, uses = layout.names, layout.uses
        # By column. The ensemble, which comes last, has whatever any of its members has.
        self.uses = np.array(uses[self.number] if self.number < len(uses) else np.any(uses, axis=0), float)
        # These two fill in a workspace: its weights, and then its scores. The second returns the last margin.
        reader = RowReader(weights, self.number) if isinstance(weights, Learner) else weights
        self.read_within = reader.read_within
        self.score_within = partial(_combine_within, Held((self.uses, self._curves)))

    def read(self, features: Features, uncertainty: bool) -> tuple[Floats, Floats]:
        """The weight of each feature, and its learning rate if asked."""
        if uncertainty and not self.has_rates:
            raise ClickoddsError(NO_UNCERTAINTY)
        count = features.offsets[-1]
        weights, rates = empty(count, np.float64), empty(count, np.float64) if uncertainty else _NOTHING
        self._read(np.ascontiguousarray(features.keys[:count], np.uint64), self.number, weights, rates)
        return weights, rates

    def score(
        self, features: Features, base: Floats, parts: Keys | None = None, uncertainty: bool = False
    ) -> Scores:
        """`parts` has each row's key in the column that the calibrator is divided by."""
        p, spread = np.empty(len(base)), np.empty(len(base)) if uncertainty else _NOTHING
        weights, rates = self.read(features, uncertainty)
        parts = _NO_KEYS if parts is None else parts
        _combine(features, len(p), weights, rates, self.uses, base, parts, self._curves, p, spread)
        return Scores(p, spread)

    def score_examples(self, examples: Examples, uncertainty: bool = False) -> Scores:
        rows = examples.rows
        return self.score(
            examples.features, rows.base, rows.slices[self.by].keys if self.by else None, uncertainty
        )


@helper
def combine_plainly(features: Features, weights: Floats, base: Floats, p: Floats) -> None:
    """Probabilities alone, with no calibrator, for a kernel that has the weight of each feature."""
    _combine(features, len(p), weights, p[:0], p[:0], base, _NO_KEYS, _NO_CURVES, p, p[:0])


@kernel
def _combine(
    features: Features,
    rows: int,
    weights: Floats,
    rates: Floats,
    uses: Floats,
    base: Floats,
    parts: Keys,
    curves: Curves,
    p: Floats,
    spread: Floats,
) -> float:
    margin = 0.0
    for row in range(rows):
        start, end, products = features.offsets[row], features.offsets[row + 1], fill(np.float64, LANES, 0)
        for i in range(start, end, LANES):
            prefetch(address_of(weights) + 8 * i + STREAMED)
            inside = lane_numbers(np.int32, LANES) < np.int32(end - i)
            own = load_where(np.float64, address_of(weights) + 8 * i, inside)
            products = products + own * values_at(features.values, i, end)
        margin = base[row] + total(products)
        p[row] = sigmoid(margin)
        if len(rates):
            variance = 0.0
            for at in range(np.uint64(start), np.uint64(end)):
                variance += rates[at] * uses[features.columns[at]] * np.float64(features.values[at]) ** 2
            spread[row] = variance
    if len(curves[1]):
        apply_curves(p[:rows], parts, curves[0], curves[1], curves[2], p)
    return margin


@direct
def _combine_within(model: Held[tuple[Floats, Curves]], space: Held[Arrays], uncertainty: bool) -> float:
    (uses, curves), own = contents(model), contents(space)
    rows, rates = own.present[0], own.rates[: len(own.rates) * uncertainty]
    return _combine(
        own.features, rows, own.weights, rates, uses, own.base, own.parts, curves, own.p, own.spread
    )
