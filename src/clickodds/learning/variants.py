"""FTRL for many variants, with a variant in each lane, and the two codecs that make their state small.

A row is each variant's √n, or the shared counts, and then each variant's z, or its 16-bit form.

q2.13   z/stiffness, which is about the size of the weight, is stored as floor(2^13·value + R), with R
        uniform on [0, 1) so that small steps add up.
        √n is then a float32, and the intercept's z stays a float64.
counts  n = (P + 1)(N + 1)/(P + N + 2) - 1/2, where P and N add up weight·x² over the clicked and the
        unclicked examples that had the feature.
"""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper, kernel
from clickodds.compiled.memory import Address, Word, address_of, peek, poke, prefetch, signed
from clickodds.compiled.vectors import (
    Vector,
    convert,
    fill,
    floor,
    gather_pairs,
    lane_numbers,
    load,
    load_where,
    maximum,
    minimum,
    store,
    store_where,
)
from clickodds.features.hashing import random_word, uniform
from clickodds.learning.ftrl import Rates, next_root, next_z, rates_of, stiffness, weight_of
from clickodds.learning.index import ABSENT, AHEAD, FIRST_ROW, INTERCEPT_ROW
from clickodds.learning.rule import LANES, Lesson, fetch_ahead, sigmoid

MAX_N = 1e37  # counts stay inside a float32
ONE = 2.0**13  # in q2.13
SCRATCH = 4 * LANES  # numbers that are kept for each feature, between predicting and updating


class Codec(NamedTuple):
    variants: int
    narrow: bool  # q2.13
    counted: bool
    seed: int


@helper
def _z_place(codec: Codec, place: Address, first: int, narrow: bool) -> Address:
    return (
        place
        + (8 if codec.counted else (4 if codec.narrow else 8) * codec.variants)
        + (2 if narrow else 8) * first
    )


@helper
def _n_of_counts(clicked: np.float32, unclicked: np.float32) -> np.float32:
    above, below = np.float64(clicked) + 1, np.float64(unclicked) + 1
    return np.float32(above * below / (above + below) - 0.5)


@helper
def _root_of_counts(clicked: np.float32, unclicked: np.float32) -> Vector:
    return fill(np.float64, LANES, np.sqrt(_n_of_counts(clicked, unclicked)))


@helper
def _counts_after(place: Address, amount: float, label: float) -> tuple[np.float32, np.float32]:
    clicked, unclicked = (
        peek(np.float32, place) + amount * label,
        peek(np.float32, place + 4) + amount * (1 - label),
    )
    return np.float32(min(clicked, MAX_N)), np.float32(min(unclicked, MAX_N))


@helper
def _decode(
    codec: Codec, place: Address, narrow: bool, first: int, lanes: Vector, rates: Rates
) -> tuple[Vector, Vector]:
    """z and √n for the variants from `first`."""
    if codec.counted:
        root = _root_of_counts(peek(np.float32, place), peek(np.float32, place + 4))
    elif codec.narrow:
        root = convert(np.float64, load_where(np.float32, place + 4 * first, lanes))
    else:
        root = load_where(np.float64, place + 8 * first, lanes)
    if narrow:
        stored = convert(np.float64, load_where(np.int16, _z_place(codec, place, first, True), lanes))
        return stored * (1 / ONE) * stiffness(root, rates), root
    return load_where(np.float64, _z_place(codec, place, first, False), lanes), root


@helper
def to_q2_13(value: Vector, random: Word) -> Vector:
    rounded = floor(value * ONE + uniform(random))
    return convert(np.int16, minimum(maximum(rounded, -4 * ONE), 4 * ONE - 1))


@helper
def _lane_rates(settings: Floats, first: int) -> Rates:
    place, size = address_of(settings) + 8 * first, 8 * settings.shape[1]
    return Rates(
        1 / load(np.float64, LANES, place),
        load(np.float64, LANES, place + size),
        load(np.float64, LANES, place + 2 * size),
        load(np.float64, LANES, place + 3 * size),
    )


@kernel
def learn_variants(
    state: Bytes, lesson: Lesson, codec: Codec, settings: Floats, uses: Floats, scratch: Floats, p: Array
) -> None:
    offsets, keys, values, columns = lesson.features
    rows, step, errors = lesson.rows, lesson.step, scratch[:LANES]
    for example in range(len(p)):
        start, end = np.uint64(offsets[example]), np.uint64(offsets[example + 1])
        label, weight = lesson.label[example], lesson.weight[example]
        step += weight > 0
        fetch_ahead(state, rows, offsets[example], offsets[example + 1], offsets[len(p)])
        for first in range(0, codec.variants, LANES):
            lanes, rates = (
                lane_numbers(np.int64, LANES) < codec.variants - first,
                _lane_rates(settings, first),
            )
            margins, work = fill(np.float64, LANES, lesson.base[example]), address_of(scratch) + 64
            for i in range(start, end):
                place = address_of(state) + state.shape[1] * signed(rows[i])
                z, root = _decode(
                    codec, place, codec.narrow and rows[i] != INTERCEPT_ROW, first, lanes, rates
                )
                w = weight_of(z, root, rates)
                x = (
                    load(
                        np.float64,
                        LANES,
                        address_of(uses) + 8 * (uses.shape[1] * signed(columns[i]) + first),
                    )
                    * values[i]
                )
                margins = margins + w * x
                store(work, x)
                store(work + 64, z)
                store(work + 128, w)
                store(work + 192, root)
                work += 8 * SCRATCH

            store(address_of(errors), margins)
            for lane in range(min(LANES, codec.variants - first)):
                p[example, first + lane] = sigmoid(errors[lane])
                errors[lane] = weight * (p[example, first + lane] - label)
            if weight == 0:
                continue

            error, work = load(np.float64, LANES, address_of(errors)), address_of(scratch) + 64 - 8 * SCRATCH
            for i in range(start, end):
                work += 8 * SCRATCH
                if rows[i] == ABSENT:
                    continue
                place = address_of(state) + state.shape[1] * signed(rows[i])
                gradient = error * load(np.float64, LANES, work)
                if codec.counted:
                    clicked, unclicked = _counts_after(place, weight * values[i] * values[i], label)
                    root = _root_of_counts(clicked, unclicked)
                    if first + LANES >= codec.variants:  # every variant has now read the old counts
                        poke(np.float32, place, clicked)
                        poke(np.float32, place + 4, unclicked)
                else:
                    root = next_root(load(np.float64, LANES, work + 192), gradient * gradient)
                    if codec.narrow:
                        store_where(place + 4 * first, convert(np.float32, root), lanes)
                        root = convert(np.float64, convert(np.float32, root))
                    else:
                        store_where(place + 8 * first, root, lanes)
                z, w = load(np.float64, LANES, work + 64), load(np.float64, LANES, work + 128)
                z = next_z(z, w, gradient, root - load(np.float64, LANES, work + 192), rates)
                if codec.narrow and rows[i] != INTERCEPT_ROW:
                    stored = to_q2_13(z / stiffness(root, rates), random_word(codec.seed, step, keys[i]))
                    store_where(_z_place(codec, place, first, True), stored, lanes)
                else:
                    store_where(_z_place(codec, place, first, False), z, lanes)


@helper
def _decode_one(state: Bytes, row: int, codec: Codec, variant: int, rates: Rates) -> tuple[float, float]:
    """`_decode` for a single variant."""
    place = address_of(state) + state.shape[1] * signed(row)
    if codec.counted:
        root = np.float64(np.sqrt(_n_of_counts(peek(np.float32, place), peek(np.float32, place + 4))))
    elif codec.narrow:
        root = np.float64(peek(np.float32, place + 4 * variant))
    else:
        root = peek(np.float64, place + 8 * variant)
    if codec.narrow and row != INTERCEPT_ROW:
        return peek(np.int16, _z_place(codec, place, variant, True)) * (1 / ONE) * stiffness(
            root, rates
        ), root
    return peek(np.float64, _z_place(codec, place, variant, False)), root


@kernel
def read_variant(
    state: Bytes, rows: Array, codec: Codec, settings: Floats, variant: int, weights: Floats, etas: Floats
) -> None:
    rates = rates_of(settings, variant)
    plain = not (codec.narrow or codec.counted or len(etas))
    whole = len(rows) // LANES * LANES if plain and codec.variants == 1 else 0
    for i in range(0, whole, LANES):  # the usual case, 8 at a time
        for ahead in range(i + AHEAD, i + AHEAD + LANES if i + AHEAD < whole else 0):
            prefetch(address_of(state) + state.shape[1] * signed(rows[ahead]))
        roots, zs = gather_pairs(address_of(state), state.shape[1], address_of(rows) + 4 * i)
        store(address_of(weights) + 8 * i, weight_of(zs, roots, rates))
    for i in range(whole, len(rows)):
        fetch_ahead(state, rows, i, i + 1, len(rows))
        z, root = _decode_one(state, rows[i], codec, variant, rates)
        weights[i] = weight_of(z, root, rates)
        if len(etas):
            etas[i] = settings[0, variant] / (rates.beta + root)


@kernel
def rescale_variant(state: Bytes, codec: Codec, variant: int, before: Floats, after: Floats) -> None:
    """Scale the part of z beyond l1 by the change in stiffness, which leaves the weight as it was."""
    old, new = rates_of(before, variant), rates_of(after, variant)
    for row in range(INTERCEPT_ROW, len(state)):
        if INTERCEPT_ROW < row < FIRST_ROW:
            continue
        z, root = _decode_one(state, row, codec, variant, old)
        z += weight_of(z, root, old) * (stiffness(root, old) - stiffness(root, new))
        narrow = codec.narrow and row != INTERCEPT_ROW
        place = _z_place(codec, address_of(state) + state.shape[1] * row, variant, narrow)
        if narrow:
            poke(np.int16, place, min(max(np.rint(ONE * z / stiffness(root, new)), -4 * ONE), 4 * ONE - 1))
        else:
            poke(np.float64, place, z)
