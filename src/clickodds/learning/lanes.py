"""FTRL for many variants, with a variant in each lane. `variants` describes the rows.

A division and a root for each feature set the pace. Later rows are fetched a line at a time between
them, which costs nothing, where asking for a whole row's lines at once would stall the processor.
"""

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper, kernel
from clickodds.compiled.memory import Address, address_of, peek, poke, prefetch, signed
from clickodds.compiled.vectors import (
    Vector,
    convert,
    fill,
    floor,
    lane_numbers,
    load,
    load_where,
    maximum,
    minimum,
    store,
    store_where,
)
from clickodds.features.hashing import random_word, uniform
from clickodds.learning.ftrl import Rates, next_root, next_z, stiffness, weight_of
from clickodds.learning.index import ABSENT, INTERCEPT_ROW
from clickodds.learning.rule import LANES, MAX_MARGIN, Lesson
from clickodds.learning.variants import ONE, Codec, root_of_counts, z_place

SCRATCH = 5 * LANES  # numbers that are kept for each feature, between predicting and updating
_X, _W, _Z, _ROOT = 0, 64, 128, 192  # where in those, in bytes, a block of variants keeps its vectors
_ROOT_BEFORE, _ROOT_AFTER, _RANDOM = 256, 264, 272  # and where all variants find what they share
_AHEAD = 48  # features
_MOST_COUNTED = 1e37  # stays inside a float32
_HALVINGS = 10


@helper
def sigmoids(margins: Vector) -> Vector:
    """e^x = (e^(x/1024))^1024, and for so small a power seven terms of the series are exact."""
    x = minimum(maximum(margins, -MAX_MARGIN), MAX_MARGIN) * -(0.5**_HALVINGS)
    square = x * x
    rest = (1 / 2 + x * (1 / 6)) + square * ((1 / 24 + x * (1 / 120)) + square * (1 / 720 + x * (1 / 5040)))
    power = 1 + (x + square * rest)
    for _ in range(_HALVINGS):
        power = power * power
    return 1 / (1 + power)


@helper
def lanes_from(first: int, p: Array) -> Vector:
    """Which lanes of the block that starts at variant `first` hold a variant."""
    return lane_numbers(np.int64, LANES) < p.shape[1] - first


@helper
def errors_of(margins: Vector, lesson: Lesson, example: int, first: int, p: Array) -> Vector:
    """weight·(p - y), once the block's predictions are written to `p`."""
    predicted = sigmoids(margins)
    store_where(address_of(p) + 8 * (example * p.shape[1] + first), predicted, lanes_from(first, p))
    return (predicted - lesson.label[example]) * lesson.weight[example]


@helper
def block_of(table: Floats, row: int, first: int) -> Vector:
    return load(np.float64, LANES, address_of(table) + 8 * (table.shape[1] * signed(row) + first))


@helper
def _rates_from(settings: Floats, first: int) -> Rates:
    alpha, beta = block_of(settings, 0, first), block_of(settings, 1, first)
    return Rates(1 / alpha, beta, block_of(settings, 2, first), block_of(settings, 3, first))


@helper
def _place(state: Bytes, row: int) -> Address:
    return int(address_of(state) + state.shape[1] * signed(row))


@helper
def _later(state: Bytes, rows: Array, i: int) -> Address:
    return _place(state, rows[np.uint64(min(signed(i) + _AHEAD, len(rows) - 1))])


@kernel
def learn_floats(
    state: Bytes, lesson: Lesson, settings: Floats, uses: Floats, scratch: Floats, p: Array
) -> None:
    (offsets, _, values, columns), rows, last_byte = lesson.features, lesson.rows, state.shape[1] - 1
    for example in range(len(p)):
        start, end = np.uint64(offsets[example]), np.uint64(offsets[example + 1])
        for first in range(0, p.shape[1], LANES):
            lanes, rates = lanes_from(first, p), _rates_from(settings, first)
            roots_at, zs_at = 8 * first, 8 * (p.shape[1] + first)
            margins, work = fill(np.float64, LANES, lesson.base[example]), address_of(scratch)
            for i in range(start, end):
                prefetch(_later(state, rows, i) + 16 * first)
                place = _place(state, rows[i])
                root, z = (
                    load_where(np.float64, place + roots_at, lanes),
                    load_where(np.float64, place + zs_at, lanes),
                )
                w, x = weight_of(z, root, rates), block_of(uses, columns[i], first) * values[i]
                margins = margins + w * x
                store(work + _X, x)
                store(work + _W, w)
                work += _Z
            error, work = errors_of(margins, lesson, example, first, p), address_of(scratch)
            for i in range(start, end if lesson.weight[example] else start):
                prefetch(_later(state, rows, i) + min(16 * first + 64, last_byte))
                prefetch(_later(state, rows, i) + last_byte)
                if rows[i] != ABSENT:
                    place, gradient = _place(state, rows[i]), error * load(np.float64, LANES, work + _X)
                    root, z = (
                        load_where(np.float64, place + roots_at, lanes),
                        load_where(np.float64, place + zs_at, lanes),
                    )
                    new_root, w = next_root(root, gradient * gradient), load(np.float64, LANES, work + _W)
                    store_where(place + roots_at, new_root, lanes)
                    store_where(place + zs_at, next_z(z, w, gradient, new_root - root, rates), lanes)
                work += _Z


@kernel
def learn_compact(
    state: Bytes, lesson: Lesson, codec: Codec, settings: Floats, uses: Floats, scratch: Floats, p: Array
) -> None:
    """Under q2.13, rates from counts, or both."""
    (offsets, keys, values, columns), rows, step = lesson.features, lesson.rows, lesson.step
    for example in range(len(p)):
        start, end = np.uint64(offsets[example]), np.uint64(offsets[example + 1])
        label, weight, work = lesson.label[example], lesson.weight[example], address_of(scratch)
        step += weight > 0
        for i in range(start, end):
            prefetch(_later(state, rows, i))
            prefetch(_later(state, rows, i) + state.shape[1] - 1)
            poke(np.float64, work + _RANDOM, uniform(random_word(codec.seed, step, keys[i])))
            if codec.counted:
                amount = weight * values[i] * values[i] if rows[i] != ABSENT else 0.0
                _count(_place(state, rows[i]), amount, label, work)
            work += 8 * SCRATCH

        for first in range(0, codec.variants, LANES):
            lanes, rates = lanes_from(first, p), _rates_from(settings, first)
            margins, work = fill(np.float64, LANES, lesson.base[example]), address_of(scratch)
            line = state.shape[1] * first // codec.variants + 64
            for i in range(start, end):
                if line < state.shape[1]:
                    prefetch(_later(state, rows, i) + line)
                z, root = _decode(codec, _place(state, rows[i]), rows[i], first, lanes, rates, work)
                w, x = weight_of(z, root, rates), block_of(uses, columns[i], first) * values[i]
                margins = margins + w * x
                store(work + _X, x)
                store(work + _W, w)
                store(work + _Z, z)
                store(work + _ROOT, root)
                work += 8 * SCRATCH
            error, work = errors_of(margins, lesson, example, first, p), address_of(scratch)
            for i in range(start, end if weight else start):
                if rows[i] != ABSENT:
                    _update(codec, _place(state, rows[i]), rows[i], first, lanes, rates, error, work)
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
    codec: Codec, place: Address, row: int, first: int, lanes: Vector, rates: Rates, work: Address
) -> tuple[Vector, Vector]:
    """z and √n for the variants from `first`."""
    if codec.counted:
        root = fill(np.float64, LANES, peek(np.float64, work + _ROOT_BEFORE))
    else:
        root = convert(np.float64, load_where(np.float32, place + 4 * first, lanes))
    if codec.narrow and row != INTERCEPT_ROW:
        stored = convert(np.float64, load_where(np.int16, z_place(codec, place, first, True), lanes))
        return stored * (1 / ONE) * stiffness(root, rates), root
    return load_where(np.float64, z_place(codec, place, first, False), lanes), root


@helper
def _update(
    codec: Codec,
    place: Address,
    row: int,
    first: int,
    lanes: Vector,
    rates: Rates,
    error: Vector,
    work: Address,
) -> None:
    gradient, old_root = error * load(np.float64, LANES, work + _X), load(np.float64, LANES, work + _ROOT)
    if codec.counted:
        root = fill(np.float64, LANES, peek(np.float64, work + _ROOT_AFTER))
    else:
        rounded = convert(np.float32, next_root(old_root, gradient * gradient))
        store_where(place + 4 * first, rounded, lanes)
        root = convert(np.float64, rounded)
    z, w = load(np.float64, LANES, work + _Z), load(np.float64, LANES, work + _W)
    z = next_z(z, w, gradient, root - old_root, rates)
    if codec.narrow and row != INTERCEPT_ROW:
        units = floor(z / stiffness(root, rates) * ONE + peek(np.float64, work + _RANDOM))
        stored = convert(np.int16, minimum(maximum(units, -4 * ONE), 4 * ONE - 1))
        store_where(z_place(codec, place, first, True), stored, lanes)
    else:
        store_where(z_place(codec, place, first, False), z, lanes)
