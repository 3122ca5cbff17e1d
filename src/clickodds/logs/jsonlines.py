"""JSON Lines: one object a line."""

import json
from typing import Any

import msgspec
import numpy as np

from clickodds.logs.batches import TableBatch
from clickodds.logs.blocks import Block, RowPerLine, load
from clickodds.logs.sources import Wanted
from clickodds.logs.tables import NOT_UTF8, record_batch, reject
from clickodds.logs.values import MAX_NESTING, TOO_DEEP, columns_of, too_deep


class JsonLines(RowPerLine):
    def decode(self, block: Block, skipped: int, wanted: Wanted) -> TableBatch:
        padded, size = load(block)
        texts = padded[: size - 1].tobytes().split(b"\n")
        rows, lines, rejects = [], [], []
        for line, text in enumerate(texts):
            row = _parse(text)
            if isinstance(row, dict):
                rows.append(row)
                lines.append(line)
            elif text.strip():
                rejects.append(reject(line, row, text))
        header, columns = columns_of(rows, wanted)
        table = record_batch(columns, len(rows))
        return TableBatch(table, header, len(texts), np.array(lines, np.int64), rejects, open_ended=True)


def _parse(text: bytes) -> dict[str, Any] | str:
    """A line's object, or the cause of its rejection."""
    try:
        try:
            row = msgspec.json.decode(text)
        except msgspec.DecodeError:
            row = json.loads(text.decode())  # takes the NaN that Python itself writes
            json.dumps(row, ensure_ascii=False).encode()  # but also half a surrogate pair
    except RecursionError:
        return TOO_DEEP
    except UnicodeDecodeError:
        return NOT_UTF8
    except ValueError:
        return "the line is not valid JSON"
    if not isinstance(row, dict):
        return "the line is not a JSON object"
    return TOO_DEEP if text.count(b"{") + text.count(b"[") > MAX_NESTING and too_deep(row) else row
