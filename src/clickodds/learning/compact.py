"""FTRL in lanes under q2.13, rates from counts, or both. `variants` describes the rows."""

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper, kernel
from clickodds.compiled.memory import Address, address_of, peek, poke, prefetch
from clickodds.compiled.vectors import (
    Vector,
    convert,
    floor,
    maximum,
    minimum,
    store,
)
from clickodds.compiled.widths import Width
from clickodds.features.hashing import random_word, uniform
from clickodds.learning.ftrl import Rates, next_root, next_z, stiffness, weight_of
from clickodds.learning.index import ABSENT, INTERCEPT_ROW
from clickodds.learning.lanes import (
    Block,
    block_at,
    block_rates,
    errors_of,
    later_place,
    part_of,
    place_of,
    read,
    spread,
    vector_at,
    write,
)
from clickodds.learning.rule import Lesson
from clickodds.learning.variants import ONE, Codec, root_of_counts, z_place

SCRATCH = 40  # numbers that are kept for each feature, between predicting and updating
_X, _W, _Z, _ROOT = 0, 64, 128, 192  # where in those, in bytes, a block keeps its vectors
_ROOT_BEFORE, _ROOT_AFTER, _RANDOM = 256, 264, 272  # and where every block finds what they share
_MOST_COUNTED = 1e37  # stays inside a float32


@kernel
def learn_compact(
    state: Bytes,
    lesson: Lesson,
    codec: Codec,
    width: Width,
    settings: Floats,
    uses: Floats,
    scratch: Floats,
    p: Array,
) -> None:
    (offsets, keys, values, columns), rows, step = lesson.features, lesson.rows, lesson.step
    for example in range(len(p)):
        start, end = np.uint64(offsets[example]), np.uint64(offsets[example + 1])
        label, weight, work = lesson.label[example], lesson.weight[example], address_of(scratch)
        step += weight > 0
        for i in range(start, end):
            prefetch(later_place(state, rows, i))
            prefetch(later_place(state, rows, i) + state.shape[1] - 1)
            poke(np.float64, work + _RANDOM, uniform(random_word(codec.seed, step, keys[i])))
            if codec.counted:
                amount = weight * values[i] * values[i] if rows[i] != ABSENT else 0.0
                _count(place_of(state, rows[i]), amount, label, work)
            work += 8 * SCRATCH

        for first in range(0, codec.variants, len(width)):
            block, line = block_at(first, width, p), 64 * (1 + first // len(width))
            rates = block_rates(block, settings)
            margins, work = spread(block, lesson.base[example]), address_of(scratch)
            for i in range(start, end):
                if line < state.shape[1]:
                    prefetch(later_place(state, rows, i) + line)
                z, root = _decode(codec, block, place_of(state, rows[i]), rows[i], rates, work)
                w, x = weight_of(z, root, rates), part_of(block, uses, columns[i]) * values[i]
                margins = margins + w * x
                store(work + _X, x)
                store(work + _W, w)
                store(work + _Z, z)
                store(work + _ROOT, root)
                work += 8 * SCRATCH
            error, work = errors_of(block, margins, lesson, example, p), address_of(scratch)
            for i in range(start, end if weight else start):
                if rows[i] != ABSENT:
                    _update(codec, block, place_of(state, rows[i]), rows[i], rates, error, work)
                work += 8 * SCRATCH


@helper
def _count(place: Address, amount: float, label: float, work: Address) -> None:
    clicked, unclicked = peek(np.float32, place), peek(np.float32, place + 4)
    poke(np.float64, work + _ROOT_BEFORE, root_of_counts(clicked, unclicked))
    clicked = np.float32(min(clicked + amount * label, _MOST_COUNTED))
    unclicked = np.float32(min(unclicked + amount * (1 - label), _MOST_COUNTED))
    poke(np.float64, work + _ROOT_AFTER, root_of_counts(clicked, unclicked))
    poke(np.float32, place, clicked)
    poke(np.float32, place + 4, unclicked)


@helper
def _decode(
    codec: Codec, block: Block, place: Address, row: int, rates: Rates, work: Address
) -> tuple[Vector, Vector]:
    """z and √n."""
    first = block.first
    if codec.counted:
        root = spread(block, peek(np.float64, work + _ROOT_BEFORE))
    else:
        root = convert(np.float64, read(block, np.float32, place + 4 * first))
    if codec.narrow and row != INTERCEPT_ROW:
        stored = convert(np.float64, read(block, np.int16, z_place(codec, place, first, True)))
        return stored * (1 / ONE) * stiffness(root, rates), root
    return read(block, np.float64, z_place(codec, place, first, False)), root


@helper
def _update(
    codec: Codec, block: Block, place: Address, row: int, rates: Rates, error: Vector, work: Address
) -> None:
    first = block.first
    gradient, old_root = error * vector_at(block, work + _X), vector_at(block, work + _ROOT)
    if codec.counted:
        root = spread(block, peek(np.float64, work + _ROOT_AFTER))
    else:
        rounded = convert(np.float32, next_root(old_root, gradient * gradient))
        write(block, place + 4 * first, rounded)
        root = convert(np.float64, rounded)
    z = next_z(vector_at(block, work + _Z), vector_at(block, work + _W), gradient, root - old_root, rates)
    if codec.narrow and row != INTERCEPT_ROW:
        units = floor(z / stiffness(root, rates) * ONE + peek(np.float64, work + _RANDOM))
        stored = convert(np.int16, minimum(maximum(units, -4 * ONE), 4 * ONE - 1))
        write(block, z_place(codec, place, first, True), stored)
    else:
        write(block, z_place(codec, place, first, False), z)
