"""Keys to state rows: an open-addressing table whose buckets are cache lines.

A bucket holds five keys and then their five rows, 0 in an empty slot. A full one spills into the next.
Rows are handed out in order of arrival, so the common features sit together in the cache.
"""

import math

import numpy as np

from clickodds.compiled import Array, Keys, aligned_zeros, helper, kernel
from clickodds.compiled.memory import (
    Address,
    Word,
    address_of,
    count_ones,
    peek,
    poke,
    prefetch,
    signed,
    trailing_zeros,
    wide_product,
)
from clickodds.compiled.vectors import bit_mask, load
from clickodds.features.hashing import INTERCEPT_KEY

ABSENT = 0  # the row of every unknown key. Its state stays zero
INTERCEPT_ROW = 1
FIRST_ROW = 5  # rows 2 to 4 have no key: they give the intercept room to be wider than other features
MAX_ROWS = 2**32 - 1
AHEAD = 160  # features to fetch before they are needed. Most are in the cache, so few are in flight
WINDOW = 256  # keys that are probed at once

_SLOTS, _LOAD = 5, 4  # a bucket's keys at most, and at most on average
_ROWS_AT, _BUCKET = 40, 64
BYTES_PER_KEY = _BUCKET // _LOAD


class KeyIndex:
    def __init__(self, capacity: int, keys: Keys | None = None) -> None:
        """Room for `capacity` rows, of which the first hold `keys`, in the form that `keys()` gives."""
        if keys is None:
            keys = np.zeros(FIRST_ROW, np.uint64)
            keys[INTERCEPT_ROW] = INTERCEPT_KEY
        self.capacity = capacity
        self.buckets: Keys = aligned_zeros(8 * math.ceil(capacity / _LOAD), np.uint64)
        self.size = len(keys)  # rows in use
        _insert_all(self.buckets, np.require(keys, requirements="W"))

    def keys(self) -> Keys:
        """The key of each row in use."""
        keys = np.zeros(self.size, np.uint64)
        _list_keys(self.buckets, keys)
        return keys


@helper
def home(buckets: Keys, key: Word) -> Address:
    return int(address_of(buckets) + _BUCKET * signed(wide_product(key, np.uint64(len(buckets) >> 3))[0]))


@helper
def _next(buckets: Keys, bucket: Address) -> Address:
    return int(
        bucket + _BUCKET if bucket + _BUCKET < address_of(buckets) + 8 * len(buckets) else address_of(buckets)
    )


@helper
def _count(bucket: Address) -> int:
    return signed(count_ones(bit_mask(load(np.uint32, 16, bucket) != ABSENT) >> np.uint64(_ROWS_AT // 4)))


@helper
def find(buckets: Keys, key: Word) -> int:
    bucket = home(buckets, key)
    while True:
        found = bit_mask(load(np.uint64, 8, bucket) == key) & np.uint64(2**_SLOTS - 1)
        if found:
            return signed(peek(np.uint32, bucket + _ROWS_AT + 4 * trailing_zeros(found)))
        if _count(bucket) < _SLOTS:
            return ABSENT
        bucket = _next(buckets, bucket)


@helper
def insert(buckets: Keys, key: Word, row: int) -> None:
    bucket = home(buckets, key)
    while _count(bucket) == _SLOTS:
        bucket = _next(buckets, bucket)
    count = _count(bucket)
    poke(np.uint64, bucket + 8 * count, key)
    poke(np.uint32, bucket + _ROWS_AT + 4 * count, row)


@helper
def probe(buckets: Keys, keys: Keys, rows: Array, start: int, last: int) -> int:
    """Look for a window of keys, without a branch, in their home buckets only. Returns where it ends."""
    end = min(start + WINDOW, last)
    ahead = np.uint64(min(AHEAD, last - end))
    for i in range(np.uint64(start), np.uint64(end)):
        prefetch(home(buckets, keys[i + ahead]))
        bucket = home(buckets, keys[i])
        slot = trailing_zeros(bit_mask(load(np.uint64, 8, bucket) == keys[i]) | np.uint64(1 << _SLOTS))
        rows[i] = peek(np.uint32, bucket + _ROWS_AT + 4 * slot)  # past the slots there is always ABSENT
    return end


@kernel
def find_rows(buckets: Keys, keys: Keys, rows: Array) -> None:
    for start in range(0, len(rows), WINDOW):
        for i in range(np.uint64(start), np.uint64(probe(buckets, keys, rows, start, len(rows)))):
            if rows[i] == ABSENT:
                rows[i] = find(buckets, keys[i])


@kernel
def _insert_all(buckets: Keys, keys: Keys) -> None:
    # In row order, so that the earliest and commonest keys are the ones that stay in their home bucket.
    insert(buckets, keys[INTERCEPT_ROW], INTERCEPT_ROW)
    for row in range(FIRST_ROW, len(keys)):
        prefetch(home(buckets, keys[min(row + AHEAD // 4, len(keys) - 1)]))
        insert(buckets, keys[row], row)


@kernel
def _list_keys(buckets: Keys, keys: Keys) -> None:
    """An empty slot gives the row ABSENT the key 0."""
    for bucket in range(address_of(buckets), address_of(buckets) + 8 * len(buckets), _BUCKET):
        later = min(bucket + 8 * _BUCKET, address_of(buckets) + 8 * len(buckets) - _BUCKET)
        for slot in range(_SLOTS):
            prefetch(address_of(keys) + 8 * signed(peek(np.uint32, later + _ROWS_AT + 4 * slot)))
            keys[peek(np.uint32, bucket + _ROWS_AT + 4 * slot)] = peek(np.uint64, bucket + 8 * slot)
