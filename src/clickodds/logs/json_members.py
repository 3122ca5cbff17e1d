"""The values that were found in JSON Lines. They become typed columns only if something asks for those."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Bytes, Ints
from clickodds.logs.json_scanning import BOOLEAN, FLOAT, HARD, INTEGER, LONG, NULL, STRING
from clickodds.logs.split_rows import SplitRows, gather
from clickodds.logs.values import column_of

_TYPES = {
    INTEGER: pa.int64(),
    LONG: pa.int64(),
    INTEGER | LONG: pa.int64(),
    FLOAT: pa.float64(),
    INTEGER | FLOAT: pa.float64(),
    BOOLEAN: pa.bool_(),
}


@dataclass(frozen=True)
class Members(SplitRows):
    """Each key has two bounds, since a row's values need not be in one order."""

    kinds: Bytes  # by line and key
    mixes: Bytes  # by key: the kinds of all its values, but for NULL
    hard: dict[str, pa.Array]  # the columns that had to be parsed

    @property
    def as_written(self) -> list[str]:
        return [name for name, at in self.positions.items() if not self.mixes[at // 2] & (FLOAT | HARD)]

    @property
    def nbytes(self) -> int:
        return self.bounds.nbytes + int((self.bounds[:, 1::2] - self.bounds[:, ::2]).sum())

    def slice(self, first: int, count: int) -> Members:
        rows, hard = (
            slice(first, first + count),
            {name: own.slice(first, count) for name, own in self.hard.items()},
        )
        return replace(self, bounds=self.bounds[rows], kinds=self.kinds[rows], hard=hard)

    def take(self, rows: Ints | list[int]) -> Members:
        hard = {name: own.take(np.asarray(rows, np.int64)) for name, own in self.hard.items()}
        return replace(self, bounds=self.bounds[rows], kinds=self.kinds[rows], hard=hard)

    def columns(self, names: Iterable[str]) -> dict[str, pa.Array]:
        keys = {name: self.positions[name] // 2 for name in names}
        easy = [key for name, key in keys.items() if name not in self.hard]
        texts = dict(zip(easy, _texts(self.text, self.bounds, self.kinds, easy), strict=True))
        return {
            name: self.hard[name] if name in self.hard else _typed(texts[key], int(self.mixes[key]))
            for name, key in keys.items()
        }


def members_of(text: Bytes, spans: Array, kinds: Bytes, mixes: Bytes, kept: dict[str, int]) -> Members:
    """Hard values are parsed now, wanted or not, since they may be faulty."""
    # A fraction among other kinds is parsed too, so that its spelling does not depend on its neighbours.
    mixed = (mixes & FLOAT > 0) & (mixes & (STRING | LONG | BOOLEAN) > 0)
    keys = np.flatnonzero((mixes & HARD > 0) | mixed).tolist()
    for key in keys:  # what is to be parsed keeps its quotes
        spans[kinds[:, key] == STRING, key] += np.array([-1, 1], np.int32)
    bounds, names, hard = (
        spans.reshape(len(spans), 2 * spans.shape[1]),
        {key: name for name, key in kept.items()},
        {},
    )
    for key, cells in zip(keys, _texts(text, bounds, kinds, keys), strict=True):
        values = msgspec.json.decode(f"[{','.join(cell or 'null' for cell in cells.to_pylist())}]")
        if key in names:
            hard[names[key]] = column_of(values)
    return Members(text, bounds, {name: 2 * key for name, key in kept.items()}, kinds, mixes, hard)


def _texts(text: Bytes, bounds: Array, kinds: Bytes, keys: list[int]) -> Iterable[pa.Array]:
    for key, cells in zip(keys, gather(text, bounds, [2 * key for key in keys]), strict=True):
        present = pa.py_buffer(np.packbits(kinds[:, key] > NULL, bitorder="little"))
        yield pa.Array.from_buffers(pa.string(), len(cells), [present, *cells.buffers()[1:]])


def _typed(column: pa.Array, mix: int) -> pa.Array:
    if mix in _TYPES:
        with suppress(pa.ArrowInvalid):  # an integer beyond 64 bits stays text
            return column.cast(_TYPES[mix])
    return column if mix else pa.nulls(len(column))
