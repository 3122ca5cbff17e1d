"""The fitted correction, as it is stored and applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clickodds.compiled import Array, Floats, Ints, Keys, helper, kernel
from clickodds.errors import ModelFileError
from clickodds.evaluation.calibration_report import Method

_BEND = 0.9  # above this, γ·p^κ gives way to a straight line to (1, 1)
_LOWEST, _HIGHEST = 1e-300, 1 - 2.0**-53
_NO_KEYS = np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """A strictly increasing curve for each part, and curve 0 for every other row.

    A power curve is the one pair (γ, κ). An isotonic curve is its corners (p, τ), from (0, 0) to (1, 1).
    """

    by: str | None  # the column whose values are the parts
    keys: Keys  # ascending; `keys[i]` has curve `i + 1`
    starts: Ints  # curve `c` is `pairs[starts[c]:starts[c + 1]]`
    pairs: Floats

    @classmethod
    def of(cls, curves: Sequence[Floats], by: str | None = None, keys: Keys = _NO_KEYS) -> Calibrator:
        return cls(by, keys, np.cumsum([0, *map(len, curves)]), np.concatenate(curves))

    @property
    def method(self) -> Method:
        return "power" if self.starts[1] == 1 else "isotonic"

    def apply(self, p: Floats, part_keys: Keys | None = None) -> Floats:
        """Calibrated scores, inside (0, 1). `part_keys` are the rows' slice keys for `by`. NaN stays NaN."""
        if part_keys is None:
            part_keys = _NO_KEYS
        elif len(part_keys) != len(p):
            raise ValueError(f"There are {len(part_keys)} keys for {len(p)} scores.")
        scores = np.empty(len(p))
        apply_curves(p, part_keys, self.keys, self.starts, self.pairs, scores)
        return scores

    def state(self) -> dict[str, Array]:
        """Flat arrays of numbers, for the model file."""
        column = {} if self.by is None else {"by": np.frombuffer(self.by.encode(), np.uint8)}
        return {**column, "keys": self.keys, "starts": self.starts, "pairs": self.pairs.ravel()}

    @classmethod
    def from_state(cls, state: Mapping[str, Array]) -> Calibrator:
        keys, starts = np.array(state["keys"], np.uint64), np.array(state["starts"], np.int64)
        numbers = np.array(state["pairs"], np.float64)
        # Compiled code follows these offsets without checking them.
        fits = len(starts) == len(keys) + 2 and starts[0] == 0 and 2 * starts[-1] == len(numbers)
        if not (fits and (starts[1:] > starts[:-1]).all() and np.isfinite(numbers).all()):
            raise ModelFileError("The model's calibrator is damaged.")
        return cls(
            state["by"].tobytes().decode() if "by" in state else None, keys, starts, numbers.reshape(-1, 2)
        )


@kernel
def apply_curves(
    raw: Floats, row_keys: Keys, keys: Keys, starts: Ints, pairs: Floats, scores: Floats
) -> None:
    for row in range(len(raw)):
        p, curve = raw[row], 0
        if len(row_keys) and len(keys):
            nearest = _last_at_most(keys, 0, len(keys), row_keys[row])
            curve = nearest + 1 if keys[nearest] == row_keys[row] else 0
        first, end = starts[curve], starts[curve + 1]
        if end - first == 1:
            gamma, kappa = pairs[first, 0], pairs[first, 1]
            score = gamma * p**kappa
            if score > _BEND:
                score = 1 - (1 - _BEND) * (1 - p) / (1 - (_BEND / gamma) ** (1 / kappa))
        else:
            left = _last_at_most(pairs[:, 0], first, end - 1, p)
            slope = (pairs[left + 1, 1] - pairs[left, 1]) / (pairs[left + 1, 0] - pairs[left, 0])
            score = pairs[left, 1] + slope * (p - pairs[left, 0])
        scores[row] = min(max(score, _LOWEST), _HIGHEST) if p == p else p


@helper
def _last_at_most(ascending: Array, first: int, end: int, value: float) -> int:
    """A binary search with no branch to mispredict. It gives `first` if every item is above the value."""
    count = end - first
    while count > 1:
        half = count >> 1
        first += half * (ascending[first + half] <= value)
        count -= half
    return first
