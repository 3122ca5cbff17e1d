"""Subsampling: every query with a click, and a share of the others at a weight that makes up for the rest.

A row with no query id is a query of its own, and is kept by a hash of its number.
"""

import numpy as np

from clickodds.compiled import Flags, Ints, Keys, kernel
from clickodds.features.examples import Examples, Rows
from clickodds.features.hashing import missing_key_of, random_word, uniform
from clickodds.spec import Spec


def may_keep(spec: Spec, first_number: int, rows: Rows) -> Flags:
    """The rows of a batch that are worth encoding. With queries, `rows.number` becomes the query's.

    The first and last query may go on in another batch, so they are left for `settle` to decide.
    """
    if rows.query is None:
        return (rows.label > 0) | _drawn(spec, rows, first_number)
    assert spec.query and rows.number is not None
    # Under one hash, the rows that lack an id would all be kept or all be lost.
    own_numbers = (rows.number + first_number).view(np.uint64)
    rows.query = np.where(rows.query == missing_key_of(spec.query), own_numbers, rows.query)
    rows.number = query = np.cumsum(np.diff(rows.query, prepend=rows.query[:1]) != 0)
    at_edge: Flags = (query == 0) | (query == query[-1:])
    return in_clicked_query(rows) | _drawn(spec, rows, 0) | at_edge


def in_clicked_query(rows: Rows) -> Flags:
    if rows.query is None:
        return rows.label > 0
    assert rows.number is not None
    clicked: Flags = np.bincount(rows.number, rows.label)[rows.number] > 0
    return clicked


def settle(spec: Spec, first_number: int, examples: Examples, clicked: Flags) -> Examples:
    """The sample, with its weights. `clicked` says whether each row's whole query has a click."""
    rows = examples.rows
    rows.weight = np.where(clicked, rows.weight, rows.weight / spec.subsample)
    kept = np.flatnonzero(clicked | _drawn(spec, rows, first_number))
    if len(kept) and kept[-1] - kept[0] == len(kept) - 1:  # at most the edges go, so no feature need move
        return Examples(rows.take(kept), examples.features.between(kept[0], kept[-1] + 1))
    return examples.take(kept)


def _drawn(spec: Spec, rows: Rows, first_number: int) -> Flags:
    assert rows.number is not None
    numbers: Ints = rows.number + first_number
    drawn = np.empty(len(rows), bool)
    _draw(numbers.view(np.uint64) if rows.query is None else rows.query, spec.seed, spec.subsample, drawn)
    return drawn


@kernel
def _draw(keys: Keys, seed: int, share: float, drawn: Flags) -> None:
    for i in range(len(keys)):
        drawn[i] = uniform(random_word(seed, 0, keys[i])) < share
