"""What both simulated logs share.

The world (which ad is good, which word sells) is a fixed function of ids and time. A seed only draws
traffic from it, so a model learned from one seed can be judged on another.
"""

import itertools
import zlib
from collections.abc import Iterator
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Floats, Ints
from clickodds.errors import InputError

LABEL = "click"
TRUTH = "true_p"

_QUANTILE_BITS = 12


class Block(NamedTuple):
    """Rows that have no label yet."""

    columns: dict[str, pa.Array]
    margin: Floats  # the true log-odds of a click, up to a constant


def scramble(name: str, ids: Array) -> Array:
    """A one-to-one jumble of 32-bit ids, different for each name."""
    word = ids.astype(np.uint32)
    word += np.uint32(zlib.crc32(name.encode()))
    for multiplier in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        word *= np.uint32(multiplier)
        word ^= word >> np.uint32(15)
    return word


def trait(name: str, ids: Array) -> Floats:
    """A standard normal number that belongs to each id for ever."""
    return _normal_quantiles().take(scramble(name, ids) >> np.uint32(32 - _QUANTILE_BITS))


@cache
def _normal_quantiles() -> Floats:
    count, normal = 1 << _QUANTILE_BITS, NormalDist()
    return np.array([normal.inv_cdf((step + 0.5) / count) for step in range(count)])


def zipf(uniform: Floats, count: int, exponent: float) -> Ints:
    """Ranks below `count` from uniform draws. Rank r has a share near (r + 1)^-exponent."""
    power = 1 - exponent
    ranks: Ints = np.exp(np.log(1 + uniform * ((count + 1) ** power - 1)) / power).astype(np.int64)
    return np.minimum(ranks, count) - 1


def sigmoid(margin: Floats) -> Floats:
    p: Floats = 1 / (1 + np.exp(-margin))
    return p


def generator(seed: int, block: int) -> np.random.Generator:
    """Each block has its own stream, so a short log is the start of a longer one."""
    return np.random.default_rng([seed, block])


def check_request(rows: int, seed: int, click_rate: float) -> None:
    if rows < 0 or seed < 0:
        raise InputError(f"The rows and the seed cannot be negative, but are {rows} and {seed}.")
    if not 0 < click_rate < 1:
        raise InputError(f"The click rate must be between 0 and 1, not {click_rate}.")


def intercept_for(click_rate: float, margins: Floats) -> float:
    """The constant that gives rows with these margins the wanted mean probability."""
    intercept = 0.0
    for _ in range(12):
        mean = sigmoid(margins + intercept).mean()
        intercept += np.log(click_rate / (1 - click_rate) * (1 - mean) / mean)
    return intercept


def labelled(
    blocks: Iterator[Block], rows: int, seed: int, intercept: float, truth: bool
) -> pa.RecordBatchReader:
    """The first `rows` rows of endless blocks, each with a click drawn at its true probability."""
    coin = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])

    def label(block: Block) -> pa.RecordBatch:
        p = sigmoid(block.margin + intercept)
        clicks = (coin.random(len(p)) < p).astype(np.int8)
        return pa.record_batch({LABEL: clicks, **block.columns, **({TRUTH: p} if truth else {})})

    def first_rows(batches: Iterator[pa.RecordBatch], left: int) -> Iterator[pa.RecordBatch]:
        while left > 0:
            batch = next(batches).slice(0, left)
            left -= len(batch)
            yield batch

    batches = map(label, blocks)
    first = next(batches)
    return pa.RecordBatchReader.from_batches(
        first.schema, first_rows(itertools.chain([first], batches), rows)
    )
