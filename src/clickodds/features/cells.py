"""Kernels over one Arrow column. Text is given as its offsets and its bytes."""

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, Ints, Keys, kernel
from clickodds.compiled.memory import Word, address_of
from clickodds.features.hashing import missing_key
from clickodds.features.numbers import bucket_key, read_number
from clickodds.features.spelling import integer_key, signed_key, text_key
from clickodds.features.splitting import split_items, split_words
from clickodds.features.times import time_keys


@kernel
def hash_texts(seed: Word, offsets: Array, data: Bytes, keys: Keys) -> None:
    base = address_of(data)
    for i in range(len(keys)):
        keys[i] = text_key(seed, base + offsets[i], base + offsets[i + 1], base + len(data))


@kernel
def hash_integers(seed: Word, numbers: Ints, signed: bool, keys: Keys) -> None:
    for i in range(len(keys)):
        keys[i] = signed_key(seed, numbers[i]) if signed else integer_key(seed, np.uint64(numbers[i]), False)


@kernel
def hash_buckets(seed: Word, numbers: Floats, keys: Keys) -> None:
    for i in range(len(keys)):
        keys[i] = bucket_key(seed, numbers[i])


@kernel
def hash_times(seed: Word, seconds: Floats, hours: Keys, weekdays: Keys) -> None:
    for i in range(len(seconds)):
        hours[i], weekdays[i] = time_keys(seed, seconds[i] if np.isfinite(seconds[i]) else 0.0)


@kernel
def mark_nulls(seed: Word, valid: Bytes, first_bit: int, keys: Keys) -> None:
    for i in range(len(keys)):
        bit = np.uint64(first_bit + i)
        present = np.uint64(valid[bit >> np.uint64(3)] >> (bit & np.uint64(7)) & np.uint64(1))
        keys[i] = keys[i] & -present | missing_key(seed) & ~-present


@kernel
def count_present(seed: Word, keys: Keys) -> int:
    count = 0
    for i in range(len(keys)):
        count += keys[i] != missing_key(seed)
    return count


@kernel
def look_up_codes(codes: Array, table: Keys, keys: Keys) -> None:
    """A null's code may be anything, so codes are clipped."""
    last = np.uint64(len(table) - 1)
    for i in range(len(keys)):
        keys[i] = table[min(np.uint64(codes[i]), last)]


@kernel
def parse_numbers(offsets: Array, data: Bytes, point: int, numbers: Floats) -> None:
    base = address_of(data)
    for i in range(len(numbers)):
        numbers[i] = read_number(base + offsets[i], base + offsets[i + 1], point)


@kernel
def split_texts(seed: Word, offsets: Array, data: Bytes, words: bool, starts: Ints, keys: Keys) -> None:
    base = address_of(data)
    starts[0] = 0
    for i in range(len(starts) - 1):
        start, end, limit = base + offsets[i], base + offsets[i + 1], base + len(data)
        if words:
            starts[i + 1] = split_words(seed, start, end, limit, keys, starts[i])
        else:
            starts[i + 1] = split_items(seed, start, end, limit, keys, starts[i])
