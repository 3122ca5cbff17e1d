"""Kernels over one Arrow column. Text is given as its offsets and its bytes."""

import numpy as np

from clickodds.compiled import Array, Bytes, Flags, Floats, Ints, Keys, kernel
from clickodds.compiled.memory import Word, address_of, signed
from clickodds.features.numbers import bucket_key
from clickodds.features.splitting import split_items, split_words
from clickodds.features.times import time_keys


@kernel
def hash_buckets(seed: Word, numbers: Floats, keys: Keys) -> None:
    for i in range(len(keys)):
        keys[i] = bucket_key(seed, numbers[i])


@kernel
def hash_times(seed: Word, seconds: Floats, hours: Keys, weekdays: Keys) -> None:
    for i in range(len(seconds)):
        hours[i], weekdays[i] = time_keys(seed, seconds[i] if np.isfinite(seconds[i]) else 0.0)


@kernel
def whole_numbers(numbers: Floats, limit: float, whole: Ints, present: Flags) -> bool:
    """Whether each that is not NaN is a whole number within ± `limit`, and so has been written to `whole`."""
    others = 0
    for i in range(len(numbers)):
        number = numbers[i] if abs(numbers[i]) <= limit else 0.0
        whole[i], present[i] = signed(number), numbers[i] == numbers[i]
        others += (numbers[i] == numbers[i]) & (np.floor(number) != numbers[i])
    return others == 0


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
