"""Rows of Python cells to features in one kernel call. The cells travel as MessagePack."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Ints, Keys, helper, kernel
from clickodds.compiled.memory import Address, Word, address_of, peek, reinterpret, signed, swap_bytes
from clickodds.features.examples import Features
from clickodds.features.hashing import INTERCEPT_KEY, load_word, missing_key
from clickodds.features.numbers import MAX_NUMBER, MAX_VALUE, POINT, bucket_key, read_number
from clickodds.features.spelling import EXACT_FLOATS, signed_key, text_key
from clickodds.features.splitting import split_items, split_words
from clickodds.features.times import time_keys

KINDS = ("category", "number", "value", "time", "words", "list")
_CATEGORY, _NUMBER, _VALUE, _TIME, _WORDS, _LIST = range(len(KINDS))
_NIL, _INTEGER, _REAL, _TEXT, _ARRAY, _MAP, _OTHER = range(7)


class _Cell(NamedTuple):
    form: int
    number: int  # an integer, a real's bits, or a length
    end: Address  # text ends here too, but the items of an array or map only start here


@helper
def _big_endian(at: Address, size: int, limit: Address) -> int:
    """With its sign. 0 if it is cut short."""
    return int(swap_bytes(load_word(at, size, limit)) >> 64 - 8 * size) if at + size <= limit else 0


@helper
def _read(at: Address, limit: Address) -> _Cell:
    first = signed(peek(np.uint8, at)) if at < limit else signed(0xC1)
    form, number, size = signed(_OTHER), signed(0), signed(0)
    if 0xA0 <= first < 0xC0:
        form, number = _TEXT, first & 31
    elif first < 0x80 or first >= 0xE0:
        form, number = _INTEGER, signed(np.int8(first))
    elif first < 0xA0:
        form, number = _MAP if first < 0x90 else _ARRAY, first & 15
    elif first == 0xC0:
        form = _NIL
    elif 0xCB <= first <= 0xD3:
        form, size = _REAL if first == 0xCB else _INTEGER, 1 << (first & 3)
        number = _big_endian(at + 1, size, limit)
        if 0xCC <= first < 0xCF:
            number &= (1 << 8 * size) - 1
        form = _OTHER if first == 0xCF and number < 0 else form
    elif 0xD9 <= first <= 0xDF:
        form = _TEXT if first <= 0xDB else _ARRAY if first <= 0xDD else _MAP
        size = 1 << first - 0xD9 if first <= 0xDB else 2 << (first & 1)
        number = _big_endian(at + 1, size, limit) & (1 << 8 * size) - 1
    end = at + 1 + size + (number if form == _TEXT else 0)
    return _Cell(form if end <= limit else signed(_OTHER), number, end)


@helper
def _as_number(cell: _Cell) -> float:
    if cell.form == _TEXT:
        return read_number(cell.end - cell.number, cell.end, POINT)
    if cell.form == _REAL:
        return float(reinterpret(np.float64, cell.number))
    return float(cell.number) if cell.form == _INTEGER else np.nan if cell.form == _NIL else np.inf


@helper
def _as_category(seed: Word, cell: _Cell, limit: Address) -> tuple[Word, bool]:
    """Its key, and whether it has one without being spelled first."""
    if cell.form == _TEXT:
        return text_key(seed, cell.end - cell.number, cell.end, limit), True
    number, known = cell.number, cell.form == _INTEGER
    if cell.form == _REAL:
        real = reinterpret(np.float64, cell.number)
        if real != real:
            return missing_key(seed), True
        known = abs(real) <= EXACT_FLOATS and real == np.floor(real)
        number = signed(real) if known else 0
    return (signed_key(seed, number), True) if known else (missing_key(seed), cell.form == _NIL)


@kernel
def unpack(packed: bytes, kinds: Ints, seeds: Keys, present: Ints, out: Features) -> int:
    """Read an array of rows, each an array with a cell for each column from 1, and count in `present`.

    `out` needs a place for each byte and one more. Returns -1, or else the position of the first cell
    that is not in a form that can be read here.
    """
    limit, count = address_of(packed) + len(packed), 0
    rows = _read(address_of(packed), limit)
    at = rows.end
    for row in range(min(rows.number, len(out.offsets) - 1)):
        if at >= limit:
            return row * (len(kinds) - 1)
        at = _read(at, limit).end
        out.keys[count], out.values[count], out.columns[count] = INTERCEPT_KEY, 1, 0
        count += 1
        for column in range(1, len(kinds)):
            cell, kind, seed, first = _read(at, limit), kinds[column], seeds[column], count
            at, fine, has = cell.end, cell.form != _OTHER, False
            if not fine:
                pass
            elif kind == _CATEGORY:
                out.keys[count], fine = _as_category(seed, cell, limit)
                out.values[count], has = 1, out.keys[count] != missing_key(seed)
                count += 1
            elif kind <= _TIME:
                number = _as_number(cell)
                fine, has = not abs(number) > (MAX_VALUE if kind == _VALUE else MAX_NUMBER), number == number
                if kind == _NUMBER:
                    out.keys[count], out.values[count], count = bucket_key(seed, number), 1, count + 1
                elif has and kind == _VALUE:
                    out.keys[count], out.values[count], count = seed, number, count + (number != 0)
                elif has and cell.form == _REAL:
                    out.keys[count], out.keys[count + 1] = time_keys(seed, number)
                    out.values[count], out.values[count + 1], count = 1, 1, count + 2
            elif cell.form == _TEXT:
                if kind == _WORDS:
                    count = split_words(seed, at - cell.number, at, limit, out.keys, count)
                else:
                    count = split_items(seed, at - cell.number, at, limit, out.keys, count)
                for i in range(first, count):
                    out.values[i] = 1
            elif kind == _LIST and cell.form in (_ARRAY, _MAP):
                for _ in range(cell.number):
                    item = _read(at, limit)
                    key, fine = _as_category(seed, item, limit)
                    item = (
                        _read(item.end, limit)
                        if cell.form == _MAP
                        else _Cell(signed(_INTEGER), signed(1), item.end)
                    )
                    at, value = item.end, _as_number(item)
                    fine = fine and not abs(value) > MAX_VALUE
                    if not fine:
                        break
                    out.keys[count], out.values[count] = key, value
                    count += abs(value) > 0 and key != missing_key(seed)
            else:
                fine = cell.form == _NIL
            if not fine:
                return row * (len(kinds) - 1) + column - 1
            present[column] += has or (kind >= _WORDS and count > first)
            for i in range(first, count):
                out.columns[i] = column
        present[0] += 1
        out.offsets[row + 1] = count
    return -1
