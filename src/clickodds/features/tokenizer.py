"""The grammar of VW, LIBSVM and libffm lines. Text must be followed by `PADDING` readable bytes."""

from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, Ints, Keys, helper, kernel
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
    """A hash table from a namespace's seed to its column. Unknown ones are added as they are met."""

    seeds: Keys
    columns: Array  # int32; 0 in an empty slot
    spans: Ints  # where each unknown name starts and ends. Its first row counts them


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
    """Write the address of each space, bar and colon up to `end`, and then `end`. Returns where that is."""
    while start < end:
        block = load(np.uint8, 64, start)
        found = bit_mask((block <= SPACE) | (block == _BAR) | (block == _COLON))
        if end - start < 64:
            found &= (np.uint64(1) << np.uint64(end - start)) - np.uint64(1)
        after = marks + 8 * count_ones(found)
        while marks < after:
            for i in range(10):  # some are spare, which costs less than a branch for each
                poke(np.int64, marks + 8 * i, start + trailing_zeros(found))
                found &= found - np.uint64(1)
            marks += 80
        start, marks = start + 64, after
    poke(np.int64, marks, end)
    return marks


@helper
def _namespace(table: Namespaces, start: Address, end: Address, base: Address) -> tuple[Word, int]:
    """The seed and the column of a namespace. One with no name is `_`."""
    if start < end:
        seed = hash_text(NAME_SEED, start, end - start, _NO_LIMIT, False)
    else:
        seed = fold(start_hash(NAME_SEED, 1) ^ _DEFAULT_NAME)
    mask = np.uint64(len(table.seeds) - 1)
    slot = seed & mask
    while table.seeds[slot] != seed:
        if table.columns[slot] == 0:
            met = table.spans[0, 0] + 1
            if met < len(table.spans):
                table.seeds[slot], table.columns[slot] = seed, UNKNOWN
                table.spans[0, 0], table.spans[met, 0], table.spans[met, 1] = met, start - base, end - base
            return seed, UNKNOWN
        slot = slot + np.uint64(1) & mask
    return seed, signed(table.columns[slot])


@kernel
def tokenize(text: Bytes, heads: Heads, dialect: int, table: Namespaces, marks: Ints, out: Features) -> bool:
    """Fill `out` with the features of each line. Returns whether a column came twice, so that keys may repeat.

    `marks` needs a place for each byte of the longest line and 16 more, and `out` one for every 2 bytes.
    """
    base, count, ordered = address_of(text), np.uint64(0), True
    for line in range(len(heads.status)):
        start, stop = base + heads.spans[line, 2], base + heads.spans[line, 3]
        mark = address_of(marks)
        last = _mark_breaks(start, stop, mark)
        out.keys[count], out.values[count], out.columns[count] = INTERCEPT_KEY, 1, 0
        count += np.uint64(1)
        seed, column, scale = np.uint64(0), UNKNOWN, 1.0
        previous = unnamed = status = 0
        if dialect == LIBSVM:
            seed, column = _namespace(table, start, start, base)
        while mark <= last:
            end = peek(np.int64, mark)
            value, key = scale, np.uint64(0)
            if dialect == LIBFFM and _byte(end) == _COLON and mark < last:
                seed, column = _namespace(table, start, end, base)
                start, mark = end + 1, mark + 8
                end = peek(np.int64, mark)
            name_end = end
            if _byte(end) == _COLON:
                while _byte(end) == _COLON:
                    mark += 8
                    end = peek(np.int64, mark)
                number = parse_decimal(name_end + 1, end, POINT)
                if number == number:
                    value *= number
                    status = ABSURD if abs(value) > MAX_VALUE and column > 0 else status
                elif is_not_finite(name_end + 1, end):
                    status = NOT_FINITE if column > 0 else status
                else:  # in VW, name:text is a category
                    name_end, status = end, status if dialect == VW else BAD_FEATURE
            elif dialect != VW and start < end:
                status = BAD_FEATURE
            if start < end:
                if start < name_end:
                    key = token_key(seed, start, name_end, _NO_LIMIT)
                else:
                    key, unnamed = signed_key(seed, unnamed), unnamed + 1
                out.keys[count], out.values[count], out.columns[count] = key, value, column
                if column > 0:
                    ordered &= column > previous
                    count, previous = count + np.uint64(value != 0), column
            if _byte(end) == _BAR and dialect == VW:
                start, mark = end + 1, mark + 8
                end, scale, unnamed = peek(np.int64, mark), 1.0, 0
                seed, column = _namespace(table, start, end, base)
                if _byte(end) == _COLON:
                    start, mark = end + 1, mark + 8
                    end = peek(np.int64, mark)
                    scale = parse_decimal(start, end, POINT)
                    status = status if abs(scale) <= MAX_VALUE and _byte(end) != _COLON else BAD_SCALE
                if _byte(end) == _BAR:  # an empty namespace: meet this bar again
                    start = end
                    continue
            start, mark = end + 1, mark + 8
        heads.status[line], out.offsets[line + 1] = status, count
    return not ordered


@kernel
def survey(features: Features, slots: Ints, last_row: Ints, present: Ints, firsts: Keys) -> None:
    """Count the rows that have each column, and note each row's first key in column c at `firsts[slots[c]]`."""
    for row in range(len(features.offsets) - 1):
        for i in range(features.offsets[row + 1] - 1, features.offsets[row], -1):
            at = np.uint64(i)
            column = features.columns[at]
            present[column] += last_row[column] != row
            last_row[column] = row
            firsts[np.uint64(row), np.uint64(slots[column])] = features.keys[at]


@kernel
def fill_missing(features: Features, seeds: Keys, wanted: Ints, last_row: Ints, out: Features) -> None:
    """Copy rows, giving each `wanted` column that a row lacks its feature for "missing"."""
    end = np.uint64(0)
    for row in range(len(out.offsets) - 1):
        for at in range(np.uint64(features.offsets[row]), np.uint64(features.offsets[row + 1])):
            out.keys[end], out.values[end], out.columns[end] = (
                features.keys[at],
                features.values[at],
                features.columns[at],
            )
            last_row[features.columns[at]] = row
            end += np.uint64(1)
        for column in wanted:
            out.keys[end], out.values[end], out.columns[end] = missing_key(seeds[column]), 1, column
            end += np.uint64(last_row[column] != row)
        out.offsets[row + 1] = end


@kernel
def enter_namespaces(seeds: Keys, table: Namespaces) -> None:
    mask = np.uint64(len(table.seeds) - 1)
    for column in range(1, len(seeds)):
        slot = seeds[column] & mask
        while table.columns[slot]:
            slot = slot + np.uint64(1) & mask
        table.seeds[slot], table.columns[slot] = seeds[column], column
