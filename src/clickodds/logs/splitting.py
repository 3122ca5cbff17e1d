"""The kernels that split delimited text into columns.

`find_cells` notes where each cell starts, and `gather_cells` copies some cells column by column.
A line with no quote is scanned 64 bytes at a time. A row with one is unquoted into a second copy of
the text, with one byte between its cells, so that both kinds of row look alike afterwards.
"""

import numpy as np

from clickodds.compiled import Array, Bytes, Ints, helper, kernel
from clickodds.compiled.memory import (
    address_of,
    count_ones,
    peek,
    peek_singly,
    poke,
    prefetch,
    signed,
    trailing_zeros,
)
from clickodds.compiled.vectors import bit_mask, load, store

MAX_QUOTED_BYTES = 2**18  # how far into a row a quoted newline may lie

UNCLOSED = -1  # in place of a count of cells: a quote is never properly closed
_OPEN = -2  # the text ends inside a quote

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'
_ONE = np.uint64(1)


@helper
def _split_line(text: Bytes, start: int, delimiter: int, bounds: int, most: int) -> tuple[int, int]:
    """Write the starts of up to `most` cells after the first. Gives the newline's place and the count
    of cells, which is 0 if the line has a quote."""
    at, cells = start, 1
    while True:
        window = load(np.uint8, 64, address_of(text) + at)
        newlines = bit_mask(window == _NEWLINE)
        in_line = (newlines - _ONE) & ~newlines
        if bit_mask(window == _QUOTE) & in_line:
            return at, 0
        marks = bit_mask(window == delimiter) & in_line
        place = bounds + 4 * cells
        kept = cells <= most
        cells += count_ones(marks)
        while kept and marks:  # may run up to 64 places into the next row, which is written later
            poke(np.int32, place, np.int32(at + 1 + trailing_zeros(marks)))
            place += 4
            marks &= marks - _ONE
        if newlines:
            return at + trailing_zeros(newlines), cells
        at += 64


@helper
def _copy_until(text: Bytes, source: int, target: int, mark: int) -> tuple[int, int]:
    """Copy up to the next `mark` or newline, and give both places after the copy."""
    while True:
        window = load(np.uint8, 32, address_of(text) + source)
        store(address_of(text) + target, window)
        stops = bit_mask(window == mark) | bit_mask(window == _NEWLINE)
        if stops:
            return source + trailing_zeros(stops), target + trailing_zeros(stops)
        source, target = source + 32, target + 32


@helper
def _unquote_row(
    text: Bytes, start: int, size: int, out: int, delimiter: int, bounds: int, most: int
) -> tuple[int, int, int, int]:
    """Copy a row to `out` without its quotes. A quote that does not wrap a whole cell is just text.

    Gives the last newline's place, the end of the copy, the count of cells and the newlines inside them.
    """
    at, cells, breaks = start, 0, 0
    while True:
        if cells <= most:
            poke(np.int32, bounds + 4 * cells, np.int32(out))
        elif breaks:
            return at, out, UNCLOSED, 0
        cells += 1
        read, written, inner = at, out, 0
        while text[read] == _SPACE and delimiter != _SPACE:
            read += 1
        if text[read] == _QUOTE:
            read, written = _copy_until(text, read + 1, written, _QUOTE)
            while text[read] != _QUOTE or text[read + 1] == _QUOTE:
                if text[read] == _NEWLINE:
                    inner += 1
                    if read - start >= MAX_QUOTED_BYTES:
                        return at, out, UNCLOSED, 0
                    if read + 1 == size:
                        return at, out, _OPEN, 0
                text[written] = text[read]
                read += 2 if text[read] == _QUOTE else 1
                read, written = _copy_until(text, read, written + 1, _QUOTE)
            read += 1
            while text[read] == _RETURN or (text[read] == _SPACE and delimiter != _SPACE):
                read += 1
            if text[read] == delimiter or text[read] == _NEWLINE:
                at, out, breaks = read, written, breaks + inner
            elif inner:
                return at, out, UNCLOSED, 0
        read = at
        at, out = _copy_until(text, at, out, delimiter)
        if text[at] == _NEWLINE:
            return at, out - (at > read and text[at - 1] == _RETURN), cells, breaks
        text[out] = delimiter
        at, out = at + 1, out + 1


@helper
def _is_blank(text: Bytes, start: int, end: int, delimiter: int) -> bool:
    while start < end and (text[start] == delimiter or text[start] == _SPACE or text[start] == _TAB):
        start += 1
    return start >= end


@kernel
def find_cells(
    text: Bytes,
    size: int,
    copy: int,
    delimiter: int,
    width: int,
    spare: int,
    bounds: Array,
    lines: Ints,
    faults: Ints,
) -> tuple[int, int, int, int, bool]:
    """Find the rows of `width` cells, or of up to `spare` more that are empty, in `text[:size]`.

    Cell c of row r is `text[b[c] : b[c + 1] - 1]`, where `b = bounds[r * (width + 1):]`. Unquoted rows
    go `copy` bytes further on. Each fault is a line, its start, its end and its count of cells.
    Gives the counts of rows, faults and lines; where the first row starts that more text might complete;
    and whether any line ended inside a quote.
    """
    start = signed(0)  # for a literal 0, each helper would be compiled once more
    rows, fault_count, line, settled, tangled = 0, 0, 0, size, False
    most = width + spare
    while start < size:
        row = address_of(bounds) + 4 * rows * (width + 1)
        poke(np.int32, row, np.int32(start))
        newline, cells = _split_line(text, start, delimiter, row, most)
        end, breaks = newline - (newline > start and text[newline - 1] == _RETURN), 0
        if cells == 0:
            newline, end, cells, breaks = _unquote_row(text, start, size, start + copy, delimiter, row, most)
            tangled |= breaks > 0 or cells < 0
        elif _is_blank(text, start, end, delimiter):
            start, line = newline + 1, line + 1
            continue
        if cells == width:
            poke(np.int32, row + 4 * width, np.int32(end + 1))
        if cells == width or (
            width < cells <= most and _is_blank(text, peek(np.int32, row + 4 * width), end, delimiter)
        ):
            lines[rows] = line
            rows += 1
        else:
            if cells == _OPEN:
                settled = min(settled, start)
            if cells < 0 or breaks:  # blame this line alone, so that a stray quote swallows no other
                newline, cells, breaks = start, UNCLOSED, 0
                while text[newline] != _NEWLINE:
                    newline += 1
            at = 4 * fault_count
            faults[at], faults[at + 1], faults[at + 2], faults[at + 3] = line, start, newline, cells
            fault_count += 1
        start, line = newline + 1, line + 1 + breaks
    return rows, fault_count, line, settled, tangled


@kernel
def measure_cells(bounds: Array, columns: Ints, sizes: Ints) -> None:
    """Add to `sizes` the bytes of each of the `columns`."""
    rows, stride = bounds.shape[0], 4 * bounds.shape[1]
    for first in range(0, rows, 64):
        for index in range(len(columns)):
            cell, size = address_of(bounds) + first * stride + 4 * columns[index], 0
            for _ in range(min(64, rows - first)):
                cell, size = cell + stride, size + peek_singly(np.int32, cell + 4) - 1 - peek(np.int32, cell)
            sizes[index] += size


@kernel
def gather_cells(
    text: Bytes, bounds: Array, columns: Ints, places: Ints, offsets: Array, data: Bytes
) -> None:
    """Lay out column `columns[i]` as Arrow does: `offsets[i]`, and bytes from `data[places[i]]` on.

    Copies are 32 bytes wide, so each column needs that much room after it.
    """
    rows, stride = bounds.shape[0], 4 * bounds.shape[1]
    for first in range(0, rows, 64):  # so few rows stay in the nearest cache while every column visits them
        for later in range(first + 64, min(first + 128, rows)):
            prefetch(address_of(text) + bounds[later, columns[0]])  # one column alone is read at long strides
        for index in range(len(columns)):
            target = address_of(data) + places[index]
            filled = np.int64(offsets[index, first])
            cell = address_of(bounds) + first * stride + 4 * columns[index]
            offset = address_of(offsets) + 4 * (index * offsets.shape[1] + first)
            for ahead in range(
                256, 768, 64
            ):  # there are too many columns for the processor to follow by itself
                prefetch(target + filled + 256 + ahead)
            for ahead in range(256, 512, 64):
                prefetch(offset + ahead)
            for _ in range(min(64, rows - first)):
                start = peek(np.int32, cell)
                length = peek(np.int32, cell + 4) - 1 - start
                source = address_of(text) + start
                store(target + filled, load(np.uint8, 16, source))
                copied = 16
                while copied < length:
                    store(target + filled + copied, load(np.uint8, 32, source + copied))
                    copied += 32
                filled, cell, offset = filled + length, cell + stride, offset + 4
                poke(np.int32, offset, np.int32(filled))
