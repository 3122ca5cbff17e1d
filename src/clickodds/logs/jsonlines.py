"""JSON Lines: one object a line.

A kernel finds the values and Arrow converts them, without the GIL. Only hard columns are parsed into
Python objects; and whole blocks, where the kernel cannot vouch for the result.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Bytes, empty
from clickodds.logs.batches import Reject, TableBatch, record_batch
from clickodds.logs.blocks import RowPerLine
from clickodds.logs.json_scanning import BOOLEAN, FLOAT, HARD, INTEGER, LONG, NULL, STRING, find_members
from clickodds.logs.loading import Block, Text, load_text
from clickodds.logs.sources import Wanted
from clickodds.logs.split_rows import gather
from clickodds.logs.tables import NOT_UTF8, chosen, column_names, reject, rows_per_batch
from clickodds.logs.values import MAX_NESTING, TOO_DEEP, batch_of, column_of, too_deep

_KEY_PLACES = (16, 64, 256, 1024)  # tried in turn
_MOST_CELLS = 2**23
_TYPES = {
    INTEGER: pa.int64(),
    LONG: pa.int64(),
    INTEGER | LONG: pa.int64(),
    FLOAT: pa.float64(),
    INTEGER | FLOAT: pa.float64(),
    BOOLEAN: pa.bool_(),
}


class JsonLines(RowPerLine):
    def __init__(self, sample: list[bytes]) -> None:
        self.keys = {key for row in map(_parse, sample) if isinstance(row, dict) for key in row}
        line_bytes = sum(map(len, sample)) // len(sample) + 1
        self.block_bytes = min(max(line_bytes * rows_per_batch(2 * len(self.keys)), 2**16), 2**22)

    def decode(self, block: Block, skipped: int, wanted: Wanted) -> TableBatch:
        text = load_text(block)
        with suppress(msgspec.DecodeError):  # a fault inside a hard value, on a line that is not known
            if text.is_utf8() and (batch := scanned(text, wanted)):
                return batch
        return parsed(text.padded[: text.size - 1].tobytes(), wanted)


def parsed(text: bytes, wanted: Wanted) -> TableBatch:
    """Read a block line by line."""
    texts = text.split(b"\n")
    rows, lines, rejects = [], [], []
    for line, written in enumerate(texts):
        if not written.strip():
            continue
        if isinstance(row := _parse(written), dict):
            rows.append(row)
            lines.append(line)
        else:
            rejects.append(reject(line, row, written))
    return replace(
        batch_of(rows, wanted), line_count=len(texts), lines=np.array(lines, np.int64), rejects=rejects
    )


def scanned(loaded: Text, wanted: Wanted) -> TableBatch | None:
    """Read a block with the kernel, if it can."""
    text, size, count = loaded.padded, loaded.size, len(loaded.starts) - 1
    ends, read = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    for places in _KEY_PLACES:
        if count * places > _MOST_CELLS:
            return None
        keys, kinds = np.zeros((places, 2), np.int64), np.zeros((count, places), np.uint8)
        spans = empty(count * places * 2, np.int32).reshape(count, places, 2)
        if find_members(text, size, keys, spans, kinds, ends, read):
            break
    else:
        return None
    rejects: list[Reject] = []
    for line in np.flatnonzero(read == 0).tolist():
        if (written := text[ends[line - 1] + 1 if line else 0 : ends[line]].tobytes()).strip():
            if isinstance(cause := _parse(written), dict):
                return None
            rejects.append(reject(line, cause, written))
    lines = np.flatnonzero(read)
    if len(lines) < count:
        kinds, spans = kinds[lines], spans[lines]
    kinds = np.ascontiguousarray(kinds[:, : np.count_nonzero(keys[:, 1])].T)  # now by key
    used = np.flatnonzero(kinds.max(axis=1, initial=0))
    names = [msgspec.json.decode(text[start : start + length].data) for start, length in keys[used]]
    if len(set(names)) < len(names):  # one key, escaped in two ways
        return None
    header = column_names(names)
    kept = {int(used[at]): header[at] for at in chosen(header, wanted)}
    table = record_batch(_columns(text, spans, kinds, kept), len(lines))
    partial = np.flatnonzero(kinds.min(axis=1, initial=NULL) == 0).tolist()
    lacking = {kept[key]: kinds[key] == 0 for key in partial if key in kept}
    return TableBatch(table, header, count, lines, rejects, open_ended=True, lacking=lacking)


def _columns(text: Bytes, spans: Array, kinds: Bytes, kept: dict[int, str]) -> Iterator[tuple[str, pa.Array]]:
    mixes = np.bitwise_or.reduce(kinds, axis=1) & ~np.uint8(NULL)
    # A fraction among other kinds is parsed too, so that its spelling does not depend on its neighbours.
    hard = (mixes & HARD > 0) | ((mixes & FLOAT > 0) & (mixes & (STRING | LONG | BOOLEAN) > 0))
    for key in np.flatnonzero(hard).tolist():  # what is to be parsed keeps its quotes
        spans[kinds[key] == STRING, key] += np.array([-1, 1], np.int32)
    keys = sorted({*kept, *np.flatnonzero(mixes & HARD).tolist()})  # unwanted values may be faulty too
    bounds = spans.reshape(len(spans), 2 * spans.shape[1])
    for key, cells in zip(keys, gather(text, bounds, [2 * key for key in keys]), strict=True):
        present = pa.py_buffer(np.packbits(kinds[key] > NULL, bitorder="little"))
        column = pa.Array.from_buffers(pa.string(), len(cells), [present, *cells.buffers()[1:]])
        if hard[key]:
            values = msgspec.json.decode(f"[{','.join(cell or 'null' for cell in column.to_pylist())}]")
        if key in kept:
            yield kept[key], column_of(values) if hard[key] else _typed(column, int(mixes[key]))


def _typed(column: pa.Array, mix: int) -> pa.Array:
    if mix in _TYPES:
        with suppress(pa.ArrowInvalid):  # an integer beyond 64 bits stays text
            return column.cast(_TYPES[mix])
    return column if mix else pa.nulls(len(column))


def _parse(text: bytes) -> dict[str, Any] | str:
    """A line's object, or the cause of its rejection."""
    try:
        try:
            row = msgspec.json.decode(text)
        except msgspec.DecodeError:
            row = json.loads(text.decode(), parse_constant=_constant)
            json.dumps(row, ensure_ascii=False).encode()  # fails on half of a surrogate pair
    except RecursionError:
        return TOO_DEEP
    except UnicodeDecodeError:
        return NOT_UTF8
    except ValueError:
        return "the line is not valid JSON"
    if not isinstance(row, dict):
        return "the line is not a JSON object"
    return TOO_DEEP if text.count(b"{") + text.count(b"[") > MAX_NESTING and too_deep(row) else row


def _constant(word: str) -> float | None:
    """NaN and Infinity are not JSON, but Python writes them."""
    return None if word == "NaN" else float(word)
