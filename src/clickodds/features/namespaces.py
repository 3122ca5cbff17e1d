"""The table in which a tokenizer finds each namespace's seed and column."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Ints, Keys, helper, kernel
from clickodds.compiled.memory import Address, Word, address_of, peek, poke, signed
from clickodds.features.hashing import NAME_SEED, fold, hash_text, start_hash
from clickodds.features.spelling import as_word

UNKNOWN = -1  # the column of a namespace that the spec does not have
NO_LIMIT = 2**63 - 1  # a text's padding makes every wide load safe

_DEFAULT_NAME = as_word("_")


class Namespaces(NamedTuple):
    """A hash table of namespaces by seed. Unknown ones are added as they are met."""

    entries: Ints  # seed, column (0 if empty), the latest feature to start a row's run, and rows so far
    unknown: Ints  # where each unknown name starts and ends. Its first row counts them
    sliced: Ints  # the addresses of the entries whose first key in each row is wanted
    categories: Ints  # the addresses of those that have a feature for "missing"
    recent: Ints  # 2 ** RECENT_BITS pairs: a short name as it is written, and the address of its entry


RECENT_BITS = 11
COLUMN, FIRST, PRESENT, _ENTRY = 8, 16, 24, 32  # bytes into an entry, and its size


@helper
def _entry_of(table: Namespaces, seed: Word) -> Address:
    """The namespace's entry, or the empty one where it belongs."""
    slot, mask = seed, np.uint64(len(table.entries) - 1)
    while True:
        entry = address_of(table.entries) + _ENTRY * signed(slot & mask)
        if peek(np.uint64, entry) == seed or peek(np.int64, entry + COLUMN) == 0:
            return signed(entry)
        slot += np.uint64(1)


@helper
def namespace(table: Namespaces, start: Address, end: Address) -> tuple[Word, Address]:
    """The seed and the entry of a namespace. One with no name is `_`."""
    if start < end:
        seed = hash_text(NAME_SEED, start, end - start, NO_LIMIT, False)
    else:
        seed = fold(start_hash(NAME_SEED, 1) ^ _DEFAULT_NAME)
    entry = _entry_of(table, seed)
    if peek(np.int64, entry + COLUMN) == 0 and table.unknown[0, 0] + 1 < len(table.unknown):
        met = table.unknown[0, 0] = table.unknown[0, 0] + 1
        table.unknown[met, 0], table.unknown[met, 1] = start, end
        poke(np.uint64, entry, seed)
        poke(np.int64, entry + COLUMN, UNKNOWN)
    return seed, entry


@kernel
def enter_namespaces(seeds: Keys, table: Namespaces, addresses: Ints) -> None:
    """Add the spec's columns, and note the address of each one's entry."""
    for column in range(1, len(seeds)):
        addresses[column] = _entry_of(table, seeds[column])
        poke(np.uint64, addresses[column], seeds[column])
        poke(np.int64, addresses[column] + COLUMN, column)
