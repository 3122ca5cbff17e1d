"""What every update rule has in common."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper
from clickodds.compiled.memory import address_of, prefetch, signed
from clickodds.compiled.vectors import ROUNDER, Vector, maximum, minimum, multiply_add, power_of_two
from clickodds.features.examples import Features
from clickodds.learning.index import AHEAD
from clickodds.spec import RATES, Layout, Spec

LANES = 8
SPARE_ROWS = LANES  # wide loads run on past the last feature
MAX_MARGIN = 30.0  # keeps every probability strictly between 0 and 1

_SERIES = np.array([1 / math.factorial(power) for power in range(12)])


class Lesson(NamedTuple):
    """Examples whose features have been given state rows."""

    features: Features
    rows: Array  # uint32, one for each feature and then SPARE_ROWS
    label: Floats
    weight: Floats
    base: Floats
    step: int  # examples learned before these


class Rule(ABC):
    """An update rule with its settings. The state is the caller's: a row of `dtype` for each feature."""

    dtype: np.dtype[np.void]
    reads_keys = False  # whether `learn` needs the features' keys as well as their rows

    def __init__(self, spec: Spec, layout: Layout) -> None:
        self.spec, self.layout, self.variants = spec, layout, len(spec.learners)
        rates = [spec.rates_of(variant) for variant in spec.learners.values()]
        padding = ((0, 0), (0, -self.variants % LANES))
        self.rates: Floats = np.pad(
            np.array([[own[name] for own in rates] for name in RATES], float), padding, "edge"
        )
        self.uses: Floats = np.ascontiguousarray(
            np.pad(np.array(layout.uses, float).T, padding)
        )  # by column and variant

    @abstractmethod
    def learn(self, state: Bytes, lesson: Lesson, p: Floats) -> None:
        """For each example in turn, write each variant's prediction to `p` and then update it."""

    @abstractmethod
    def read(
        self, state: Bytes, rows: Array, variant: int, step: int, weights: Floats, rates: Floats
    ) -> None:
        """The weight of each row after `step` examples, and its learning rate unless `rates` is empty."""

    @abstractmethod
    def adopt(self, state: Bytes, old: Rule, step: int) -> None:
        """Rewrite state that was learned under other settings, so that a new rate moves no weight."""

    @abstractmethod
    def extract(self, state: Bytes, variant: int, alone: Rule) -> Bytes:
        """One variant's state as that of a model of its own. A row that it never used is all zeros."""

    def fields(self, state: Bytes) -> Array:
        return state.view(self.dtype)[:, 0]


@helper
def sigmoid(margin: Vector) -> Vector:
    """Of numbers or vectors. Each row waits for this, and a call to `exp` would take twice as long.

    e^x = 2^k · e^r, where |r| ≤ ln(2)/2, so that the series is exact after r^11.
    """
    x = minimum(maximum(margin, -MAX_MARGIN), MAX_MARGIN)
    k = multiply_add(x, -1 / math.log(2), ROUNDER)
    r = multiply_add(k - ROUNDER, -math.log(2), 0 - x)
    fourth = (r * r) * (r * r)
    series = multiply_add(
        fourth * fourth, _four_terms(r, 8), multiply_add(fourth, _four_terms(r, 4), _four_terms(r, 0))
    )
    return 1 / multiply_add(series, power_of_two(k), 1)


@helper
def _four_terms(r: Vector, first: int) -> Vector:
    low = multiply_add(r, _SERIES[first + 1], _SERIES[first])
    return multiply_add(r * r, multiply_add(r, _SERIES[first + 3], _SERIES[first + 2]), low)


@helper
def fetch_ahead(state: Bytes, rows: Array, start: int, end: int, last: int) -> None:
    """Start fetching the state of as many features as `start:end` has, some way further on."""
    width = state.shape[1]
    ahead = AHEAD if width <= 64 else AHEAD // 2
    for i in range(np.uint64(min(start + ahead, last)), np.uint64(min(end + ahead, last))):
        place = address_of(state) + width * signed(rows[i])
        prefetch(place)
        prefetch(place + width - 1)
        if width > 128 or (width > 64 and width % 64):
            for line in range(place + 64, place + width - 1, 64):
                prefetch(line)
