"""Rows of a NumPy or SciPy matrix: by the places of their columns, or with the keys that LIBSVM text would have."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clickodds.compiled import Array, Ints, Keys, aligned_zeros, empty, kernel
from clickodds.compiled.arrays import read_only
from clickodds.compiled.memory import Word
from clickodds.errors import InputError
from clickodds.features.crosses import Crosses, add_crosses, crossed_sizes
from clickodds.features.entries import (
    ABSURD,
    FAULTY,
    FIRST_PLACE,
    INTERCEPT_PLACE,
    MOST_SEEN,
    SCALED,
    UNSORTED,
    Entries,
    Stored,
    copy_rows,
    may_repeat,
)
from clickodds.features.examples import MAX_FEATURES, TOO_MANY_FEATURES, Features, ones
from clickodds.features.hashing import INTERCEPT_KEY, column_seed
from clickodds.features.numbers import ABSURD_VALUE
from clickodds.features.outcomes import Faults
from clickodds.features.spelling import integer_key
from clickodds.features.trials import transform
from clickodds.spec.settings import Trials

type Chosen = slice | Ints  # some rows of a matrix

NAMESPACE = "_"  # the one column that a matrix is

_TABLED = 1 << 16  # up to this width, looking a key up is quicker than hashing its index


class Matrix:
    """A dense array or a CSR matrix. 0 and NaN give no feature."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self._dense = matrix, isinstance(matrix, np.ndarray)
        self.height, self.width = map(int, matrix.shape)
        if not self._dense:
            self._indices, self._values = _flat(matrix.indices), _flat(matrix.data)
        self.size = int(matrix.size)  # of the entries that are stored
        self.sizes: Array = (
            np.broadcast_to(self.width, self.height) if self._dense else np.diff(matrix.indptr)
        )
        self.longest = int(self.sizes.max())
        if self.longest >= MAX_FEATURES:
            raise InputError(f"Row {self.sizes.argmax()} of X has {TOO_MANY_FEATURES}.")
        if self.sizes.min() < 0:
            raise InputError(f"Row {self.sizes.argmin()} of X ends before it starts: its indptr is damaged.")

    def stored(self, rows: Chosen) -> tuple[Stored, Array | None]:
        """The rows and their indices, as `copy_rows` takes them."""
        if not self._dense:
            bounds = self._matrix.indptr
            starts, ends = bounds[:-1][rows].astype(np.int64), bounds[1:][rows].astype(np.int64)
            return Stored(starts, ends, self._values, self.width), self._indices
        values = _flat(self._matrix[rows])
        starts = np.arange(0, len(values), self.width)
        return Stored(starts, starts + self.width, values, self.width), None

    def entries(self, rows: Chosen, dtype: DTypeLike) -> Entries:
        """With places of this `dtype`, none twice in a row."""
        stored, indices = self.stored(rows)
        out = Entries.allocate(len(stored.starts), int((stored.ends - stored.starts).sum()), dtype)
        row, found = copy_rows(stored, indices, 0, out)
        self.refuse_faults(rows, row, found)
        if found & UNSORTED and may_repeat(out, aligned_zeros(min(self.width, MOST_SEEN) // 8 + 1, np.uint8)):
            return self._merged(out)
        return out if found & SCALED else out._replace(values=ones(len(out.values).bit_length()))

    def refuse_faults(self, rows: Chosen, row: int, found: int) -> None:
        """Given what `copy_rows` gave for these `rows`."""
        if found & FAULTY:
            absurd = f"infinity or {ABSURD_VALUE}. Scale it, or give a frame"
            raise self._fault(rows, row, absurd if found & ABSURD else "an index outside its columns")

    def features(self, rows: Chosen, crosses: Crosses | None, trials: Trials) -> Features:
        offsets, places, values = self.entries(rows, np.uint64)
        columns = (places != INTERCEPT_PLACE).astype(np.uint16)
        features, faults = Features(offsets, self._keys_at(places[: offsets[-1]]), values, columns), Faults()
        sizes = crossed_sizes(features, crosses, faults)
        for row, cause in faults.items():
            raise self._fault(rows, row, cause)
        return transform(features if crosses is None else add_crosses(features, crosses, sizes), trials)

    def _keys_at(self, places: Keys) -> Keys:
        if self.width > min(_TABLED, self.size):
            return keys_at(places)
        return self._keys.take(places.view(np.int64), out=empty(len(places), np.uint64), mode="wrap")

    @cached_property
    def _keys(self) -> Keys:
        return keys_at(np.arange(FIRST_PLACE + self.width))

    def _merged(self, entries: Entries) -> Entries:
        offsets, places, values = entries
        shape = len(offsets) - 1, FIRST_PLACE + self.width
        summed = type(self._matrix)((values[: offsets[-1]], places[: offsets[-1]], offsets), shape, copy=True)
        summed.sum_duplicates()
        offsets[:], places[: summed.nnz], values[: summed.nnz] = summed.indptr, summed.indices, summed.data
        return entries

    def _fault(self, rows: Chosen, row: int, cause: str) -> InputError:
        return InputError(f"Row {np.arange(self.height)[rows][row]} of X has {cause}.")


def _flat(array: Array) -> Array:
    return read_only(np.ascontiguousarray(array).reshape(-1))


def keys_at(places: Array) -> Keys:
    keys = empty(len(places), np.uint64)
    _hash_places(column_seed(NAMESPACE), np.asarray(places, np.uint64), keys)
    return keys


@kernel
def _hash_places(seed: Word, places: Keys, keys: Keys) -> None:
    for i in range(len(keys)):
        place = places[i]
        is_column = place != INTERCEPT_PLACE
        keys[i] = integer_key(seed, place - np.uint64(FIRST_PLACE), False) if is_column else INTERCEPT_KEY
