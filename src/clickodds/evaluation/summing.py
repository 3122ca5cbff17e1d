"""The inner loops of evaluation: adding rows' terms to the sums and histograms of their slots."""

import numpy as np

from clickodds.compiled import Array, Floats, helper, kernel
from clickodds.compiled.memory import Address, address_of, peek, prefetch
from clickodds.compiled.vectors import load, store
from clickodds.evaluation.terms import GROUPS

_AHEAD = 32  # rows between asking for a cache line and needing it: learning has emptied the cache
_LINE = 64  # bytes, which hold all of one model's terms
_PAIR = 16  # bytes of a bin: its weight and clicks


@kernel
def add_rows(
    values: Floats,
    groups: Array,
    bins: Array,
    slots: Array,
    start: int,
    stop: int,
    sums: Floats,
    scores: Floats,
) -> None:
    """Add each row to `sums[slot, group]` and to `scores[slot, bin, model]`."""
    if bins.shape[1] == 1:  # with constant sizes, the inner loops compile away
        for row in range(start, stop):
            _add_terms(values, groups, slots, row, stop, sums, _LINE)
            _add_scores(values, bins, slots, row, stop, scores, 1)
    else:
        for row in range(start, stop):
            _add_terms(values, groups, slots, row, stop, sums, values.strides[0])
            _add_scores(values, bins, slots, row, stop, scores, bins.shape[1])


@kernel
def add_scores(values: Floats, groups: Array, bins: Array, scores: Floats) -> None:
    """Add each row's weight and clicks to `scores[group, bin, model]`."""
    if bins.shape[1] == 1:
        for row in range(len(groups)):
            _add_scores(values, bins, groups, row, len(groups), scores, 1)
    else:
        for row in range(len(groups)):
            _add_scores(values, bins, groups, row, len(groups), scores, bins.shape[1])


@helper
def _add_scores(
    values: Floats, bins: Array, slots: Array, row: int, stop: int, scores: Floats, models: int
) -> None:
    term = load(np.float64, 2, address_of(values) + row * values.strides[0])
    for model in range(models):
        prefetch(_bin_address(scores, slots, bins, min(row + _AHEAD, stop - 1), model, models))
        total = _bin_address(scores, slots, bins, row, model, models)
        store(total, load(np.float64, 2, total) + term)


@helper
def _add_terms(
    values: Floats, groups: Array, slots: Array, row: int, stop: int, sums: Floats, size: int
) -> None:
    term = address_of(values) + row * size
    total = address_of(sums) + _cell(slots, groups, row) * size
    ahead = address_of(sums) + _cell(slots, groups, min(row + _AHEAD, stop - 1)) * size
    for offset in range(0, size, _LINE):
        prefetch(ahead + offset)
        store(total + offset, load(np.float64, 8, total + offset) + load(np.float64, 8, term + offset))


@helper
def _bin_address(scores: Floats, slots: Array, bins: Array, row: int, model: int, models: int) -> Address:
    histogram: Address = address_of(scores) + _item(slots, row) * scores.strides[0]
    return histogram + (_item(bins, row * models + model) * models + model) * _PAIR


@helper
def _cell(slots: Array, groups: Array, row: int) -> int:
    return _item(slots, row) * GROUPS + _item(groups, row)


@helper
def _item(shorts: Array, at: int) -> int:
    """An item of a uint16 array, without the test for a negative index."""
    return int(peek(np.uint16, address_of(shorts) + 2 * at))
