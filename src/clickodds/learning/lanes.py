"""FTRL for many variants, with a variant in each lane. `variants` describes the rows.

A division and a root for each feature set the pace, and take longer in a wider vector, so a few variants
get a narrow one. Later rows are fetched a line at a time in between, which costs nothing, where asking
for all of an example's lines at once would stall the processor.
"""

from typing import Any, NamedTuple

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper, kernel
from clickodds.compiled.memory import Address, address_of, prefetch, signed
from clickodds.compiled.vectors import (
    Vector,
    fill,
    lane_numbers,
    load,
    load_where,
    multiply_add,
    store,
    store_where,
)
from clickodds.compiled.widths import Width, count_of
from clickodds.learning.ftrl import Rates, next_root, next_z, weight_of
from clickodds.learning.index import ABSENT
from clickodds.learning.rule import Lesson, sigmoid

_AHEAD = 48  # features


class Block(NamedTuple):
    """The variants that are learned at once."""

    first: int
    width: Width
    lanes: Vector  # which of them hold a variant
    full: bool  # whether all do. On AMD without AVX-512, a masked store takes many times as long


@helper
def block_at(first: int, width: Width, p: Array) -> Block:
    left = p.shape[1] - first
    return Block(first, width, lane_numbers(np.int64, count_of(width)) < left, left >= len(width))


@helper
def read(block: Block, dtype: Any, address: Address) -> Vector:
    """A number for each of the block's variants."""
    if block.full:
        return load(dtype, count_of(block.width), address)
    return load_where(dtype, address, block.lanes)


@helper
def write(block: Block, address: Address, vector: Vector) -> None:
    if block.full:
        store(address, vector)
    else:
        store_where(address, vector, block.lanes)


@helper
def spread(block: Block, value: float) -> Vector:
    return fill(np.float64, count_of(block.width), value)


@helper
def vector_at(block: Block, address: Address) -> Vector:
    return load(np.float64, count_of(block.width), address)


@helper
def part_of(block: Block, table: Floats, row: int) -> Vector:
    """From a table with a column for each variant."""
    return vector_at(block, address_of(table) + 8 * (table.shape[1] * signed(row) + block.first))


@helper
def block_rates(block: Block, settings: Floats) -> Rates:
    alpha, beta = part_of(block, settings, 0), part_of(block, settings, 1)
    return Rates(1 / alpha, beta, part_of(block, settings, 2), part_of(block, settings, 3))


@helper
def errors_of(block: Block, margins: Vector, lesson: Lesson, example: int, p: Array) -> Vector:
    """weight·(p - y), once the block's predictions are written to `p`."""
    predicted = sigmoid(margins)
    write(block, address_of(p) + 8 * (example * p.shape[1] + block.first), predicted)
    return (predicted - lesson.label[example]) * lesson.weight[example]


@helper
def place_of(state: Bytes, row: int) -> Address:
    return int(address_of(state) + state.shape[1] * signed(row))


@helper
def later_place(state: Bytes, rows: Array, i: int) -> Address:
    return place_of(state, rows[np.uint64(min(signed(i) + _AHEAD, len(rows) - 1))])


@kernel
def learn_floats(
    state: Bytes, lesson: Lesson, width: Width, settings: Floats, uses: Floats, scratch: Floats, p: Array
) -> None:
    (offsets, _, values, columns), rows, last_byte = lesson.features, lesson.rows, state.shape[1] - 1
    size = 8 * len(width)  # of a vector
    for example in range(len(p)):
        start, end = np.uint64(offsets[example]), np.uint64(offsets[example + 1])
        for first in range(0, p.shape[1], len(width)):
            block, roots_at, zs_at = block_at(first, width, p), 8 * first, 8 * (p.shape[1] + first)
            rates = block_rates(block, settings)
            margins, work = spread(block, lesson.base[example]), address_of(scratch)
            for i in range(start, end):
                prefetch(later_place(state, rows, i) + 16 * first)
                place = place_of(state, rows[i])
                root = read(block, np.float64, place + roots_at)
                w = weight_of(read(block, np.float64, place + zs_at), root, rates)
                x = part_of(block, uses, columns[i]) * values[i]
                margins = multiply_add(w, x, margins)
                store(work, x)
                store(work + size, w)
                work += 2 * size

            error, work = errors_of(block, margins, lesson, example, p), address_of(scratch)
            for i in range(start, end if lesson.weight[example] else start):
                prefetch(later_place(state, rows, i) + min(16 * first + 64, last_byte))
                prefetch(later_place(state, rows, i) + last_byte)
                if rows[i] != ABSENT:
                    place, gradient = place_of(state, rows[i]), error * vector_at(block, work)
                    root = read(block, np.float64, place + roots_at)
                    z, w = read(block, np.float64, place + zs_at), vector_at(block, work + size)
                    new_root = next_root(root, gradient * gradient)
                    write(block, place + roots_at, new_root)
                    write(block, place + zs_at, next_z(z, w, gradient, new_root - root, rates))
                work += 2 * size
