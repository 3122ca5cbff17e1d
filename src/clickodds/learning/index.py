"""Keys to state rows: an open-addressing table whose buckets are cache lines.

A bucket holds five keys and then their five rows, 0 in an empty slot. A full one spills into the next.
Rows are handed out in order of arrival, so the common features sit together in the cache.
"""

import math

import numpy as np

from clickodds.compiled import Array, Ints, Keys, aligned_zeros, helper, kernel
from clickodds.compiled.memory import (
    Address,
    Word,
    address_of,
    count_ones,
    peek,
    peek_singly,
    poke,
    prefetch,
    signed,
    trailing_zeros,
)
from clickodds.compiled.vectors import Vector, bit_mask, convert, load, store
from clickodds.features.hashing import INTERCEPT_KEY

ABSENT = 0  # the row of every unknown key. Its state stays zero
INTERCEPT_ROW = 1
FIRST_ROW = 5  # rows 2 to 4 have no key: they give the intercept room to be wider than other features
MAX_ROWS = 2**31 - 1
AHEAD = 160  # features to fetch before they are needed. Most are in the cache, so few are in flight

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
def _place(buckets: Keys, key: Word | Vector) -> Word | Vector:
    """The first word of the home bucket, of one key or of several."""
    return ((key >> np.uint64(32)) * np.uint64(np.uint32(len(buckets) >> 3)) >> np.uint64(32)) * np.uint64(8)


@helper
def home(buckets: Keys, key: Word) -> Address:
    return int(address_of(buckets) + 8 * signed(_place(buckets, key)))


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
def _row_in(bucket: Address, key: Word) -> Word:
    slot = trailing_zeros(bit_mask(load(np.uint64, 8, bucket) == key) | np.uint64(1 << _SLOTS))
    return peek(np.uint32, bucket + _ROWS_AT + 4 * slot)  # past the slots there is always ABSENT


@helper
def _look_in_homes(buckets: Keys, keys: Keys, rows: Array) -> None:
    """Look for keys, without a branch, in their home buckets only. A key that spilled is ABSENT."""
    table, places = address_of(buckets), address_of(rows)  # until a row is found, it holds its bucket's place
    for i in range(min(AHEAD, len(rows))):
        rows[i] = _place(buckets, keys[i])
        prefetch(home(buckets, keys[i]))
    end = max(len(rows) - AHEAD, 0) // 8 * 8
    for first in range(0, end, 8):
        key, row = address_of(keys) + 8 * first, places + 4 * first
        store(row + 4 * AHEAD, convert(np.uint32, _place(buckets, load(np.uint64, 8, key + 8 * AHEAD))))
        prefetch(key + 32 * AHEAD)
        for lane in range(8):
            prefetch(table + 8 * signed(peek(np.uint32, row + 4 * (AHEAD - 8 + lane))))
            bucket = table + 8 * signed(peek(np.uint32, row + 4 * lane))
            poke(np.uint32, row + 4 * lane, _row_in(bucket, peek(np.uint64, key + 8 * lane)))
    for i in range(end, len(rows)):
        rows[i] = _row_in(home(buckets, keys[i]), keys[i])


@helper
def _absent_among(rows: Array, first: int, end: int) -> Word:
    """A bit for each of the next 64 rows, up to `end`, that is ABSENT."""
    if first + 64 <= len(rows):
        absent = bit_mask(load(np.uint32, 64, address_of(rows) + 4 * first) == ABSENT)
        return absent & ~np.uint64(0) >> np.uint64(max(first + 64 - end, 0))
    absent = np.uint64(0)
    for i in range(first, end):
        absent |= np.uint64(peek_singly(np.uint32, address_of(rows) + 4 * i) == ABSENT) << np.uint64(
            i - first
        )
    return absent


@helper
def fetch(buckets: Keys, key: Word) -> None:
    """Start fetching what `find` will need for a key that is not in its home bucket."""
    prefetch(home(buckets, key))
    prefetch(home(buckets, key) + _BUCKET)


@kernel
def probe(buckets: Keys, keys: Keys, rows: Array, start: int, end: int, absent: Ints) -> int:
    """Find the rows of most of `keys[start:end]`. Lists the places of the others in `absent`, and counts them.

    It may run while another thread inserts: a row that it gives is right, and a half-written one is ABSENT.
    """
    _look_in_homes(buckets, keys[start:end], rows[start:end])
    count = 0
    for first in range(start, end, 64):
        left = _absent_among(rows, first, end)
        while left:
            absent[count], count, left = first + trailing_zeros(left), count + 1, left & left - np.uint64(1)
    return count


@kernel
def find_rows(buckets: Keys, keys: Keys, rows: Array) -> None:
    _look_in_homes(buckets, keys, rows)
    for first in range(0, len(rows), 64):
        left = _absent_among(rows, first + 4 * 64, len(rows))
        while left:
            fetch(buckets, keys[first + 4 * 64 + trailing_zeros(left)])
            left &= left - np.uint64(1)
        left = _absent_among(rows, first, len(rows))
        while left:
            i, left = first + trailing_zeros(left), left & left - np.uint64(1)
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
