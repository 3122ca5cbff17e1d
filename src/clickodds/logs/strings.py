"""A NumPy array of Python's strings to an Arrow column. They lie all over memory, so they are fetched ahead."""

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Bytes, Flags, empty
from clickodds.compiled.direct import direct
from clickodds.compiled.memory import Address, address_of, peek, peek_singly, poke, prefetch
from clickodds.compiled.objects import NONE, REAL, TEXT, read, real_of

_AHEAD = 24
_USUAL_BYTES, _MOST_BYTES = 16, 2**31  # of a cell, and of a column
_NOT_TEXT = -1


def strings_of(cells: Array) -> pa.Array | None:
    """None unless each cell is a `str`, None or NaN."""
    count, room = len(cells), _USUAL_BYTES * len(cells)
    offsets, present = np.zeros(count + 1, np.int32), np.empty(count, bool)
    while room < _MOST_BYTES:
        text = empty(room + 8, np.uint8)
        if (size := _copy(cells.ctypes.data, cells.strides[0], offsets, present, text)) == _NOT_TEXT:
            break
        if size <= room:
            buffers = (np.packbits(present, bitorder="little"), offsets, text[:size])
            return pa.Array.from_buffers(pa.string(), count, list(map(pa.py_buffer, buffers)))
        room = size
    return None


@direct
def _copy(cells: Address, stride: int, offsets: Array, present: Flags, text: Bytes) -> int:
    """Gives the size of all the text, which is whole only if it fits."""
    end = 0
    for row in range(len(present)):
        if row + _AHEAD < len(present):
            later = peek(np.int64, cells + (row + _AHEAD) * stride)
            prefetch(later)
            prefetch(later + 56)
        cell = read(peek(np.int64, cells + row * stride))
        present[row] = cell.form == TEXT
        if cell.form == TEXT:
            if end + cell.number + 8 <= len(text):
                for at in range(
                    0, cell.number, 8
                ):  # a string's text starts on a word, so its last word is readable
                    poke(np.uint64, address_of(text) + end + at, peek_singly(np.uint64, cell.at + at))
            end += cell.number
        elif not (cell.form == NONE or (cell.form == REAL and np.isnan(real_of(cell)))):
            return _NOT_TEXT
        offsets[np.uint64(row + 1)] = end
    return end
