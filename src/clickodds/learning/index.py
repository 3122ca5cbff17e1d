"""Keys to state rows: an open-addressing table whose buckets are cache lines.

A bucket holds five keys and then their five rows, 0 in an empty slot. A full one spills into the next.
Rows are handed out in order of arrival, so the common features sit together in the cache.

Their buckets lie far apart, though. So look-ups start at a small table in front, which has the earliest keys:
the top 16 bits choose a slot, and it holds the other 48 and then the row.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clickodds.compiled import Array, Ints, Keys, aligned_zeros, empty, helper, kernel
from clickodds.compiled.arrays import fault_in_soon, used_up
from clickodds.compiled.memory import (
    Address,
    Word,
    address_of,
    count_ones,
    peek,
    peek_singly,
    poke,
    prefetch,
    seldom,
    signed,
    trailing_zeros,
)
from clickodds.compiled.places import STREAMED
from clickodds.compiled.vectors import bit_mask, load
from clickodds.features.hashing import INTERCEPT_KEY

ABSENT = 0  # the row of every unknown key. Its state stays zero
INTERCEPT_ROW = 1
FIRST_ROW = 5  # rows 2 to 4 have no key: they give the intercept room to be wider than other features
MAX_ROWS = 2**31 - 1
AHEAD = 160  # features to fetch before they are needed. Most are in the cache, so few are in flight

_SLOTS, _LOAD = 5, 4  # a bucket's keys at most, and at most on average
_ROWS_AT, _BUCKET = 40, 64
BYTES_PER_KEY = _BUCKET // _LOAD
_FRONT_BITS, _FRONT_SHIFT, _FRONT_ROWS, _ONE = np.array([16, 48, 2**16, 1], np.uint64)
_IN_FLIGHT = 8  # cache misses
_SHARED = 1 << 20  # keys, above which two threads list them
_AT_ONCE = 2048  # keys whose buckets stay in the cache
_NO_KEYS = np.zeros(8, np.uint64)  # one empty bucket


class Lookup(NamedTuple):
    buckets: Keys
    front: Keys  # filled in by the look-ups themselves


class KeyIndex:
    def __init__(self, capacity: int, keys: Keys | None = None) -> None:
        """Room for `capacity` rows, of which the first hold `keys`, in the form that `keys()` gives."""
        if keys is None:
            keys = np.zeros(FIRST_ROW, np.uint64)
            keys[INTERCEPT_ROW] = INTERCEPT_KEY
        self.capacity = self.room = capacity  # its owner may hold `capacity` below the `room`
        self.buckets: Keys = aligned_zeros(8 * math.ceil(capacity / _LOAD), np.uint64, dense=True)
        self.size = len(keys)  # rows in use
        _insert_all(self.buckets, np.require(keys, requirements="W"))

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.buckets, aligned_zeros(int(_FRONT_ROWS), np.uint64))

    @property
    def front_only(self) -> Lookup:
        """For keys that are likely to be new, which the buckets would be slow to confirm."""
        return Lookup(_NO_KEYS, self.lookup.front)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lookup"}

    def resized(self, capacity: int) -> KeyIndex:
        """Another, which uses this up. Buckets are in the order of their keys, so both are walked once."""
        index = KeyIndex(capacity, np.zeros(0, np.uint64))
        index.size, index.lookup = self.size, Lookup(index.buckets, self.lookup.front)
        scale = len(index.buckets) / len(self.buckets)
        for start, part in used_up(self.buckets):
            fault_in_soon(index.buckets[int(scale * (start + len(part))) :][: int(scale * len(part))])
            _move(part, index.buckets)
        return index

    def rows_of(self, keys: Keys, *, thorough: bool = True) -> Array:
        """Unless it is `thorough`, the few keys that spilled from their buckets are ABSENT."""
        rows = empty(len(keys), np.uint32)
        find_rows(self.lookup, keys, rows, np.empty((_AT_ONCE, 2), np.int64), thorough)
        return rows

    def keys(self) -> Keys:
        """The key of each row in use."""
        keys = np.zeros(self.size, np.uint64)
        if self.size >= _SHARED:
            halves = np.split(self.buckets, [len(self.buckets) // 16 * 8])
            with suppress(RuntimeError), ThreadPoolExecutor(2) as pool:  # no thread starts while Python exits
                list(pool.map(_list_keys, halves, [keys, keys]))
                return keys
        _list_keys(self.buckets, keys)
        return keys


@helper
def home(buckets: Keys, key: Word) -> Address:
    number = (key >> np.uint64(32)) * np.uint64(len(buckets) >> 3) >> np.uint64(32)
    return int(address_of(buckets) + _BUCKET * signed(number))


@helper
def _next(buckets: Keys, bucket: Address) -> Address:
    return int(
        bucket + _BUCKET if bucket + _BUCKET < address_of(buckets) + 8 * len(buckets) else address_of(buckets)
    )


@helper
def _count(bucket: Address) -> int:
    return signed(count_ones(bit_mask(load(np.uint32, 16, bucket) != ABSENT) >> np.uint64(_ROWS_AT // 4)))


@helper
def _is_full(bucket: Address) -> bool:
    return bool(peek(np.uint32, bucket + _ROWS_AT + 4 * (_SLOTS - 1)) != ABSENT)


@helper
def search(buckets: Keys, key: Word) -> tuple[int, Address]:
    """A key's row, and the bucket that has it or else has room for it."""
    bucket = home(buckets, key)
    while True:
        row = signed(_row_in(bucket, key))
        if (row != ABSENT) | (not _is_full(bucket)):
            return row, bucket
        bucket = _next(buckets, bucket)


@helper
def find(buckets: Keys, key: Word) -> int:
    return search(buckets, key)[0]


@helper
def put(bucket: Address, key: Word, row: int) -> None:
    count = 0
    for slot in range(_SLOTS - 1):  # not `_count`: its wide load would wait for the last insert's stores
        count += peek_singly(np.uint32, bucket + _ROWS_AT + 4 * slot) != ABSENT
    poke(np.uint64, bucket + 8 * count, key)
    poke(np.uint32, bucket + _ROWS_AT + 4 * count, row)


@helper
def _insert(buckets: Keys, key: Word, row: int) -> None:
    bucket = home(buckets, key)
    while _is_full(bucket):
        bucket = _next(buckets, bucket)
    put(bucket, key, row)


@helper
def _row_in(bucket: Address, key: Word) -> Word:
    slot = trailing_zeros(bit_mask(load(np.uint64, 8, bucket) == key) | np.uint64(1 << _SLOTS))
    return peek(np.uint32, bucket + _ROWS_AT + 4 * slot)  # past the slots there is always ABSENT


@helper
def absent_among(rows: Array, first: int, end: int) -> Word:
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
def fetch_spills(buckets: Keys, key: Word) -> None:
    """Once a key's home is in the cache, start fetching the buckets that it may have spilled to."""
    bucket = home(buckets, key)
    step = _BUCKET * _is_full(bucket)
    prefetch(bucket + step)
    prefetch(bucket + 2 * step)


@helper
def _look_in_front(front: Keys, keys: Address, rows: Address, count: int) -> None:
    for i in range(count):
        key = peek_singly(np.uint64, keys + 8 * i)
        row = front[key >> _FRONT_SHIFT] ^ key << _FRONT_BITS
        poke(np.uint32, rows + 4 * i, np.uint32(row if row < _FRONT_ROWS else 0))


@helper
def _look_in_home(index: Lookup, key: Word) -> Word:
    """ABSENT for a key that spilled. An early key goes to the front, unless an earlier one has its slot."""
    row = np.uint64(_row_in(home(index.buckets, key), key))
    if seldom(row - _ONE < (index.front[key >> _FRONT_SHIFT] - _ONE & _FRONT_ROWS - _ONE)):
        index.front[key >> _FRONT_SHIFT] = key << _FRONT_BITS | row
    return row


@kernel
def probe(index: Lookup, keys: Keys, rows: Array, start: int, end: int, absent: Ints) -> int:
    """Find the rows of most of `keys[start:end]`. Lists the place and key of the others in `absent`, and counts them.

    It may run while another thread inserts: a row that it gives is right, and a half-written one is ABSENT.
    """
    queue, listed, done, count = address_of(absent), 0, 0, 0  # of those that are not in front
    for first in range(start, end, 64):
        own, places = address_of(keys) + 8 * first, address_of(rows) + 4 * first
        for line in range(0, 256, 64):
            prefetch(own + 4096 + 2 * line)
            prefetch(own + 4096 + 2 * line + 64)
            prefetch(places + 2048 + line)
        if first + 64 <= end:  # a constant count is unrolled
            _look_in_front(index.front, own, places, 64)
        else:
            _look_in_front(index.front, own, places, end - first)
        left, due = absent_among(rows, first, end), listed - _IN_FLIGHT
        while left:
            i, left = trailing_zeros(left), left & left - _ONE
            prefetch(home(index.buckets, peek(np.uint64, own + 8 * i)))
            poke(np.int64, queue + 16 * listed, first + i)
            listed += 1
        while done < (due if first + 64 < end else listed):
            i = np.uint64(peek(np.int64, queue + 16 * done))
            rows[i] = row = _look_in_home(index, keys[i])
            poke(np.uint64, queue + 16 * count, i)
            poke(np.uint64, queue + 16 * count + 8, keys[i])
            done, count = done + 1, count + (row == ABSENT)
    return count


@kernel
def find_rows(index: Lookup, keys: Keys, rows: Array, absent: Ints, thorough: bool) -> None:
    """`absent` is scratch for as many keys as are to be looked up at once."""
    for start in range(0, len(keys), len(absent)):
        count = probe(index, keys, rows, start, min(start + len(absent), len(keys)), absent)
        for at in range(count * thorough):
            fetch_spills(index.buckets, np.uint64(absent[min(at + _IN_FLIGHT, count - 1), 1]))
            rows[absent[at, 0]] = find(index.buckets, np.uint64(absent[at, 1]))


@kernel
def _insert_all(buckets: Keys, keys: Keys) -> None:
    # In row order, so that the earliest and commonest keys are the ones that stay in their home bucket.
    if len(keys):
        _insert(buckets, keys[INTERCEPT_ROW], INTERCEPT_ROW)
    for row in range(FIRST_ROW, len(keys)):
        prefetch(home(buckets, keys[min(row + AHEAD // 4, len(keys) - 1)]))
        _insert(buckets, keys[row], row)


@kernel
def _move(old: Keys, buckets: Keys) -> None:
    for bucket in range(address_of(old), address_of(old) + 8 * len(old), _BUCKET):
        prefetch(bucket + STREAMED)
        prefetch(home(buckets, peek(np.uint64, bucket)) + STREAMED)
        for slot in range(_count(bucket)):
            _insert(
                buckets, peek(np.uint64, bucket + 8 * slot), peek(np.uint32, bucket + _ROWS_AT + 4 * slot)
            )


@kernel
def _list_keys(buckets: Keys, keys: Keys) -> None:
    """An empty slot gives the row ABSENT the key 0."""
    for bucket in range(address_of(buckets), address_of(buckets) + 8 * len(buckets), _BUCKET):
        later = min(bucket + 8 * _BUCKET, address_of(buckets) + 8 * len(buckets) - _BUCKET)
        for slot in range(_SLOTS):
            prefetch(address_of(keys) + 8 * signed(peek(np.uint32, later + _ROWS_AT + 4 * slot)))
            keys[peek(np.uint32, bucket + _ROWS_AT + 4 * slot)] = peek(np.uint64, bucket + 8 * slot)
