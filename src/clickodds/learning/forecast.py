"""How many features a pass will end with, so that the table can grow in a few steps and not in many."""

import math

import numpy as np

_STEP = 1.05  # between one recorded share and the next
_CAUTION = 0.9


class Forecast:
    """A log's features grow as a power of its rows: 1 where every id is new, and often near a half."""

    def __init__(self) -> None:
        self._shares: list[float] = []
        self._sizes: list[int] = []

    def record(self, share: float | None, size: int) -> None:
        """The table's `size` after that `share` of a pass, if the share is known."""
        if not share or share >= 1 or (self._shares and share < self._shares[-1]):
            self._shares, self._sizes = [], []
        elif not self._shares or share > _STEP * self._shares[-1]:
            self._shares.append(share)
            self._sizes.append(size)

    def size(self) -> int:
        """It errs low. With too little to go on, it is 0."""
        if not self._shares or (share := self._shares[-1]) < 4 * self._shares[0]:
            return 0
        earlier, later = np.diff(np.interp([share / 4, share / 2, share], self._shares, self._sizes))
        if min(earlier, later) <= 0:
            return 0
        power = min(max(math.log2(later / earlier), 0.1), 1) ** 2  # squared, as the power tends to fall
        return int(_CAUTION * (self._sizes[-1] + later * (share**-power - 1) / (1 - 2**-power)))
