"""Examples that are still dictionary codes, so that a learner can find their rows without a key for each cell."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from clickodds.compiled import Ints, empty
from clickodds.features.examples import Examples, Features, Rows
from clickodds.features.lanes import CODES, Dictionary, Lane, fill_grid, lane_of


class Grid(Examples):
    """Each row has one feature from each lane. The keys are written when the `features` are first asked for."""

    lanes: list[Lane]

    def __new__(cls, rows: Rows, outline: Features, lanes: list[Lane]) -> Grid:
        grid = super().__new__(cls, rows, outline)
        grid.lanes = lanes
        return grid

    @cached_property
    def features(self) -> Features:
        keys = empty(len(self.rows) * len(self.lanes), np.uint64)
        fill_grid(self.lanes, keys.reshape(len(self.rows), len(self.lanes)))
        return self.outline._replace(keys=keys)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.rows, self.features))

    def __reduce__(self) -> tuple[Any, ...]:
        return Examples, (self.rows, self.features)


def mostly_codes(lanes: Sequence[Lane]) -> bool:
    return 2 * sum(lane.form == CODES for lane in lanes) >= len(lanes)


def as_codes(lanes: Sequence[Lane], count: int) -> tuple[list[Lane], Ints]:
    """The lanes as dictionary codes, and each one's count of cells that are not missing."""
    coded, present = list(lanes), np.empty(len(lanes), np.int64)
    for at, lane in enumerate(lanes):
        if lane.form == CODES:
            present[at] = _count_present(*lane.owners)
        else:  # its dictionary has each cell in turn
            keys = empty(count, np.uint64)
            present[at] = fill_grid([lane], keys.reshape(-1, 1))[0]
            coded[at] = lane_of(CODES, np.uint64(lane.seed), _in_turn(count.bit_length()), Dictionary(keys))
    return coded, present


def _count_present(codes: pa.Array, dictionary: Dictionary) -> int:
    blank = np.isin(codes.drop_null().to_numpy(), dictionary.blanks).sum() if dictionary.blanks else 0
    return int(len(codes) - codes.null_count - blank)


@lru_cache(maxsize=4)
def _in_turn(bits: int) -> pa.Array:
    return pa.Array.from_buffers(
        pa.int32(), 1 << bits, [None, pa.py_buffer(np.arange(1 << bits, dtype=np.int32))]
    )
