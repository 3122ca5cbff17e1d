"""Which new features get a state row: all, each sighting with a probability, or those seen often enough.

The Bloom filters count in unary: the k-th sighting of a key enters (key, k). A filter never forgets
what it holds, so a feature may be admitted early by chance but never late. They form a rolling set:
when the newest is full a larger one opens, and the oldest goes once the others cover the window.
"""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Floats, Ints, Keys, helper, kernel
from clickodds.compiled.memory import Word, address_of, prefetch, signed, wide_product
from clickodds.features.hashing import fold, pair, random_word, uniform
from clickodds.learning.index import ABSENT, fetch_spills, home, put, search
from clickodds.spec import Spec, parse_size

_BITS_PER_ENTRY = 12
_AHEAD = 12  # absent features, each of which misses the cache
_FIRST_FILTER = 4096  # entries
_SHARE_OF_LIMIT = 0.15  # of memory.limit, at most


class Gate(NamedTuple):
    """An admission rule in the form that the kernel reads."""

    probability: float
    seed: int
    levels: int  # sightings to pass over; 0 for no filters
    words: Keys  # the filters, oldest first
    bounds: Ints  # where each starts and ends
    room: Ints  # one number: the entries that the newest can still take


class Admission:
    def __init__(self, spec: Spec, state: dict[str, Array] | None = None) -> None:
        memory = spec.memory
        self._window = memory.admit_window if memory.admission == "bloom" else 0
        if memory.limit and self._window:
            affordable = (parse_size(memory.limit) or 0) * _SHARE_OF_LIMIT * 8 / _BITS_PER_ENTRY / 2
            self._window = min(self._window, int(affordable))
        state = state or {
            "words": np.zeros(0, np.uint64),
            "bounds": np.zeros(1, np.int64),
            "room": np.zeros(1, np.int64),
        }
        self.gate = Gate(
            memory.admit_probability if memory.admission == "poisson" else 1.0,
            spec.seed,
            memory.admit_after if self._window else 0,
            *(state[name].copy() for name in ("words", "bounds", "room")),
        )

    @property
    def most_bytes(self) -> int:
        """The window, a filter that has partly left it, and the newest."""
        return 2 * self._window * _BITS_PER_ENTRY // 8

    def state(self) -> dict[str, Array]:
        return {"words": self.gate.words, "bounds": self.gate.bounds, "room": self.gate.room}

    def roll(self) -> None:
        """Open a new filter if the newest is full."""
        gate = self.gate
        if not gate.levels or gate.room[0] > 0:
            return
        held = (gate.bounds[-1] - gate.bounds) * 64 // _BITS_PER_ENTRY  # entries from each filter on
        bounds = gate.bounds[max(np.count_nonzero(held >= self._window) - 1, 0) :]
        entries = min(max(_FIRST_FILTER, 2 * int(held[0])), self._window // 2)
        words = np.append(gate.words[bounds[0] :], np.zeros(entries * _BITS_PER_ENTRY // 64, np.uint64))
        room = np.array([-(-(len(words) - (bounds[-1] - bounds[0])) * 64 // _BITS_PER_ENTRY)])
        self.gate = gate._replace(words=words, bounds=np.append(bounds - bounds[0], len(words)), room=room)


@helper
def _entry(gate: Gate, key: Word, level: int, place: int) -> tuple[int, Word]:
    """An entry is four bits of one word, so testing it costs one cache miss."""
    first, size = gate.bounds[place], gate.bounds[place + 1] - gate.bounds[place]
    mixed, bits = pair(key, level), np.uint64(0)
    word = first + signed(wide_product(mixed, np.uint64(size))[0])
    mixed = fold(mixed ^ np.uint64(size))
    for shift in range(0, 24, 6):
        bits |= np.uint64(1) << (mixed >> np.uint64(shift) & np.uint64(63))
    return word, bits


@helper
def _sightings(gate: Gate, key: Word) -> int:
    for level in range(gate.levels, 0, -1):
        found = False
        for place in range(len(gate.bounds) - 1):
            word, bits = _entry(gate, key, level, place)
            found |= gate.words[word] & bits == bits
        if found:
            return level
    return 0


@helper
def _admits(gate: Gate, key: Word, step: int) -> bool:
    seen = _sightings(gate, key)
    if seen < gate.levels:
        word, bits = _entry(gate, key, seen + 1, len(gate.bounds) - 2)
        gate.words[word] |= bits
        gate.room[0] -= 1
        return False
    return gate.probability == 1 or uniform(random_word(~gate.seed, step, key)) < gate.probability


@kernel
def assign_rows(
    buckets: Keys,
    size: int,
    capacity: int,
    gate: Gate,
    offsets: Ints,
    weight: Floats,
    step: int,
    rows: Array,
    absent: Ints,
) -> tuple[int, int, int]:
    """Find or admit the features that `probe` left `absent`, stopping before an example that might not fit.

    Returns how many examples were done, the index's new size and the new step. An example of weight 0
    is not a step and admits nothing.
    """
    at = 0
    for example in range(len(weight)):
        start, end = offsets[example], offsets[example + 1]
        learns = weight[example] > 0
        if learns and (size + end - start > capacity or (gate.levels and gate.room[0] <= 0)):
            return example, size, step
        step += learns
        while at < len(absent) and absent[at, 0] < end:
            later = min(at + _AHEAD, len(absent) - 1)
            prefetch(home(buckets, np.uint64(absent[min(later + _AHEAD, len(absent) - 1), 1])))
            prefetch(address_of(rows) + 4 * absent[later, 0])
            fetch_spills(buckets, np.uint64(absent[later, 1]))
            place, key, at = absent[at, 0], np.uint64(absent[at, 1]), at + 1
            row, bucket = search(buckets, key)
            if row == ABSENT and learns and _admits(gate, key, step):
                put(bucket, key, size)
                row, size = size, size + 1
            rows[place] = row
    return len(weight), size, step
