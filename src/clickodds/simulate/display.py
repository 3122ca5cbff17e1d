"""Display ads shaped like Criteo's logs: 13 counts and 26 hashed ids, with missing cells."""

import itertools
from functools import cache

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Flags, Floats
from clickodds.simulate import world
from clickodds.simulate.world import Block, scramble, trait, zipf

_BLOCK_ROWS = 32_768
_ZIPF_EXPONENT = 1.162
_EFFECT = 0.16  # the spread of one column's effect on the log-odds

# I1 to I13: the mean and spread of the count's logarithm, its least value, and the share of missing cells.
_COUNTS = (
    (0.5, 1.3, 0, 0.45), (1.8, 2.2, -2, 0.0), (1.9, 1.4, 0, 0.2), (1.6, 1.0, 0, 0.2), (7.3, 2.4, 0, 0.02),
    (3.4, 1.7, 0, 0.2), (1.4, 1.5, 0, 0.04), (2.0, 1.1, 0, 0.0), (3.6, 1.5, 0, 0.04), (-0.2, 0.7, 0, 0.45),
    (0.5, 1.0, 0, 0.04), (-0.7, 1.2, 0, 0.7), (1.5, 1.1, 0, 0.2),
)  # fmt: skip

# C1 to C26: how many values there are, and the share of missing cells.
_IDS = (
    (1_500, 0.0), (600, 0.0), (10_000_000, 0.03), (2_200_000, 0.03), (300, 0.0), (24, 0.12), (12_500, 0.0),
    (630, 0.0), (3, 0.0), (93_000, 0.0), (5_700, 0.0), (8_400_000, 0.03), (3_200, 0.0), (27, 0.0),
    (15_000, 0.0), (5_500_000, 0.03), (10, 0.0), (5_700, 0.0), (2_200, 0.45), (4, 0.45), (7_000_000, 0.03),
    (18, 0.75), (15, 0.0), (290_000, 0.03), (105, 0.45), (140_000, 0.45),
)  # fmt: skip


def criteo(
    rows: int, seed: int = 0, *, click_rate: float = 0.25, truth: bool = False
) -> pa.RecordBatchReader:
    """A stream of `click`, the counts `I1` to `I13` and the ids `C1` to `C26`.

    The true log-odds are a sum of one effect for each cell. `truth` adds the probability as `true_p`.
    """
    world.check_request(rows, seed, click_rate)
    blocks = (_block(world.generator(seed, number)) for number in itertools.count())
    return world.labelled(blocks, rows, seed, world.intercept_for(click_rate, _typical_margins()), truth)


@cache
def _typical_margins() -> Floats:
    return _block(np.random.default_rng(2013)).margin


def _block(random: np.random.Generator) -> Block:
    columns, margin = {}, np.zeros(_BLOCK_ROWS)
    for number, (centre, spread, least, missing) in enumerate(_COUNTS, 1):
        name, present = f"I{number}", random.random(_BLOCK_ROWS, np.float32) >= missing
        counts = np.exp(centre + spread * random.standard_normal(_BLOCK_ROWS, np.float32)).clip(max=1e9)
        counts = counts.astype(np.int32)
        slope = (-1) ** number * _EFFECT / spread
        margin += slope * (np.log1p(counts) - centre) * present
        columns[name] = _column(pa.int32(), present, counts + np.int32(least))
    for number, (values, missing) in enumerate(_IDS, 1):
        name, present = f"C{number}", random.random(_BLOCK_ROWS, np.float32) >= missing
        ranks = zipf(random.random(_BLOCK_ROWS), values, _ZIPF_EXPONENT)
        margin += _EFFECT * trait(f"effect of {name}", ranks) * present
        offsets = np.zeros(_BLOCK_ROWS + 1, np.int32)
        np.cumsum(present * np.int32(8), out=offsets[1:])
        digits = _hex_digits().take(scramble(name, ranks[present]).view(np.uint16))
        columns[name] = _column(pa.string(), present, offsets, digits)
    return Block(columns, margin)


def _column(kind: pa.DataType, present: Flags, *data: Array) -> pa.Array:
    buffers = [pa.py_buffer(part) for part in (np.packbits(present, bitorder="little"), *data)]
    return pa.Array.from_buffers(kind, len(present), buffers)


@cache
def _hex_digits() -> Array:
    """The four hexadecimal digits of each 16-bit number, packed in a word."""
    return np.frombuffer(np.arange(1 << 16, dtype=">u2").tobytes().hex().encode(), np.uint32)
