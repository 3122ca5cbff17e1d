"""What each row adds to the metrics. It is worked out once, and then summed for every slicing."""

import math
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Floats, Keys, helper, kernel
from clickodds.compiled.memory import Word, reinterpret, wide_product

# A row's terms: these three, then PREDICTED, LOSS and SQUARED for each model in turn.
WEIGHT, CLICKS, ROWS = 0, 1, 2
PREDICTED, LOSS, SQUARED = 3, 4, 5
PER_MODEL = 3

# Each query is dealt at random to one of these groups, and sums are kept for each group. The groups are
# independent samples of the log, so their spread gives an interval for any pair of models.
GROUPS = 32

# Slices rank their scores in bins that split each doubling of p, and above one half of 1 - p, evenly.
OCTAVES_BELOW, OCTAVES_ABOVE = 16, 8
OCTAVES = OCTAVES_BELOW + OCTAVES_ABOVE

HALF = int(np.float64(0.5).view(np.int64))
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SALT = np.uint64(0xD6E8FEB86659FD93)
_SMALLEST = float(np.finfo(np.float64).eps)  # a certain and wrong score costs 36, not infinity


class Terms(NamedTuple):
    """A run of rows, ready to be summed."""

    first: int  # how many rows came before
    values: Floats  # [row, term]
    groups: Array  # [row] uint16
    bins: Array  # [row, model] uint16


def term_count(models: int) -> int:
    """The terms of a row, padded to whole cache lines."""
    return -(-(PREDICTED + PER_MODEL * models) // 8) * 8


def model_terms(model: int) -> slice:
    return slice(PREDICTED + PER_MODEL * model, PREDICTED + PER_MODEL * (model + 1))


@helper
def score_code(p: float) -> int:
    """An integer that rises with p. Dropping its low bits bins scores as finely near 1 as near 0."""
    distance: int = reinterpret(np.int64, abs(min(p, 1.0 - p)))
    return distance if p <= 0.5 else 2 * HALF - distance


@helper
def _mix(word: Word) -> Word:
    high, low = wide_product(word ^ _SALT, word * GOLDEN + _SALT)
    return high ^ low


@kernel
def deal_rows(label: Floats, weight: Floats, query: Keys, first: int, position: Keys, groups: Array) -> None:
    """Give each row its query's group. With no `query` keys, each row is a query.

    `position` carries over the count of queries, the last query's key and the digest of the rows.
    """
    queries, last, digest = position[0], position[1], position[2]
    for row in range(len(label)):
        number = np.uint64(first + row)
        key = query[row] if len(query) else number
        queries += np.uint64((key != last) | (first + row == 0))
        last = key
        groups[row] = _mix(queries) % np.uint64(GROUPS)
        outcome = reinterpret(np.uint64, label[row] + 0.0) * GOLDEN + reinterpret(np.uint64, weight[row])
        digest += _mix(outcome ^ (number * _SALT))
    position[0], position[1], position[2] = queries, last, digest


@kernel
def find_likelihoods(label: Floats, p: Floats, out: Floats) -> None:
    """The probability given to each row's commoner outcome, for NumPy to take the logarithm of."""
    if p.shape[1] == 1:  # with a constant count, the loop over rows is the one that is vectorised
        _find_likelihoods(label, p, out, 1)
    else:
        _find_likelihoods(label, p, out, p.shape[1])


@helper
def _find_likelihoods(label: Floats, p: Floats, out: Floats, models: int) -> None:
    for row in range(len(label)):
        unclicked = np.float64(label[row] < 0.5)
        for model in range(models):
            at = row * models + model
            out.flat[at] = max(abs(p.flat[at] - unclicked), _SMALLEST)


@kernel
def find_terms(
    label: Floats, weight: Floats, p: Floats, logs: Floats, fineness: int, values: Floats, bins: Array
) -> None:
    """Fill in `Terms`, with 2 ** `fineness` bins an octave.

    A label y counts as y of a clicked impression and 1 - y of an unclicked one.
    """
    if p.shape[1] == 1:
        _find_terms(label, weight, p, logs, values, 1)
    else:
        _find_terms(label, weight, p, logs, values, p.shape[1])
    shift = 52 - fineness
    lowest = (HALF >> shift) - (OCTAVES_BELOW << fineness)
    for at in range(p.size):
        bins.flat[at] = min(max((score_code(p.flat[at]) >> shift) - lowest, 0), (OCTAVES << fineness) - 1)


@helper
def _find_terms(label: Floats, weight: Floats, p: Floats, logs: Floats, values: Floats, models: int) -> None:
    for row in range(len(label)):
        y, w = label[row], weight[row]
        rarer = min(y, 1.0 - y)
        values[row, WEIGHT], values[row, CLICKS], values[row, ROWS] = w, w * y, 1.0
        for model in range(models):
            score, log = p[row, model], logs[row, model]
            if rarer > 0.0:
                log += rarer * (math.log(max(score if y < 0.5 else 1.0 - score, _SMALLEST)) - log)
            at = np.uint64(PER_MODEL * model)
            values[row, at + np.uint64(PREDICTED)] = w * score
            values[row, at + np.uint64(LOSS)] = -w * log
            values[row, at + np.uint64(SQUARED)] = w * ((score - y) ** 2 + y * (1.0 - y))
