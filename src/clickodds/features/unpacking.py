"""Rows of Python cells to features, in one kernel call that reads the objects where they lie."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Ints, apart, helper
from clickodds.compiled.direct import Held, contents, direct
from clickodds.compiled.memory import Address, Word, prefetch, signed
from clickodds.compiled.objects import (
    DICT,
    FLAG,
    INTEGER,
    LIST,
    NONE,
    REAL,
    TEXT,
    TUPLE,
    Value,
    item,
    member,
    next_member,
    read,
    real_of,
)
from clickodds.features.examples import Features
from clickodds.features.hashing import INTERCEPT_KEY, fold, missing_key, start_hash
from clickodds.features.numbers import MAX_NUMBER, MAX_VALUE, POINT, bucket_key, read_number
from clickodds.features.outcomes import MAX_BASE
from clickodds.features.spelling import EXACT_FLOATS, FALSE, TRUE, signed_key, text_key
from clickodds.features.splitting import split_items, split_words
from clickodds.features.times import LATEST, time_keys
from clickodds.features.workspace import NO_ROOM, UNBOUND, UNREAD, Arrays, stopped

KINDS = ("category", "number", "value", "time", "words", "list")
_CATEGORY, _NUMBER, _VALUE, _TIME, _WORDS, _LIST = range(len(KINDS))
PART, BASE = -1, -2  # in place of a column's number, for cells that are not features


class Slots(NamedTuple):
    """The cells of a row."""

    table: Ints  # for each, its kind, column, seed and name
    absent: Address  # a dict of what stands for each key that a row may leave out
    intercept: bool
    sizes: Ints = np.empty(
        0, np.int64
    )  # if one row's cells have been found: of each text, or -1 for an object


@helper
def _as_number(cell: Value) -> float:
    if cell.form == TEXT:
        return read_number(cell.at, cell.at + cell.number, POINT)
    if cell.form == REAL:
        return real_of(cell)
    return float(cell.number) if cell.form in (INTEGER, FLAG) else np.nan if cell.form == NONE else np.inf


@helper
def _as_category(seed: Word, cell: Value) -> tuple[Word, bool]:
    """Its key, and whether it has one without being spelled first."""
    if cell.form == TEXT:
        return text_key(seed, cell.at, cell.at + cell.number, cell.at + cell.number), True
    if cell.form == FLAG:
        return fold(start_hash(seed, 5 - cell.number) ^ (TRUE if cell.number else FALSE)), True
    number, known = cell.number, cell.form == INTEGER
    if cell.form == REAL:
        real = real_of(cell)
        if real != real:
            return missing_key(seed), True
        known = abs(real) < EXACT_FLOATS and real == np.floor(real)
        number = signed(real) if known else 0
    return (signed_key(seed, number), True) if known else (missing_key(seed), cell.form == NONE)


@helper
def _number_features(kind: int, seed: Word, cell: Value, out: Features, count: int) -> tuple[int, bool]:
    """Append the features of a number, value or time. Returns their end, or -1, and whether it was there."""
    number = _as_number(cell)
    if abs(number) > (MAX_VALUE if kind == _VALUE else MAX_NUMBER if kind == _NUMBER else LATEST):
        return -1, False
    if kind == _NUMBER:
        out.keys[count], out.values[count], count = bucket_key(seed, number), 1, count + 1
    elif kind == _VALUE:
        out.keys[count], out.values[count], count = seed, number, count + (abs(number) > 0)
    elif number == number:
        out.keys[count], out.keys[count + 1] = time_keys(seed, number)
        out.values[count], out.values[count + 1], count = 1, 1, count + 2
    return count, number == number


@apart
def _several_features(kind: int, seed: Word, cell: Value, out: Features, count: int) -> int:
    """Append the features of words or a list. Returns their end, or -1."""
    first, position = count, signed(0)
    if cell.form == TEXT:
        end = cell.at + cell.number
        if kind == _WORDS:
            count = split_words(seed, cell.at, end, end, out.keys, count)
        else:
            count = split_items(seed, cell.at, end, end, out.keys, count)
        for i in range(first, count):
            out.values[i] = 1
    elif kind == _LIST and cell.form in (LIST, TUPLE, DICT):
        for index in range(cell.number):
            if cell.form == DICT:
                position, name, amount = next_member(cell.at, position)
                piece, given = read(name), read(amount)
                plain = piece.form in (TEXT, INTEGER) and given.form in (NONE, INTEGER, REAL)
                value = _as_number(given) if plain else np.inf
            else:
                piece, value = read(item(cell, index)), 1.0
            key, fine = _as_category(seed, piece)
            if not fine or abs(value) > MAX_VALUE:
                return -1
            out.keys[count], out.values[count] = key, value
            count += abs(value) > 0 and key != missing_key(seed)
    elif cell.form != NONE:
        return -1
    return count


@helper
def _find_cells(row: Value, by_name: bool, slots: Slots, cells: Ints) -> int:
    """Returns how many other keys the row has, or -1 if Python must bind it."""
    if not ((row.form == DICT) if by_name else (row.form in (LIST, TUPLE) and row.number == len(cells))):
        return -1
    others = row.number
    for slot in range(len(cells)):
        cell = member(row.at, slots.table[slot, 3]) if by_name else item(row, slot)
        others -= cell != 0
        cells[slot] = cell = cell if cell else member(slots.absent, slots.table[slot, 3])
        if not cell:
            return -1
        prefetch(cell)
        prefetch(cell + 56)
    return others


@direct
def unpack(address: Address, by_name: bool, held: Held[Slots], space: Held[Arrays]) -> int:
    """Read a list or tuple of rows: dicts if `by_name`, or else each a sequence of its cells.

    Returns how many keys were left over, or why it `stopped`. The place of a cell that is UNREAD counts every
    slot of the rows before. Such a cell may be readable once it is spelled.
    """
    slots, arrays, rows, count, others = contents(held), contents(space), read(address), signed(0), 0
    table, out, present = slots.table, arrays.uncrossed, arrays.present
    cells, room = arrays.cells[: len(table)], len(out.keys) - 2 * len(table) - 2
    for column in range(len(present)):
        present[column] = 0
    for row in range(rows.number):
        if count > room or row >= len(arrays.base):
            return stopped(row, NO_ROOM)
        spare = 0 if len(slots.sizes) else _find_cells(read(item(rows, row)), by_name, slots, cells)
        if spare < 0:
            return stopped(row, UNBOUND)
        out.keys[count], out.values[count], out.columns[count] = INTERCEPT_KEY, 1, 0
        arrays.base[row], count, others = 0, count + slots.intercept, others + spare
        for slot in range(len(table)):
            kind, column, seed = table[slot, 0], table[slot, 1], np.uint64(table[slot, 2])
            size, first, has = slots.sizes[slot] if len(slots.sizes) else -1, count, False
            cell = read(cells[slot]) if size < 0 else Value(signed(TEXT), size, cells[slot])
            if kind == _CATEGORY or (column == PART and kind == _LIST and cell.form == TEXT):
                key, fine = _as_category(seed, cell)
                if fine and column == PART:
                    arrays.parts[row] = key
                    continue
                if fine:
                    i = np.uint64(count)
                    out.keys[i], out.values[i], out.columns[i], count = key, 1, column, count + 1
                    present[np.uint64(column)] += key != missing_key(seed)
                    continue
                count = -1
            elif column == BASE:
                arrays.base[row] = _as_number(cell)
                count = count if abs(arrays.base[row]) <= MAX_BASE else -1
            elif kind <= _TIME:
                count, has = _number_features(kind, seed, cell, out, count)
            elif TEXT <= cell.form <= DICT and count + (cell.number >> (cell.form == TEXT)) >= room:
                return stopped(row, NO_ROOM)
            else:
                count = _several_features(kind, seed, cell, out, count)
            if count < 0:
                return stopped(row * len(table) + slot, UNREAD)
            if column == PART:
                arrays.parts[row], count = out.keys[first] if count > first else missing_key(seed), first
            elif column != BASE:
                present[column] += has or (kind >= _WORDS and count > first)
                for feature in range(np.uint64(first), np.uint64(count)):
                    out.columns[feature] = column
        present[0] += 1
        out.offsets[row + 1] = count
    return others
