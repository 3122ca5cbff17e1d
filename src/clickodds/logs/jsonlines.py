"""JSON Lines: one object a line.

A kernel finds the values, without the GIL, and they are converted only if they must be. Only hard columns are parsed
into Python objects; and whole blocks, where the kernel cannot vouch for the result.
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from clickodds.compiled import empty
from clickodds.logs.batches import Reject, TableBatch
from clickodds.logs.blocks import RowPerLine
from clickodds.logs.json_members import members_of
from clickodds.logs.json_scanning import NULL, find_members
from clickodds.logs.loading import Block, Text, load_text
from clickodds.logs.sources import Wanted
from clickodds.logs.tables import NOT_UTF8, chosen, column_names, reject, rows_per_batch
from clickodds.logs.values import MAX_NESTING, TOO_DEEP, batch_of, too_deep

_MOST_KEYS, _MOST_CELLS = 4096, 2**23  # in a block that is scanned


class JsonLines(RowPerLine):
    def __init__(self, sample: list[bytes]) -> None:
        self.keys = {key for row in map(_parse, sample) if isinstance(row, dict) for key in row}
        line_bytes = sum(map(len, sample)) // len(sample) + 1
        self.block_bytes = min(max(line_bytes * rows_per_batch(2 * len(self.keys)), 2**16), 2**22)

    def decode(self, block: Block, skipped: int, wanted: Wanted) -> TableBatch:
        text = load_text(block)
        with suppress(msgspec.DecodeError):  # a fault inside a hard value, on a line that is not known
            if text.is_utf8() and (batch := scanned(text, wanted, len(self.keys))):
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


def scanned(loaded: Text, wanted: Wanted, usual_keys: int = 0) -> TableBatch | None:
    """Read a block with the kernel, if it can."""
    text, starts, count, places = loaded.padded, loaded.starts, len(loaded.starts) - 1, usual_keys + 3 | 1
    while True:
        if places > _MOST_KEYS or count * places > _MOST_CELLS:
            return None
        keys, kinds = np.zeros((places, 2), np.int64), np.zeros((count, places), np.uint8)
        spans, read = empty(count * places * 2, np.int32).reshape(count, places, 2), np.zeros(count, bool)
        if find_members(text, starts, keys, spans, kinds, read):
            break
        places = 4 * places + 1  # odd, so that a column's spans do not share a few sets of the cache
    rejects: list[Reject] = []
    for line in np.flatnonzero(~read).tolist():
        if (written := text[starts[line] : starts[line + 1] - 1].tobytes()).strip():
            if isinstance(cause := _parse(written), dict):
                return None
            rejects.append(reject(line, cause, written))
    lines = np.flatnonzero(read)
    if len(lines) < count:
        kinds, spans = kinds[lines], spans[lines]
    used = np.flatnonzero(mixes := np.bitwise_or.reduce(kinds, axis=0))
    names = msgspec.json.decode(
        b"[%b]" % b",".join(text[at : at + size].data for at, size in keys[used].tolist())
    )
    if len(set(names)) < len(names):  # one key, escaped in two ways
        return None
    header = column_names(names)
    kept = {header[at]: int(used[at]) for at in chosen(header, wanted)}
    uneven = np.count_nonzero(kinds) < len(lines) * len(used)
    lacking = {name: rows for name, key in kept.items() if uneven and (rows := kinds[:, key] == 0).any()}
    members = members_of(text, spans, kinds, mixes & ~np.uint8(NULL), kept)
    return TableBatch(members, header, count, lines, rejects, open_ended=True, lacking=lacking)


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
