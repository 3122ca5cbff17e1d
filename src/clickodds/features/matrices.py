"""Rows of a NumPy or SciPy matrix to features, with the keys that the same LIBSVM text would have."""

from typing import Any

import numpy as np

from clickodds.compiled import Array, Ints, Keys, helper, kernel
from clickodds.compiled.memory import Word, address_of, prefetch
from clickodds.errors import InputError
from clickodds.features.crosses import Crosses, add_crosses, crossed_sizes, merge_repeats
from clickodds.features.examples import MAX_FEATURES, TOO_MANY_FEATURES, Features
from clickodds.features.hashing import INTERCEPT_KEY, column_seed
from clickodds.features.numbers import ABSURD_VALUE, MAX_VALUE
from clickodds.features.outcomes import Faults
from clickodds.features.spelling import integer_key
from clickodds.features.trials import transform
from clickodds.spec.settings import Trials

NAMESPACE = "_"  # the one column that a matrix is

_AHEAD = 8  # rows
_TABLED = 1 << 16  # up to this width, looking a key up is quicker than hashing its index


class Matrix:
    """A dense array or a CSR matrix of floats. 0 and NaN give no feature."""

    def __init__(self, matrix: Any) -> None:
        self._dense, self._seed = isinstance(matrix, np.ndarray), column_seed(NAMESPACE)
        rows, width = matrix.shape
        self._matrix, self._may_repeat = matrix, not (self._dense or matrix.has_canonical_format)
        self.sizes: Ints = np.full(rows, width) if self._dense else np.diff(matrix.indptr)  # at most
        self._keys = index_keys(width if self._dense or width <= _TABLED else 0)
        values = matrix if self._dense else matrix.data
        if max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)) > MAX_VALUE:
            raise InputError(f"X has infinity or {ABSURD_VALUE}. Scale it, or give a frame.")
        if self.sizes.max(initial=0) > MAX_FEATURES:
            raise InputError(f"Row {self.sizes.argmax()} of X has {TOO_MANY_FEATURES}.")

    def features(self, rows: Ints, crosses: Crosses | None, trials: Trials) -> Features:
        features, faults = self._stored(rows), Faults()
        if self._may_repeat:
            merge_repeats(features, faults)
        sizes = crossed_sizes(features, crosses, faults)
        for row, cause in faults.items():
            raise InputError(f"Row {rows[row]} of X has {cause}.")
        return transform(features if crosses is None else add_crosses(features, crosses, sizes), trials)

    def _stored(self, rows: Ints) -> Features:
        """A sparse row that has an index twice has its key twice."""
        matrix, out = self._matrix, Features.allocate(len(rows), int(self.sizes[rows].sum()) + len(rows) + 1)
        if self._dense:
            _dense_rows(np.ascontiguousarray(matrix[rows]), self._keys, out)
        else:
            starts, ends = matrix.indptr[rows], matrix.indptr[rows + 1]
            _sparse_rows(starts, ends, matrix.indices, matrix.data, self._seed, self._keys, out)
        return out


def index_keys(width: int) -> Keys:
    """The key of each column of a matrix."""
    keys = np.empty(width, np.uint64)
    _hash_indices(column_seed(NAMESPACE), keys)
    return keys


@kernel
def _hash_indices(seed: Word, keys: Keys) -> None:
    for index in range(len(keys)):
        keys[index] = integer_key(seed, np.uint64(index), False)


@kernel
def _dense_rows(values: Array, keys: Keys, out: Features) -> None:
    end = np.uint64(0)
    for row in range(len(values)):
        out.keys[end], out.values[end], out.columns[end] = INTERCEPT_KEY, 1, 0
        end += np.uint64(1)
        for index in range(len(keys)):
            out.keys[end], out.values[end], out.columns[end] = keys[index], values[row, index], 1
            end += np.uint64(abs(values[row, index]) > 0)
        out.offsets[row + 1] = end


@kernel
def _sparse_rows(
    starts: Array, ends: Array, indices: Array, values: Array, seed: Word, keys: Keys, out: Features
) -> None:
    end = np.uint64(0)
    for row in range(len(starts)):
        if row + _AHEAD < len(starts):  # shuffled rows lie far apart
            _fetch(indices, starts[row + _AHEAD], ends[row + _AHEAD])
            _fetch(values, starts[row + _AHEAD], ends[row + _AHEAD])
        out.keys[end], out.values[end], out.columns[end] = INTERCEPT_KEY, 1, 0
        end += np.uint64(1)
        for at in range(np.uint64(starts[row]), np.uint64(ends[row])):
            index = np.uint64(indices[at])
            key = keys[index] if index < np.uint64(len(keys)) else integer_key(seed, index, False)
            out.keys[end], out.values[end], out.columns[end] = key, values[at], 1
            end += np.uint64(abs(values[at]) > 0)
        out.offsets[row + 1] = end


@helper
def _fetch(array: Array, start: int, end: int) -> None:
    for offset in range(start * array.itemsize, end * array.itemsize + 63, 64):
        prefetch(address_of(array) + offset)
