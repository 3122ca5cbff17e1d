"""Rows of Python cells to features in one kernel call. The cells travel as MessagePack."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Floats, Ints, Keys, helper, kernel
from clickodds.compiled.memory import Address, Word, address_of, peek, reinterpret, signed, swap_bytes
from clickodds.features.examples import Features
from clickodds.features.hashing import INTERCEPT_KEY, fold, load_word, missing_key, start_hash
from clickodds.features.numbers import MAX_NUMBER, MAX_VALUE, POINT, bucket_key, read_number
from clickodds.features.outcomes import MAX_BASE
from clickodds.features.spelling import EXACT_FLOATS, FALSE, TRUE, signed_key, text_key
from clickodds.features.splitting import split_items, split_words
from clickodds.features.times import time_keys

KINDS = ("category", "number", "value", "time", "words", "list")
_CATEGORY, _NUMBER, _VALUE, _TIME, _WORDS, _LIST = range(len(KINDS))
PART, BASE = -1, -2  # in place of a column's number, for cells that are not features
_NIL, _FLAG, _INTEGER, _REAL, _TEXT, _ARRAY, _MAP, _OTHER = range(8)
_T = ord("T")


class Notes(NamedTuple):
    """What is learned of the rows beside their features."""

    present: Ints  # by column number, the rows that have it
    base: Floats
    parts: Keys  # each row's key in the column that the calibrator is divided by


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


@kernel
def unpack(packed: bytes, slots: Ints, intercept: bool, spelled: bool, out: Features, notes: Notes) -> int:
    """Read an array of rows, each an array with a cell for each of `slots`: its kind, column and seed.

    `out` needs a place for each byte and one more. Returns the number of features, or else ~position of the
    first cell that cannot be read here. Cells that are not yet `spelled` may be readable once they are.
    """
    limit, count = address_of(packed) + len(packed), 0
    rows = _read(address_of(packed), limit)
    at = rows.end
    for column in range(len(notes.present)):
        notes.present[column] = 0
    for row in range(min(rows.number, len(notes.base))):
        if at >= limit:
            return ~(row * len(slots))
        at, notes.base[row] = _read(at, limit).end, 0
        out.keys[count], out.values[count], out.columns[count] = INTERCEPT_KEY, 1, 0
        count += intercept
        for slot in range(len(slots)):
            kind, column, seed = slots[slot, 0], slots[slot, 1], np.uint64(slots[slot, 2])
            cell, first = _read(at, limit), count
            at, fine, has = cell.end, cell.form != _OTHER, False
            if not fine:
                pass
            elif kind == _CATEGORY or (column == PART and kind == _LIST and cell.form == _TEXT):
                key, fine = _as_category(seed, cell, limit)
                out.keys[count], out.values[count], count = key, 1, count + 1
                has, fine = key != missing_key(seed), fine and (spelled or not _may_be_a_datetime(cell))
            elif kind <= _TIME:
                number = _as_number(cell)
                fine, has = not abs(number) > (MAX_VALUE if kind == _VALUE else MAX_NUMBER), number == number
                if kind == _NUMBER:
                    out.keys[count], out.values[count], count = bucket_key(seed, number), 1, count + 1
                elif column == BASE:
                    notes.base[row], fine = number, abs(number) <= MAX_BASE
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
                    item, value = _read(at, limit), 1.0
                    key, fine = _as_category(seed, item, limit)
                    if cell.form == _MAP:
                        item = _read(item.end, limit)
                        value = _as_number(item)
                    at, fine = item.end, fine and not abs(value) > MAX_VALUE
                    if not fine:
                        break
                    out.keys[count], out.values[count] = key, value
                    count += abs(value) > 0 and key != missing_key(seed)
            else:
                fine = cell.form == _NIL
            if not fine:
                return ~(row * len(slots) + slot)
            if column == PART:
                notes.parts[row], count = out.keys[first] if count > first else missing_key(seed), first
            elif column != BASE:
                notes.present[column] += has or (kind >= _WORDS and count > first)
                for i in range(np.uint64(first), np.uint64(count)):
                    out.columns[i] = column
        notes.present[0] += 1
        out.offsets[row + 1] = count
    return count
