"""A table's columns, turned into the features of each row."""

from functools import lru_cache

import numpy as np

from clickodds.compiled import Array, Floats, Ints, Keys, empty, kernel
from clickodds.features.columns import Ragged
from clickodds.features.examples import Examples, Features, Rows, ones
from clickodds.features.grid import Grid, as_codes, mostly_codes
from clickodds.features.hashing import INTERCEPT_KEY
from clickodds.features.lanes import Lane, constant_lane, fill_grid


class Sheet:
    """A column is known by its number in the spec. It is lanes, of one feature a row, or else `ragged`."""

    def __init__(self) -> None:
        self._lanes, self._numbers = [constant_lane(INTERCEPT_KEY)], [0]
        self._values: dict[int, Floats] = {}  # by lane, where they are not 1
        self.ragged: dict[int, Ragged] = {}

    def add(self, number: int, lane: Lane, values: Floats | None = None) -> None:
        if values is not None:
            self._values[len(self._lanes)] = values
        self._lanes.append(lane)
        self._numbers.append(number)

    def examples(self, rows: Rows, present: Ints, copied: list[int]) -> tuple[Examples, dict[int, Keys]]:
        """Also gives the keys of the `copied` columns, if it has to write any."""
        lanes, numbers, count = self._lanes, self._numbers, len(rows)
        plain = not self._values and not self.ragged
        if plain and mostly_codes(lanes):
            lanes, present[numbers] = as_codes(lanes, count)
            return Grid(rows, _dense(np.empty(0, np.uint64), numbers, count), lanes), {}
        grid = empty(count * len(lanes), np.uint64).reshape(count, len(lanes))
        copies = empty(len(copied) * count, np.uint64).reshape(len(copied), count)
        present[numbers] = fill_grid(lanes, grid, list(map(numbers.index, copied)), copies)
        for lane, values in self._values.items():
            present[numbers[lane]] = count - np.count_nonzero(np.isnan(values))
        for number, column in self.ragged.items():
            present[number] = np.count_nonzero(np.diff(column.starts))
        features = (
            _dense(grid.reshape(-1), numbers, count)
            if plain
            else _compact(grid, numbers, self._values, self.ragged)
        )
        return Examples(rows, features), dict(zip(copied, copies, strict=True))


def _dense(keys: Keys, numbers: list[int], rows: int) -> Features:
    offsets, values, columns = _pattern(tuple(numbers), 1 << rows.bit_length() if rows & rows - 1 else rows)
    return Features(offsets[: rows + 1], keys, values, columns)


@lru_cache(maxsize=4)
def _pattern(numbers: tuple[int, ...], rows: int) -> tuple[Ints, Array, Array]:
    """The offsets, values and columns of rows that all have the same columns. Batches share them."""
    offsets = np.arange(rows + 1) * len(numbers)
    return offsets, ones(int(offsets[-1]).bit_length()), np.tile(np.array(numbers, np.uint16), rows)


def _compact(
    grid: Keys, numbers: list[int], values: dict[int, Floats], ragged: dict[int, Ragged]
) -> Features:
    count, sizes = len(grid), [len(column.keys) for column in ragged.values()]
    features = Features.allocate(count, grid.size + sum(sizes) + 1)
    shifts = np.cumsum([0, *sizes])
    starts = [column.starts + shift for column, shift in zip(ragged.values(), shifts, strict=False)]
    several = Ragged(
        np.array(starts, np.int64).reshape(len(ragged), count + 1),
        np.concatenate([np.empty(0, np.uint64), *(column.keys for column in ragged.values())]),
        np.concatenate([np.empty(0, np.float32), *(column.values for column in ragged.values())]),
    )
    # Row 0 is for the lanes whose values are 1. An odd number of cache lines to a row keeps them in different sets.
    scales, places = (
        np.ones((len(values) + 1, count // 32 * 32 + 48), np.float32),
        np.zeros(len(numbers), np.uint16),
    )
    for place, (lane, own) in enumerate(values.items(), 1):
        scales[place, :count], places[lane] = own, place
    _merge(grid, scales, places, np.array([*numbers, *ragged], np.uint16), several, features)
    return features


@kernel
def _merge(grid: Keys, scales: Array, places: Array, numbers: Array, several: Ragged, out: Features) -> None:
    """Each row of the grid and then its ragged features, leaving out those whose value is 0 or missing."""
    end = np.uint64(0)
    for row in range(len(grid)):
        for lane in range(len(places)):
            value = scales[places[lane], row]
            out.keys[end], out.values[end], out.columns[end] = grid[row, lane], value, numbers[lane]
            end += np.uint64(abs(value) > 0)
        for lane in range(len(several.starts)):
            for i in range(np.uint64(several.starts[lane, row]), np.uint64(several.starts[lane, row + 1])):
                out.keys[end], out.values[end] = several.keys[i], several.values[i]
                out.columns[end] = numbers[len(places) + lane]
                end += np.uint64(several.values[i] != 0)
        out.offsets[row + 1] = end
