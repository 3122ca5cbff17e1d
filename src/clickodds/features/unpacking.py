"""Rows of Python cells to features in one kernel call. The cells travel as MessagePack."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Ints, apart, helper
from clickodds.compiled.direct import Held, contents, direct
from clickodds.compiled.memory import Address, Word, address_of, peek, reinterpret, signed, swap_bytes
from clickodds.features.examples import Features
from clickodds.features.hashing import INTERCEPT_KEY, fold, load_word, missing_key, start_hash
from clickodds.features.numbers import MAX_NUMBER, MAX_VALUE, POINT, bucket_key, read_number
from clickodds.features.outcomes import MAX_BASE
from clickodds.features.spelling import EXACT_FLOATS, FALSE, TRUE, signed_key, text_key
from clickodds.features.splitting import split_items, split_words
from clickodds.features.times import LATEST, time_keys
from clickodds.features.workspace import Arrays

KINDS = ("category", "number", "value", "time", "words", "list")
_CATEGORY, _NUMBER, _VALUE, _TIME, _WORDS, _LIST = range(len(KINDS))
PART, BASE = -1, -2  # in place of a column's number, for cells that are not features
_NIL, _FLAG, _INTEGER, _REAL, _TEXT, _ARRAY, _MAP, _OTHER = range(8)
_T = ord("T")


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
    elif first | 1 == 0xC3:
        form, number = _FLAG, first & 1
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
    return float(cell.number) if cell.form in (_INTEGER, _FLAG) else np.nan if cell.form == _NIL else np.inf


@helper
def _as_category(seed: Word, cell: _Cell, limit: Address) -> tuple[Word, bool]:
    """Its key, and whether it has one without being spelled first."""
    if cell.form == _TEXT:
        return text_key(seed, cell.end - cell.number, cell.end, limit), True
    if cell.form == _FLAG:
        return fold(start_hash(seed, 5 - cell.number) ^ (TRUE if cell.number else FALSE)), True
    number, known = cell.number, cell.form == _INTEGER
    if cell.form == _REAL:
        real = reinterpret(np.float64, cell.number)
        if real != real:
            return missing_key(seed), True
        known = abs(real) < EXACT_FLOATS and real == np.floor(real)
        number = signed(real) if known else 0
    return (signed_key(seed, number), True) if known else (missing_key(seed), cell.form == _NIL)


@helper
def _may_be_a_datetime(cell: _Cell) -> bool:
    """MessagePack has it with a T, where a file has a space."""
    return (
        cell.form == _TEXT and cell.number in (19, 26) and peek(np.uint8, cell.end - cell.number + 10) == _T
    )


@helper
def _number_features(kind: int, seed: Word, cell: _Cell, out: Features, count: int) -> tuple[int, bool]:
    """Append the features of a number, value or time. Returns their end, or -1, and whether it was there."""
    number = _as_number(cell)
    if abs(number) > (MAX_VALUE if kind == _VALUE else MAX_NUMBER if kind == _NUMBER else LATEST):
        return -1, False
    if kind == _NUMBER:
        out.keys[count], out.values[count], count = bucket_key(seed, number), 1, count + 1
    elif kind == _VALUE:
        out.keys[count], out.values[count], count = seed, number, count + (abs(number) > 0)
    elif cell.form == _REAL and number == number:
        out.keys[count], out.keys[count + 1] = time_keys(seed, number)
        out.values[count], out.values[count + 1], count = 1, 1, count + 2
    return count, number == number


@apart
def _several_features(
    kind: int, seed: Word, cell: _Cell, limit: Address, out: Features, count: int
) -> tuple[int, Address]:
    """Append the features of words or a list. Returns their end, or -1, and where the cell ends."""
    at, first = cell.end, count
    if cell.form == _TEXT:
        if kind == _WORDS:
            count = split_words(seed, at - cell.number, at, limit, out.keys, count)
        else:
            count = split_items(seed, at - cell.number, at, limit, out.keys, count)
        for i in range(first, count):
            out.values[i] = 1
    elif kind == _LIST and cell.form in (_ARRAY, _MAP):
        for _ in range(cell.number):
            item, value = _read(at, limit), 1.0
            key, fine = _as_category(seed, item, limit)
            if cell.form == _MAP:
                item = _read(item.end, limit)
                value = _as_number(item) if item.form in (_NIL, _INTEGER, _REAL) else np.inf
            if not fine or abs(value) > MAX_VALUE:
                return -1, at
            out.keys[count], out.values[count], at = key, value, item.end
            count += abs(value) > 0 and key != missing_key(seed)
    elif cell.form != _NIL:
        return -1, at
    return count, at


@direct
def unpack(packed: bytes, layout: Held[tuple[Ints, bool]], spelled: bool, space: Held[Arrays]) -> int:
    """Read an array of rows, each an array of cells. The workspace needs a place for each byte and one more.

    `layout` has each cell's kind, column and seed, and whether rows have the intercept. Returns the number of
    features, or else ~position of the first cell that cannot be read here. Cells that are not yet `spelled`
    may be readable once they are.
    """
    (slots, intercept), arrays, at = contents(layout), contents(space), address_of(packed)
    limit = at + len(packed)
    out, present, rows, count = arrays.uncrossed, arrays.present, _read(at, limit), signed(0)
    at = rows.end
    for column in range(len(present)):
        present[column] = 0
    for row in range(min(rows.number, len(arrays.base))):
        if at >= limit:
            return ~(row * len(slots))
        at, arrays.base[row] = _read(at, limit).end, 0
        out.keys[count], out.values[count], out.columns[count] = INTERCEPT_KEY, 1, 0
        count += intercept
        for slot in range(len(slots)):
            kind, column, seed = slots[slot, 0], slots[slot, 1], np.uint64(slots[slot, 2])
            cell, first, has = _read(at, limit), count, False
            at = cell.end
            if kind == _CATEGORY or (column == PART and kind == _LIST and cell.form == _TEXT):
                key, fine = _as_category(seed, cell, limit)
                if not fine or (_may_be_a_datetime(cell) and not spelled):
                    count = -1
                elif column == PART:
                    arrays.parts[row] = key
                    continue
                else:
                    i = np.uint64(count)
                    out.keys[i], out.values[i], out.columns[i], count = key, 1, column, count + 1
                    present[np.uint64(column)] += key != missing_key(seed)
                    continue
            elif column == BASE:
                arrays.base[row] = _as_number(cell)
                count = count if abs(arrays.base[row]) <= MAX_BASE else -1
            elif kind <= _TIME:
                count, has = _number_features(kind, seed, cell, out, count)
            else:
                count, at = _several_features(kind, seed, cell, limit, out, count)
            if count < 0:
                return ~(row * len(slots) + slot)
            if column == PART:
                arrays.parts[row], count = out.keys[first] if count > first else missing_key(seed), first
            elif column != BASE:
                present[column] += has or (kind >= _WORDS and count > first)
                for feature in range(np.uint64(first), np.uint64(count)):
                    out.columns[feature] = column
        present[0] += 1
        out.offsets[row + 1] = count
    return count
