"""FTRL-Proximal: Algorithm 1 of McMahan et al. (2013), eight numbers at a time.

    w  = (clip(z, -l1, l1) - z) / ((β + √n)/α + l2)
    g  = weight · (p - y) · x
    z += g - w · (√(n + g²) - √n)/α
    n += g²

A feature's state is √n and z, so that predicting needs no root. Both are float64: in a float32 the
small steps of unclicked rows round away, and the model drifts upward.
"""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper, kernel
from clickodds.compiled.memory import Address, address_of, peek, poke, prefetch, signed
from clickodds.compiled.places import STREAMED
from clickodds.compiled.vectors import (
    Vector,
    convert,
    fill,
    gather_pairs,
    lane_numbers,
    load,
    load_where,
    maximum,
    minimum,
    multiply_add,
    scatter_pairs,
    sqrt,
    store,
    total,
    where,
)
from clickodds.learning.index import ABSENT, AHEAD
from clickodds.learning.rule import LANES, Lesson, sigmoid

WIDTH = 16  # bytes in a row
SETTLED = 1e150  # a √n at which a weight is as good as 0, and stays so
SCRATCH = 3 * LANES  # numbers that are kept for each 8 features, between predicting and updating


class Rates(NamedTuple):
    """One variant's, or a vector of eight."""

    per_alpha: Vector  # 1/α
    beta: Vector
    l1: Vector
    l2: Vector


@helper
def rates_of(rates: Floats, variant: int) -> Rates:
    return Rates(1 / rates[0, variant], rates[1, variant], rates[2, variant], rates[3, variant])


@helper
def stiffness(root: Vector, rates: Rates) -> Vector:
    """The pull of z that it takes to move a weight by 1."""
    return multiply_add(root, rates.per_alpha, rates.beta * rates.per_alpha + rates.l2)


@helper
def weight_of(z: Vector, root: Vector, rates: Rates) -> Vector:
    return (minimum(maximum(z, 0 - rates.l1), rates.l1) - z) / stiffness(root, rates)


@helper
def next_root(root: Vector, squared_gradient: Vector) -> Vector:
    return sqrt(multiply_add(root, root, squared_gradient))


@helper
def next_z(z: Vector, w: Vector, gradient: Vector, root_gain: Vector, rates: Rates) -> Vector:
    return multiply_add(w * (0 - rates.per_alpha), root_gain, z + gradient)


@helper
def set_absent(state: Bytes, root: float) -> None:
    """While a kernel runs, the row ABSENT is `SETTLED`, so that it needs no test. Then it is 0 again."""
    poke(np.float64, address_of(state), root)
    poke(np.float64, address_of(state) + 8, 0.0)


@helper
def keep_last_rows(lesson: Lesson, start: int, end: int, spare: Address) -> int:
    """Copy an example's last 1 to 8 rows to `spare`, padded with ABSENT. Returns where those start."""
    last = start + (end - start - 1 & -LANES)
    inside = lane_numbers(np.int32, LANES) < np.int32(end - last)
    store(spare, where(inside, load(np.uint32, LANES, address_of(lesson.rows) + 4 * last), ABSENT))
    return last


@helper
def values_at(values: Array | None, i: int, end: int) -> Vector:
    """Of up to 8 features. With None, every value is 1."""
    if values is None:
        return fill(np.float64, LANES, 1)
    inside = lane_numbers(np.int32, LANES) < np.int32(end - i)
    return convert(np.float64, load_where(np.float32, address_of(values) + 4 * i, inside))


@helper
def weigh(state: Address, width: int, rows: Address, rates: Rates, work: Address) -> Vector:
    """The weights of 8 plain rows. What `update` needs is left at `work`."""
    root, z = gather_pairs(state, width, rows)
    w = weight_of(z, root, rates)
    store(work, z)
    store(work + 64, w)
    store(work + 128, root)
    return w


@helper
def update(
    state: Address, width: int, rows: Address, gradient: Vector, squared: Vector, rates: Rates, work: Address
) -> None:
    z, w, root = (
        load(np.float64, LANES, work),
        load(np.float64, LANES, work + 64),
        load(np.float64, LANES, work + 128),
    )
    new_root = next_root(root, squared)
    scatter_pairs(state, width, rows, new_root, next_z(z, w, gradient, new_root - root, rates))


@helper
def _fetch_ahead(table: Address, rows: Address, values: Array | None, i: int) -> None:
    """The state of 8 features."""
    prefetch(rows + 4 * i + STREAMED)
    if values is not None:
        prefetch(address_of(values) + 4 * i + STREAMED)
    for lane in range(LANES):
        prefetch(table + WIDTH * signed(peek(np.uint32, rows + 4 * (i + lane))))


@kernel
def learn_plain(
    state: Bytes, lesson: Lesson, values: Array | None, settings: Floats, scratch: Floats, p: Array
) -> None:
    """One model in floating point, with a feature in each lane. `values` are the lesson's, or None for ones."""
    offsets, rates, rows = lesson.features.offsets, rates_of(settings, 0), address_of(lesson.rows)
    table, spare, final = address_of(state), address_of(scratch), offsets[len(p)]
    set_absent(state, SETTLED)
    for example in range(len(p)):
        start, end = offsets[example], offsets[example + 1]
        last, products = keep_last_rows(lesson, start, end, spare), fill(np.float64, LANES, 0)
        i, work = start, spare + 64
        while i < last:
            _fetch_ahead(table, rows, values, min(i + AHEAD, final))
            products = products + weigh(table, WIDTH, rows + 4 * i, rates, work) * values_at(values, i, end)
            i, work = i + LANES, work + 8 * SCRATCH
        products = products + weigh(table, WIDTH, spare, rates, work) * values_at(values, last, end)
        p[example, 0] = predicted = sigmoid(lesson.base[example] + total(products))
        error = lesson.weight[example] * (predicted - lesson.label[example])
        _fetch_ahead(table, rows, values, min(last + AHEAD, final))
        i, work = start, spare + 64
        while i < last:
            gradient = values_at(values, i, end) * error
            update(table, WIDTH, rows + 4 * i, gradient, gradient * gradient, rates, work)
            i, work = i + LANES, work + 8 * SCRATCH
        gradient = values_at(values, last, end) * error
        update(table, WIDTH, spare, gradient, gradient * gradient, rates, work)
    set_absent(state, 0.0)
