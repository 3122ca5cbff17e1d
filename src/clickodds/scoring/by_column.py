"""Scoring a matrix by a `ColumnLearner`, a few rows at a time, so that only the matrix comes from memory."""

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, kernel
from clickodds.compiled.memory import address_of, peek_singly, signed
from clickodds.features.entries import FAULTY, Entries, Stored, copy_rows
from clickodds.features.examples import Features
from clickodds.features.matrices import Chosen, Matrix
from clickodds.learning.by_column import ColumnLearner, without_keys
from clickodds.learning.rules import Ftrl
from clickodds.learning.variants import Codec, read_variant
from clickodds.scoring.scorer import combine_plainly

_TILE = 1024  # features, beside the longest row's, that stay in the cache from step to step


class ColumnScorer:
    """Safe to call from many threads."""

    def __init__(self, learner: ColumnLearner, matrix: Matrix) -> None:
        assert isinstance(learner.rule, Ftrl)
        self._matrix, self._model = matrix, (learner.state, learner.rule.codec, learner.rule.rates)
        # Where entries outnumber columns, each column's weight is worked out once.
        places = len(learner.state) if matrix.size > matrix.width else 0
        self._by_place = learner.weights(np.arange(places, dtype=np.uint32))

    def __call__(self, rows: Chosen) -> Floats:
        stored, indices = self._matrix.stored(rows)
        tile, p = Entries.allocate(_TILE, self._matrix.longest, np.uint32), np.empty(len(stored.starts))
        scratch = tile, without_keys(tile), np.empty(len(tile.places)), np.zeros(_TILE)
        self._matrix.refuse_faults(rows, *_score(stored, indices, self._model, self._by_place, scratch, p))
        return p


@kernel
def _score(
    stored: Stored,
    indices: Array | None,
    model: tuple[Bytes, Codec, Floats],
    by_place: Floats,
    scratch: tuple[Entries, Features, Floats, Floats],
    p: Floats,
) -> tuple[int, int]:
    """Returns as `copy_rows` does. A column that a row has twice needs no merging, since a margin is a sum."""
    (state, codec, rates), (tile, features, weights, base), first = model, scratch, signed(0)
    while first < len(p):
        end, found = copy_rows(stored, indices, first, tile)
        if found & FAULTY:
            return end, found
        places = tile.places[: tile.offsets[end - first]]
        if len(by_place):
            for i in range(len(places)):
                weights[i] = by_place[np.uint64(peek_singly(np.uint32, address_of(places) + 4 * i))]
        else:
            read_variant(state, places, codec, rates, 0, weights, weights[:0])
        combine_plainly(features, weights, base, p[first:end])
        first = end
    return first, 0
