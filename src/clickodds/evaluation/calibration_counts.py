"""Recent predictions and their clicks, summed by score and by part: all that calibration is fitted on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Floats, Keys, helper, kernel
from clickodds.compiled.memory import reinterpret
from clickodds.features.examples import Rows

MAX_PARTS = 256
BINS = 256  # eight for each doubling of the odds, from 2^-22 to 2^10

# The sums in a bin, over rows with weight w, score p and label y: w, w·p, w·y and (w·(y - p))².
WEIGHT, PREDICTED, CLICKS, NOISE = range(4)

_BIN_SHIFT = 52 - 3  # leaves a float's exponent and the top three bits of its fraction
_FIRST_BIN = (1023 - 22) << 3
_INDEX_BITS = 10

# A span is a sixteenth of the rows before it, so the last twelve hold the later half of a run.
_SPANS = 12
_GROWTH = 16
_SHORTEST, _LONGEST = 512, 500_000

_NO_KEYS = np.empty(0, np.uint64)


class Span(NamedTuple):
    """Consecutive rows. Part 0 has the key 0, and holds the rows of every value without a part of its own."""

    rows: int
    keys: Keys
    sums: Floats  # [part, bin, sum]

    def heaviest(self, count: int) -> Array:
        """The parts with the most weight, other than part 0."""
        weights = self.sums[1:, :, WEIGHT].sum(axis=1)
        return 1 + np.argsort(-weights, kind="stable")[: min(count, np.count_nonzero(weights))]


def merged(spans: Sequence[Span]) -> Span:
    """One span for several, with parts for the heaviest values, in the order of their keys."""
    # Not by `np.unique`, whose first call imports `numpy.ma`, which takes longer than learning a small log.
    keys = np.array(sorted({key for span in spans for key in span.keys.tolist()}), np.uint64)
    whole = Span(sum(span.rows for span in spans), keys, np.zeros((len(keys), BINS, 4)))
    for span in spans:
        whole.sums[np.searchsorted(keys, span.keys)] += span.sums
    kept = np.append(0, np.sort(whole.heaviest(MAX_PARTS)))
    whole.sums[0] += np.delete(whole.sums, kept, axis=0).sum(axis=0)
    return Span(whole.rows, keys[kept], whole.sums[kept])


class CalibrationCounts:
    """Sums over about the later half of the rows so far, and at most 6.5 million of them.

    A learning model's early scores say little about its last. A `frozen` model's do, so every row is kept.
    Spans end at fixed row numbers, which makes the sums the same bits however the rows are batched.
    """

    def __init__(self, by: str | None = None, *, frozen: bool = False) -> None:
        self.by = by
        self._frozen = frozen
        self._closed: list[Span] = []
        self._rows_before = 0  # the open span
        self._open(_NO_KEYS)

    def update(self, rows: Rows, p: Floats) -> None:
        """Count the rows that have weight, given their raw scores."""
        keys = _NO_KEYS if self.by is None else rows.slices[self.by].keys
        if len(p) != len(rows):
            raise ValueError(f"There are {len(p)} scores for {len(rows)} rows.")
        row = 0
        while row < len(p):
            length = max(self._rows_before // _GROWTH, _SHORTEST)
            room = (length if self._frozen else min(length, _LONGEST)) - self._rows
            row, counted = _count(
                row, room, p, rows.label, rows.weight, keys, self._index, self._keys, self._sums
            )
            self._rows += counted
            if counted >= room:
                self._close()

    def spans(self) -> list[Span]:
        """Oldest first. The last is still being counted into."""
        parts = 1 + np.count_nonzero(self._keys)
        return [*self._closed, Span(self._rows, self._keys[:parts], self._sums[:parts])]

    def state(self) -> dict[str, Array]:
        """Flat arrays for a checkpoint. Empty bins are left out."""
        spans = self.spans()
        cells = np.concatenate([span.sums for span in spans]).reshape(-1, 4)
        used = np.flatnonzero(cells[:, WEIGHT])
        return {
            "rows": np.array([self._rows_before, *(span.rows for span in spans)], np.int64),
            "parts": np.array([len(span.keys) for span in spans], np.int64),
            "keys": np.concatenate([span.keys for span in spans]),
            "cells": used,
            "sums": cells[used].ravel(),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        """Go on from the `state()` of counts that were made with the same arguments."""
        sums = np.zeros((len(state["keys"]), BINS, 4))
        sums.reshape(-1, 4)[state["cells"]] = state["sums"].reshape(-1, 4)
        cuts = np.cumsum(state["parts"])[:-1]
        self._rows_before, *rows = state["rows"].tolist()
        *self._closed, last = map(
            Span, rows, np.split(state["keys"].copy(), cuts), np.split(sums, cuts), strict=True
        )
        self._open(last.keys[1:])
        self._rows = last.rows
        self._sums[: len(last.keys)] = last.sums

    def _open(self, seated: Keys) -> None:
        parts = 1 if self.by is None else 1 + MAX_PARTS
        self._rows = 0
        self._keys = np.zeros(parts, np.uint64)
        self._sums = np.zeros((parts, BINS, 4))
        self._index = np.zeros((1 << _INDEX_BITS) + 1, np.int64)  # the last item counts the parts
        if len(seated):
            # One stand-in row for each value gives it a part, and is then wiped.
            ones = np.ones(len(seated))
            _count(0, len(seated), ones / 2, ones, ones, seated.copy(), self._index, self._keys, self._sums)
            self._sums[: 1 + len(seated)] = 0

    def _close(self) -> None:
        self._closed = self.spans()
        last = self._closed[-1]
        if len(self._closed) > _SPANS:
            self._closed[:2] = [merged(self._closed[:2]) if self._frozen else self._closed[1]]
        self._rows_before += last.rows
        # The heaviest values keep their parts, and the other half go to the first values that come.
        self._open(last.keys[last.heaviest(MAX_PARTS // 2)])


@kernel
def _count(
    first: int,
    room: int,
    scores: Floats,
    labels: Floats,
    weights: Floats,
    row_keys: Keys,
    index: Array,
    part_keys: Keys,
    sums: Floats,
) -> tuple[int, int]:
    """Add up to `room` rows from `first` on. Returns the next row, and how many were counted."""
    row, counted = first, 0
    while row < len(scores) and counted < room:
        p, y, w = scores[row], labels[row], weights[row]
        if w > 0 and 0 <= p <= 1:
            part = _part_for(row_keys[row], index, part_keys) if len(row_keys) else 0
            place = min(max((reinterpret(np.int64, p / (1 - p)) >> _BIN_SHIFT) - _FIRST_BIN, 0), BINS - 1)
            error = w * (y - p)
            sums[part, place, WEIGHT] += w
            sums[part, place, PREDICTED] += w * p
            sums[part, place, CLICKS] += w * y
            sums[part, place, NOISE] += error * error
            counted += 1
        row += 1
    return row, counted


@helper
def _part_for(key: np.uint64, index: Array, part_keys: Keys) -> int:
    """A value's part, which it is given now if there is one to spare."""
    slots = len(index) - 1
    slot = np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _INDEX_BITS))
    while index[slot] and part_keys[index[slot]] != key:
        slot = (slot + 1) & (slots - 1)
    if not index[slot] and index[slots] < MAX_PARTS:
        index[slots] += 1
        index[slot] = index[slots]
        part_keys[index[slot]] = key
    part: int = index[slot]
    return part
