"""The table in which a tokenizer finds each namespace's seed and column."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Ints, Keys, aligned_zeros, helper, kernel
from clickodds.compiled.memory import Address, Word, address_of, peek, poke, signed
from clickodds.features.hashing import NAME_SEED, NO_LIMIT, hash_text, hash_word, start_hash
from clickodds.features.spelling import as_word

MAX_NAMESPACES = 4096  # unknown ones that one batch can name
UNKNOWN = -1  # the column of a namespace that the spec does not have
RECENT_BITS = 10
COLUMN, FIRST, PRESENT, STARTS, _ENTRY = 8, 16, 24, 32, 96  # bytes into an entry, and its size

_DEFAULT_NAME = as_word("_")


class Namespaces(NamedTuple):
    """The spec's columns by number, and then the unknown namespaces as they are met.

    An entry is a seed, a column, the latest feature to start a row's run, and the rows so far; an unknown
    one has where its name starts and ends in place of the last two. Entry 0 stands for all that do not fit.
    A column's entry goes on with how the hash of a word starts, for each size from 1 to 8.
    """

    entries: Ints
    used: Ints  # one number: of the entries
    slots: Array  # a hash table of their numbers, by seed
    recent: Ints  # 2 ** RECENT_BITS short names, from bar to space, and then the address of each one's entry
    sliced: Ints  # the addresses of the entries whose first key in each row is wanted
    categories: Ints  # the addresses of those that have a feature for "missing"

    @staticmethod
    def of(seeds: Keys, sliced: list[int], categories: list[int]) -> Namespaces:
        entries = np.empty((len(seeds) + MAX_NAMESPACES, _ENTRY // 8), np.int64)
        table = Namespaces(
            entries,
            np.array([len(seeds)]),
            np.zeros(2 << len(entries).bit_length(), np.uint16),
            aligned_zeros(2 << RECENT_BITS, np.int64),
            *(entries.ctypes.data + _ENTRY * np.array(own, np.int64) for own in (sliced, categories)),
        )
        _enter(seeds, table)
        return table


@helper
def _slot_of(table: Namespaces, seed: Word) -> Word:
    """The namespace's slot, or the empty one where it belongs."""
    mask = np.uint64(len(table.slots) - 1)
    slot = seed & mask
    while table.slots[slot] and np.uint64(table.entries[table.slots[slot], 0]) != seed:
        slot = slot + np.uint64(1) & mask
    return slot


@helper
def _fill(table: Namespaces, number: int, seed: Word, column: int, third: int, fourth: int) -> None:
    entry = table.entries[number]
    entry[0], entry[1], entry[2], entry[3] = seed, column, third, fourth


@helper
def namespace(table: Namespaces, start: Address, end: Address) -> tuple[Word, Address]:
    """The seed and the entry of a namespace. One with no name is `_`."""
    if start < end:
        seed = hash_text(NAME_SEED, start, end - start, NO_LIMIT, False)
    else:
        seed = hash_word(NAME_SEED, 1, _DEFAULT_NAME)
    slot = _slot_of(table, seed)
    if not table.slots[slot] and table.used[0] < len(table.entries):
        _fill(table, table.used[0], seed, UNKNOWN, start, end)
        table.slots[slot], table.used[0] = table.used[0], table.used[0] + 1
    return seed, address_of(table.entries) + _ENTRY * signed(table.slots[slot])


@helper
def is_first(entry: Address, place: int, first: int) -> bool:
    """Whether a feature is the namespace's first in the row that starts at `first`. If so, the row is counted."""
    if peek(np.int64, entry + FIRST) >= first:
        return False
    poke(np.int64, entry + FIRST, place)
    poke(np.int64, entry + PRESENT, peek(np.int64, entry + PRESENT) + 1)
    return True


@kernel
def _enter(seeds: Keys, table: Namespaces) -> None:
    _fill(table, 0, seeds[0], UNKNOWN, 0, 0)
    for column in range(1, len(seeds)):
        _fill(table, column, seeds[column], column, 0, 0)
        table.slots[_slot_of(table, seeds[column])] = column
        for size in range(1, 9):
            table.entries[column, STARTS // 8 + size - 1] = start_hash(seeds[column], size)
