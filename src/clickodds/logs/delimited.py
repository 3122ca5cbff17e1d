"""CSV and TSV."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Ints, empty
from clickodds.logs.batches import TableBatch
from clickodds.logs.loading import Block, Text, load_text
from clickodds.logs.sources import Wanted
from clickodds.logs.split_rows import PADDING, SplitRows
from clickodds.logs.splitting import MAX_QUOTED_BYTES, UNCLOSED, find_cells
from clickodds.logs.tables import NOT_UTF8, chosen, reject


class _Cells(NamedTuple):
    text: Text
    bounds: Array  # for each row, where its cells start, and where one more would
    lines: Ints
    faults: Ints
    line_count: int
    settled: int
    tangled: bool


@dataclass
class Delimited:
    """How one delimited file is laid out, and the reading of its blocks."""

    delimiter: str
    header: tuple[str, ...]
    spare: int  # the separators that may trail a row
    block_bytes: int
    decimal_comma: bool = False
    context_bytes = MAX_QUOTED_BYTES + 2**15

    def sure_end(self, text: bytes) -> int:
        """A row that crossed a newline would have started, with an open quote, not far before it."""
        start, end = text.find(b"\n") + 1, text.rfind(b"\n") + 1
        if end - start < MAX_QUOTED_BYTES or (b'"' in text and self._find(text[start:end]).tangled):
            return 0
        return end

    def last_end(self, text: bytes) -> int:
        end = text.rfind(b"\n") + 1
        if not end or b'"' not in text:
            return end
        cells = self._find(text[:end])
        return end - (cells.text.size - cells.settled)

    def decode(self, block: Block, skipped: int, wanted: Wanted) -> TableBatch:
        loaded, bounds, lines, faults, line_count, *_ = self._find(block)
        text, lines = loaded.padded, lines + skipped
        rejects = [
            reject(skipped + line, self._cause(cells), text[start:end].tobytes())
            for line, start, end, cells in faults.tolist()
        ]
        if not loaded.is_utf8():
            rows = [text[start : end - 1].tobytes() for start, end in bounds[:, [0, -1]].tolist()]
            valid = np.array([row.decode(errors="ignore").encode() == row for row in rows], bool)
            rejects += [reject(int(lines[at]), NOT_UTF8, rows[at]) for at in np.flatnonzero(~valid)]
            bounds, lines = bounds[valid], lines[valid]
        split = SplitRows(text, bounds, {self.header[at]: at for at in chosen(self.header, wanted)})
        return TableBatch(
            split, self.header, skipped + line_count, lines, sorted(rejects), self.decimal_comma
        )

    def _find(self, block: Block) -> _Cells:
        text = load_text(block, room=2)
        width, size, newlines = len(self.header), text.size, len(text.starts) - 1
        most_rows = min(newlines, size // width)
        bounds = empty((most_rows + 1) * (width + 1) + self.spare + 64, np.int32)
        lines, faults = empty(most_rows, np.int64), empty(4 * newlines, np.int64)
        rows, fault_count, line_count, settled, tangled = find_cells(
            text.padded, size, size + PADDING, ord(self.delimiter), width, self.spare, bounds, lines, faults
        )
        bounds = bounds[: rows * (width + 1)].reshape(rows, width + 1)
        faults = faults[: 4 * fault_count].reshape(-1, 4)
        return _Cells(text, bounds, lines[:rows], faults, line_count, settled, tangled)

    def _cause(self, cells: int) -> str:
        if cells == UNCLOSED:
            return "a quote is not closed"
        return f"the row has {'more' if cells > len(self.header) else 'fewer'} than {len(self.header)} cells"
