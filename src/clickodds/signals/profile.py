"""How a signal's values behave along a log, in bounded memory."""

from collections.abc import Sequence

import numpy as np

from clickodds.compiled import Floats, Keys
from clickodds.features.examples import Features
from clickodds.features.hashing import missing_key_of

_SKETCH = 4096  # keys. Up to here the count of values is exact, and beyond it within about 2%
_BINS = 1024  # that values are hashed into, to compare periods
_FIRST_WIDTH, _PERIODS = 1000, 16  # when the periods run out, each grows to cover two


class SignalProfile:
    def __init__(self, names: Sequence[str], columns: Sequence[str]) -> None:
        """`names` are a layout's, and `columns` the signal's."""
        self.rows, self.width = 0, _FIRST_WIDTH
        self._own = np.isin(names, columns)
        self._missing = np.array([missing_key_of(column) for column in columns], np.uint64)
        self._smallest: Keys = np.empty(0, np.uint64)
        self._covered, self._values = np.zeros(_PERIODS), np.zeros((_PERIODS, _BINS))

    def add(self, features: Features) -> None:
        offsets, count = features.offsets, len(features.offsets) - 1
        while self.rows + count > self.width * _PERIODS:
            self.width *= 2
            self._covered, self._values = _halved(self._covered), _halved(self._values)
        at = offsets[0] + np.flatnonzero(self._own[features.columns[offsets[0] : offsets[-1]]])
        at = at[~np.isin(features.keys[at], self._missing)]
        keys, rows = features.keys[at], self.rows + offsets.searchsorted(at, "right") - 1
        self._covered += np.bincount(rows[np.diff(rows, prepend=-1) > 0] // self.width, minlength=_PERIODS)
        cells = rows // self.width * _BINS + (keys % np.uint64(_BINS)).astype(np.int64)
        self._values += np.bincount(cells, minlength=_PERIODS * _BINS).reshape(_PERIODS, _BINS)
        if len(self._smallest) == _SKETCH:
            keys = keys[keys < self._smallest[-1]]
        self._smallest = np.union1d(self._smallest, keys)[:_SKETCH]
        self.rows += count

    @property
    def covered(self) -> int:
        """The rows that have a value."""
        return int(self._covered.sum())

    @property
    def distinct(self) -> int:
        """Keys are spread evenly, so the gaps between the smallest tell how many there are."""
        if len(self._smallest) < _SKETCH:
            return len(self._smallest)
        return round((_SKETCH - 1) * 2.0**64 / float(self._smallest[-1]))

    def coverages(self) -> Floats:
        """For each period of `width` rows. The last counts if it is half full."""
        sizes = np.minimum(self.rows - self.width * np.arange(_PERIODS), self.width)
        counted = sizes >= self.width / 2
        shares: Floats = self._covered[counted] / sizes[counted]
        return shares

    def shifts(self) -> Floats:
        """For each period, the share of its values that differ from two periods before, beyond chance.

        The gap of two lets a change that falls inside a period show in full.
        """
        values = self._values[: len(self.coverages())]
        totals = np.maximum(values.sum(1, keepdims=True), 1)
        now, before = (values / totals)[2:], (values / totals)[:-2]
        chance = np.sqrt((now + before) / 2 * (1 / totals[2:] + 1 / totals[:-2]))
        return np.append(
            np.zeros(min(2, len(values))), np.maximum(np.abs(now - before) - chance, 0).sum(1) / 2
        )


def _halved(periods: Floats) -> Floats:
    return np.concatenate([periods[::2] + periods[1::2], np.zeros_like(periods[::2])])
