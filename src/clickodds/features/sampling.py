"""Subsampling: every query with a click, and a share of the others at a weight that makes up for the rest.

With no query column, each row is a query and is kept by a hash of its number.
"""

import numpy as np

from clickodds.compiled import Flags, Ints, Keys, kernel
from clickodds.features.examples import Examples, Rows
from clickodds.features.hashing import random_word, uniform
from clickodds.spec import Spec


def may_keep(spec: Spec, first_number: int | None, rows: Rows) -> Flags:
    """The rows of a batch that are worth encoding. With queries, `rows.number` becomes the query's.

    The first and last query may go on in another batch, so they are left for `settle` to decide.
    So is every row, if the number of the batch's first is not yet known.
    """
    if rows.query is None:
        if first_number is None:
            return np.ones(len(rows), bool)
        return (rows.label > 0) | _drawn(spec, rows, first_number)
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
    kept = clicked | _drawn(spec, rows, first_number)
    return examples if kept.all() else examples.take(np.flatnonzero(kept))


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
