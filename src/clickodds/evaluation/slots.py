"""Sums for each value of a slicing, in a fixed number of slots."""

from typing import Any

import numpy as np

from clickodds.compiled import Array, Floats, Keys, aligned_zeros, helper, kernel
from clickodds.compiled.memory import Word
from clickodds.evaluation.summing import add_rows
from clickodds.evaluation.terms import (
    GOLDEN,
    GROUPS,
    OCTAVES,
    PREDICTED,
    WEIGHT,
    Terms,
    model_terms,
    term_count,
)

type Records = Any  # a structured array, whose fields a kernel reads as attributes

MOST_VALUES = 256
POOL = 0  # the slot of the rows whose value has none

_INDEX_BITS = 12
_PLACES = 1 << _INDEX_BITS
_MARGIN = 2.0  # how much larger a value must be to take a slot, so that equals do not keep trading places
_HOLDER = np.dtype(
    [
        ("key", np.uint64),
        ("since", np.int64),  # the number of the first row that it counted
        ("late", np.int64),  # whether it took the slot from another value
        ("votes", np.float64),  # that it won the slot with
        ("size", np.float64),  # those votes and its weight since, when last added up
    ]
)
_CANDIDATE = np.dtype([("key", np.uint64), ("votes", np.float64)])


class SlotSums:
    """The first values to appear get the slots, and the rest are pooled.

    Pooled rows vote by weight in small majority elections (Boyer and Moore). A winner that outgrows the
    smallest holder takes its slot, and that holder's sums join the pool. All of this happens row by row, so
    it does not depend on the batches.
    """

    def __init__(self, models: int, fineness: int, most_values: int = MOST_VALUES) -> None:
        slots = most_values + 1
        self.sums = _zeros(slots, GROUPS, term_count(models))
        self.scores = _zeros(slots, OCTAVES << fineness, models, 2)  # weight and clicks in each bin
        self.holders = np.zeros(slots, _HOLDER)
        self.index = np.zeros(_PLACES, np.uint16)  # open addressing, from a key to its slot
        self.candidates = np.zeros(_PLACES, _CANDIDATE)
        self.used = 1
        self.bar = 0.0  # a candidate with no more votes than this cannot win a slot

    def add(self, keys: Keys, terms: Terms, start: int = 0, *, pooling: bool = True) -> int:
        """Add the rows from `start`, and say where that ended: early if, with no `pooling`, slots ran out."""
        slots = np.empty(len(keys), np.uint16)
        row, self.used, self.bar = _add(
            keys, start, *terms, slots, self.sums, self.scores, self.holders, self.index, self.candidates,
            self.used, self.bar, pooling,
        )  # fmt: skip
        return row

    def rekey(self, keys: Keys) -> None:
        """Give each slot after the pool a new key, and merge those that then share one."""
        merged, targets = np.unique(keys, return_inverse=True)
        for counts in (self.sums, self.scores):
            old = counts[1 : self.used].copy()
            counts[1 : self.used] = 0
            for target, part in zip(targets, old, strict=True):
                counts[1 + target] += part
        self.used = 1 + len(merged)
        self.holders[:] = 0
        self.holders["key"][1 : self.used] = merged
        _reindex(self.index, self.holders, self.used)

    def copy_slots(self, other: SlotSums) -> None:
        """Take from a tally with as many slots in use all that does not depend on the models."""
        self.holders[:], self.index[:], self.candidates[:] = other.holders, other.index, other.candidates
        self.sums[: self.used, :, :PREDICTED] = other.sums[: self.used, :, :PREDICTED]

    def copy_model(self, model: int, other: SlotSums, source: int) -> None:
        self.sums[: self.used, :, model_terms(model)] = other.sums[: self.used, :, model_terms(source)]
        self.scores[: self.used, :, model] = other.scores[: self.used, :, source]

    def is_sound(self) -> bool:
        """Whether a kernel can follow what was restored."""
        fits = 1 <= self.used <= len(self.holders) and self.index.max() < self.used
        return bool(
            fits and np.count_nonzero(self.index) < self.used and np.isfinite(self.sums[: self.used]).all()
        )

    def arrays(self) -> dict[str, Array]:
        """Views of all that there is to save, beside `used` and `bar`."""
        by_slot = {"sums": self.sums, "scores": self.scores, "holders": self.holders}
        held = {name: array[: self.used] for name, array in by_slot.items()}
        return held | {"index": self.index, "candidates": self.candidates}


def _zeros(*shape: int) -> Floats:
    return aligned_zeros(int(np.prod(shape)), np.float64).reshape(shape)


@helper
def _home(key: Word) -> Word:
    return key * GOLDEN >> np.uint64(64 - _INDEX_BITS)


@helper
def _place_of(index: Array, holders: Records, key: Word) -> Word:
    place = _home(key)
    while index[place] != POOL and holders[index[place]].key != key:
        place = (place + np.uint64(1)) & np.uint64(_PLACES - 1)
    return place


@kernel
def _reindex(index: Array, holders: Records, used: int) -> None:
    for place in range(_PLACES):
        index[place] = POOL
    for slot in range(1, used):
        index[_place_of(index, holders, holders[slot].key)] = slot


@helper
def _smallest(holders: Records, sums: Floats) -> int:
    """The smallest holder. Sizes only grow, so they are brought up to date only until the least one is."""
    while True:
        slot = 1
        for other in range(2, len(holders)):
            if holders[other].size < holders[slot].size:
                slot = other
        size = holders[slot].votes
        for group in range(GROUPS):
            size += sums[slot, group, WEIGHT]
        if size <= holders[slot].size:
            return slot
        holders[slot].size = size


@helper
def _pour(counts: Floats, slot: int) -> None:
    """Empty a slot into the pool."""
    flat, size = counts.flat, counts.size // len(counts)
    for at in range(size):
        flat[POOL * size + at] += flat[slot * size + at]
        flat[slot * size + at] = 0.0


@kernel
def _find_slots(
    keys: Keys, start: int, values: Floats, slots: Array, holders: Records, index: Array,
    candidates: Records, bar: float,
) -> int:  # fmt: skip
    """Note each row's slot, up to the first pooled row whose value has more votes than `bar`."""
    for row in range(np.uint64(start), np.uint64(len(keys))):
        key = keys[row]
        slots[row] = slot = index[_place_of(index, holders, key)]
        if slot == POOL:
            candidate, weight = candidates[_home(key)], values[row, WEIGHT]
            votes = candidate.votes + (weight if candidate.key == key else -weight)
            if (weight if candidate.key != key else votes) > bar:
                return int(np.int64(row))
            candidate.key, candidate.votes = (key if votes < 0.0 else candidate.key), abs(votes)
    return len(keys)


@kernel
def _add(
    keys: Keys, start: int, first: int, values: Floats, groups: Array, bins: Array, slots: Array,
    sums: Floats, scores: Floats, holders: Records, index: Array, candidates: Records,
    used: int, bar: float, pooling: bool,
) -> tuple[int, int, float]:  # fmt: skip
    while True:
        row = _find_slots(keys, start, values, slots, holders, index, candidates, bar)
        add_rows(values, groups, bins, slots, start, row, sums, scores)
        if row == len(keys) or (used == len(holders) and not pooling):
            return row, used, bar

        # This row's value gets a free slot, or wins one, or raises the bar. Then the row is tried again.
        start, key = row, keys[row]
        if used < len(holders):
            index[_place_of(index, holders, key)] = used
            holders[used].key, holders[used].since = key, first + row
            used += 1
            continue
        candidate, slot = candidates[_home(key)], _smallest(holders, sums)
        holder, votes = holders[slot], candidate.votes if candidate.key == key else 0.0
        bar = _MARGIN * holder.size
        if votes + values[row, WEIGHT] > bar:
            _pour(sums, slot)
            _pour(scores, slot)
            holder.key, holder.since, holder.late = key, first + row, 1
            holder.votes = holder.size = votes
            candidate.votes -= votes
            _reindex(index, holders, used)
