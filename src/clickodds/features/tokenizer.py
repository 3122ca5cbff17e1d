"""The grammar of VW, LIBSVM and libffm lines. Text must be followed by `PADDING` readable bytes."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Bytes, Floats, Ints, Keys, apart, helper, kernel
from clickodds.compiled.memory import (
    Address,
    Word,
    address_of,
    count_ones,
    peek,
    poke,
    signed,
    trailing_zeros,
)
from clickodds.compiled.vectors import bit_mask, load
from clickodds.features.examples import Features
from clickodds.features.hashing import INTERCEPT_KEY, NAME_SEED, fold, hash_text, missing_key, start_hash
from clickodds.features.numbers import (
    ABSURD_VALUE,
    MAX_VALUE,
    NOT_A_NUMBER,
    POINT,
    is_not_finite,
    parse_decimal,
    read_number,
)
from clickodds.features.spelling import SPACE, as_word, signed_key, token_key

VW, LIBSVM, LIBFFM = range(3)
BLANK, NO_BAR, BAD_START, BAD_SCALE, BAD_FEATURE, NOT_FINITE, ABSURD = range(1, 8)
CAUSES = {
    NO_BAR: "no | before the features",
    BAD_START: "a start that is not [label [importance [base]]] [tag]",
    BAD_SCALE: "a namespace's scale is not a number",
    BAD_FEATURE: "a feature that is not index:value (field:index:value in libffm)",
    NOT_FINITE: f"a value that is {NOT_A_NUMBER}",
    ABSURD: ABSURD_VALUE,
}
UNKNOWN = -1  # the column of a namespace that the spec does not have

_BAR, _COLON, _APOSTROPHE, _HASH = b"|:'#"
_QID = np.uint32(as_word("qid:"))
_DEFAULT_NAME = as_word("_")
_NO_LIMIT = 2**63 - 1  # the padding makes every wide load safe


class Heads(NamedTuple):
    """What comes before each line's features."""

    numbers: Floats  # label, importance and base, a row for each. An absent label is NaN
    spans: Ints  # where the tag or qid starts and ends, and where the features start and end
    status: Bytes  # 0, BLANK or one of CAUSES


class Namespaces(NamedTuple):
    """A hash table of namespaces by seed. Unknown ones are added as they are met."""

    entries: (
        Ints  # seed, column (0 in an empty slot), the latest feature to start a row's run, and rows so far
    )
    unknown: Ints  # where each unknown name starts and ends. Its first row counts them
    sliced: Ints  # the addresses of the entries whose first key in each row is wanted
    categories: Ints  # the addresses of those that have a feature for "missing"


_COLUMN, _FIRST, _PRESENT, _ENTRY = 8, 16, 24, 32  # bytes into an entry, and its size


@helper
def _byte(address: Address) -> int:
    return signed(peek(np.uint8, address))


@helper
def _find(byte: int, at: Address, end: Address) -> Address:
    while at < end:
        found = bit_mask(load(np.uint8, 64, at) == byte)
        if found:
            return int(min(at + trailing_zeros(found), end))
        at += 64
    return end


@helper
def _next_word(at: Address, end: Address) -> tuple[Address, Address]:
    while at < end and _byte(at) <= SPACE:
        at += 1
    start = at
    while at < end and _byte(at) > SPACE:
        at += 1
    return start, at


@kernel
def read_heads(text: Bytes, starts: Ints, dialect: int, heads: Heads) -> None:
    base, numbers, spans = address_of(text), heads.numbers, heads.spans
    for line in range(len(heads.status)):
        end = base + starts[line + 1] - 1
        if dialect != VW:
            end = _find(_HASH, base + starts[line], end)
        start, at = _next_word(base + starts[line], end)
        numbers[0, line], numbers[1, line], numbers[2, line] = np.nan, 1.0, 0.0
        status, tag, tag_end, body = 0, base, base, start
        if start == end:
            status = BLANK
        elif dialect == VW:
            body, count = _find(_BAR, start, end), 0
            status = NO_BAR if body == end else 0
            start, at = _next_word(start, body)
            while start < at and not status:
                quoted = _byte(start) == _APOSTROPHE
                number = read_number(start, at, POINT)
                if quoted or at == body:
                    tag, tag_end = start + quoted, at
                    if count == 0 and not quoted and (abs(number) == 1 or number == 0):
                        numbers[0, line] = number  # `1|a x` plainly means a label
                elif count < 3 and tag_end == base:
                    numbers[count, line], count = number if number == number else np.inf, count + 1
                else:
                    status = BAD_START
                start, at = _next_word(at, body)
        else:
            if _find(_COLON, start, at) == at:
                number, body = read_number(start, at, POINT), at
                numbers[0, line] = number if number == number else np.inf
            start, at = _next_word(body, end)
            if at - start > 4 and peek(np.uint32, start) == _QID:
                tag, tag_end, body = start + 4, at, at
        heads.status[line] = status
        spans[line, 0], spans[line, 1], spans[line, 2], spans[line, 3] = (
            tag - base,
            tag_end - base,
            body - base,
            end - base,
        )


@helper
def _mark_breaks(start: Address, end: Address, marks: Address) -> Address:
    """Write where each word ends, at a space, colon or bar, and then `end`. Returns where that was written."""
    after_space = np.uint64(1)
    while start < end:
        block = load(np.uint8, 64, start)
        spaces = bit_mask(block <= SPACE)
        found = (
            spaces | bit_mask(block == _COLON) | bit_mask(block == _BAR) & ~(spaces + spaces + after_space)
        )
        after_space = spaces >> np.uint64(63)
        if end - start < 64:
            found &= (np.uint64(1) << np.uint64(end - start)) - np.uint64(1)
        after = marks + 8 * count_ones(found)
        while marks < after:
            for i in range(16):  # some are spare, which costs less than a branch for each
                poke(np.int64, marks + 8 * i, start + trailing_zeros(found))
                found &= found - np.uint64(1)
            marks += 128
        start, marks = start + 64, after
    poke(np.int64, marks, end)
    return marks


@helper
def _entry_of(table: Namespaces, seed: Word) -> Address:
    """The namespace's entry, or the empty one where it belongs."""
    slot, mask = seed, np.uint64(len(table.entries) - 1)
    while True:
        entry = address_of(table.entries) + _ENTRY * signed(slot & mask)
        if peek(np.uint64, entry) == seed or peek(np.int64, entry + _COLUMN) == 0:
            return signed(entry)
        slot += np.uint64(1)


@helper
def _namespace(table: Namespaces, start: Address, end: Address) -> tuple[Word, Address]:
    """The seed and the entry of a namespace. One with no name is `_`."""
    if start < end:
        seed = hash_text(NAME_SEED, start, end - start, _NO_LIMIT, False)
    else:
        seed = fold(start_hash(NAME_SEED, 1) ^ _DEFAULT_NAME)
    entry = _entry_of(table, seed)
    if peek(np.int64, entry + _COLUMN) == 0 and table.unknown[0, 0] + 1 < len(table.unknown):
        met = table.unknown[0, 0] = table.unknown[0, 0] + 1
        table.unknown[met, 0], table.unknown[met, 1] = start, end
        poke(np.uint64, entry, seed)
        poke(np.int64, entry + _COLUMN, UNKNOWN)
    return seed, entry


@kernel
def enter_namespaces(seeds: Keys, table: Namespaces, addresses: Ints) -> None:
    """Add the spec's columns, and note the address of each one's entry."""
    for column in range(1, len(seeds)):
        addresses[column] = _entry_of(table, seeds[column])
        poke(np.uint64, addresses[column], seeds[column])
        poke(np.int64, addresses[column] + _COLUMN, column)


@apart
def _valued(
    start: Address, mark: Address, seed: Word, position: int, dialect: int
) -> tuple[Word, float, Address, int]:
    """The key and value of a word whose `mark` is at a colon, the mark at its end, and any fault."""
    colon = end = peek(np.int64, mark)
    while _byte(end) == _COLON:
        mark += 8
        end = peek(np.int64, mark)
    value = parse_decimal(colon + 1, end, POINT)
    if value != value:  # in VW, name:text is a category
        fault = NOT_FINITE if is_not_finite(colon + 1, end) else 0 if dialect == VW else BAD_FEATURE
        return token_key(seed, start, end, _NO_LIMIT), 1.0, mark, fault
    return (
        token_key(seed, start, colon, _NO_LIMIT) if start < colon else signed_key(seed, position),
        value,
        mark,
        0,
    )


@helper
def _append(out: Features, at: Word, key: Word, value: float, column: int) -> Word:
    out.keys[at], out.values[at], out.columns[at] = key, value, column
    return at + np.uint64(1)


@kernel
def tokenize(
    text: Bytes, heads: Heads, dialect: int, table: Namespaces, marks: Ints, out: Features, firsts: Keys
) -> bool:
    """Fill `out` with each line's features. Returns whether a line had two in one column, so that keys may repeat.

    `marks` needs a place for each byte of the longest line and 32 more. `out` needs one for every 2 bytes,
    and for each line one for each category and 2 more. `firsts` gets a row of keys for each sliced column.
    """
    base, count, several = address_of(text), np.uint64(0), False
    for line in range(len(heads.status)):
        start, mark, row_start = base + heads.spans[line, 2], address_of(marks), signed(count)
        last = _mark_breaks(start, base + heads.spans[line, 3], mark)
        count = _append(out, count, INTERCEPT_KEY, 1.0, 0)
        seed, entry, column, scale, unnamed = np.uint64(0), 0, UNKNOWN, 1.0, 0
        if dialect == LIBSVM:
            seed, entry = _namespace(table, start, start)
            column = peek(np.int64, entry + _COLUMN)
        while mark <= last:
            end = peek(np.int64, mark)
            if (_byte(start) == _BAR and dialect == VW) or (dialect == LIBFFM and _byte(end) == _COLON):
                seed, entry = _namespace(table, start + (dialect == VW), end)
                column, scale, unnamed = peek(np.int64, entry + _COLUMN), 1.0, 0
                if dialect == VW and _byte(end) == _COLON:
                    _, scale, mark, fault = _valued(start, mark, seed, 0, LIBSVM)
                    heads.status[line] = BAD_SCALE if fault or abs(scale) > MAX_VALUE else heads.status[line]
                    end = peek(np.int64, mark)
                if mark == last or _byte(end) == _BAR or _byte(end + 1) == _BAR:  # it is empty
                    start, mark = end + (_byte(end) != _BAR), mark + 8
                    continue
                start, mark = end + 1, mark + 8
                end = peek(np.int64, mark)
            key, value = np.uint64(0), 0.0
            if _byte(end) == _COLON:
                key, value, mark, fault = _valued(start, mark, seed, unnamed, dialect)
                value, unnamed, end = value * scale, unnamed + (start == end), peek(np.int64, mark)
                if column > 0 and (fault or abs(value) > MAX_VALUE):
                    heads.status[line] = fault if fault else ABSURD
            elif start < end:
                key, value = token_key(seed, start, end, _NO_LIMIT), scale
                if dialect != VW:
                    heads.status[line] = BAD_FEATURE
            if column > 0 and value != 0:
                if peek(np.int64, entry + _FIRST) > row_start:
                    several = True
                else:
                    poke(np.int64, entry + _FIRST, count)
                    poke(np.int64, entry + _PRESENT, peek(np.int64, entry + _PRESENT) + 1)
                count = _append(out, count, key, value, column)
            start, mark = end + (_byte(end) != _BAR), mark + 8
        for slot, entry in enumerate(table.sliced):
            first = peek(np.int64, entry + _FIRST)
            firsts[slot, line] = out.keys[first] if first > row_start else missing_key(peek(np.uint64, entry))
        for entry in table.categories:
            _append(out, count, missing_key(peek(np.uint64, entry)), 1.0, peek(np.int64, entry + _COLUMN))
            count += np.uint64(peek(np.int64, entry + _FIRST) <= row_start)
        out.offsets[line + 1] = count
    return several
