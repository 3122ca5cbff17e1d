"""Cells of text to numbers, as `read_number` reads them: in an Arrow column, or where they stand in their rows."""

from collections.abc import Sequence

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, Ints, empty, kernel
from clickodds.compiled.memory import Address, address_of, peek, prefetch, seldom, signed
from clickodds.features.numbers import COMMA, POINT, read_number
from clickodds.features.plain_cells import Cells, span
from clickodds.features.short_numbers import short_decimal
from clickodds.logs.split_rows import SplitRows

_AHEAD = 16  # rows
_ZERO = np.frombuffer(b"0" * 8, np.uint8)
_UNLESS_EMPTY = np.array([np.nan, 0.0])


def column_numbers(offsets: Array, text: Bytes, decimal_comma: bool = False) -> Floats:
    cells = Cells(offsets.ctypes.data, 4, 0, text.ctypes.data)
    return _numbers(cells, len(text), len(offsets) - 1, [0], decimal_comma)[0]


def split_numbers(rows: SplitRows, names: Sequence[str], decimal_comma: bool) -> dict[str, Floats]:
    cells = Cells(rows.bounds.ctypes.data, rows.bounds.strides[0], 1, rows.text.ctypes.data)
    positions = [rows.positions[name] for name in names]
    return dict(zip(names, _numbers(cells, len(rows.text), len(rows), positions, decimal_comma), strict=True))


def _numbers(cells: Cells, size: int, rows: int, positions: list[int], decimal_comma: bool) -> list[Floats]:
    numbers = empty(len(positions) * rows, np.float64).reshape(len(positions), rows)
    if numbers.size:
        _parse(cells, cells.text + size, np.array(positions), COMMA if decimal_comma else POINT, numbers)
    return list(numbers)


@kernel
def _parse(cells: Cells, limit: Address, positions: Ints, point: int, numbers: Floats) -> None:
    rows, last_short = numbers.shape[1], limit - 8 if point == POINT else 0
    for row in range(rows):
        later = cells.first + cells.step * min(row + _AHEAD, rows - 1) + 4 * positions[0]
        prefetch(later + cells.step * _AHEAD)
        prefetch(cells.text + peek(np.int32, later))
        for at in range(len(positions)):
            start, end = span(Cells(cells.first + 4 * positions[at], cells.step, cells.gap, cells.text), row)
            # Which cells are empty cannot be guessed, so they take no branch of their own.
            text = start if end > start else address_of(_ZERO)
            number = short_decimal(text, max(signed(end - start), 1)) if start <= last_short else np.nan
            if seldom(number != number):
                number = read_number(start, end, point)
            numbers[at, row] = number + _UNLESS_EMPTY[np.uint64(end > start)]
