"""The cells of one JSON object, found in its text. Making a dict of it would take longer than scoring it."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from clickodds.compiled import Array, Bytes, Ints, aligned_zeros
from clickodds.compiled.direct import Held, contents, direct
from clickodds.compiled.memory import address_of
from clickodds.compiled.objects import member
from clickodds.features.unpacking import Slots
from clickodds.features.workspace import Arrays
from clickodds.logs.json_scanning import BOOLEAN, FLOAT, INTEGER, LONG, NULL, STRING, read_object
from clickodds.logs.split_rows import PADDING

_LONGEST = 1 << 16  # bytes of an object
_NEWLINE, _NAN = b"\nN"
# By a column's kind, the values whose text reads as the values themselves do.
_AS_TEXT = NULL | STRING | INTEGER
_MORE_AS_TEXT = {"category": LONG | BOOLEAN, "number": FLOAT, "value": FLOAT}


class _Scan(NamedTuple):
    text: Bytes  # the keys, and from `start` the object
    start: int
    keys: Ints  # these three are as `read_object` has them, for just the model's keys
    spans: Array
    kinds: Bytes
    by_slot: Ints  # its key, and the kinds of value that it takes as text
    slots: Slots


class JsonCells:
    """For one thread."""

    def __init__(self, columns: Sequence[tuple[str, str]], slots: Slots) -> None:
        """`columns` has the name and kind of each of the `slots`."""
        numbers = {name: number for number, name in enumerate(dict(columns))}
        keys = [msgspec.json.encode(name) for name in numbers]
        sizes, start = np.array([*map(len, keys)], np.int64), sum(map(len, keys))
        text = aligned_zeros(start + _LONGEST + PADDING, np.uint8)
        text.data[:start], self._object = b"".join(keys), text.data[start:]
        slots = slots._replace(sizes=np.zeros(len(columns), np.int64))
        by_slot = [(numbers[name], _AS_TEXT | _MORE_AS_TEXT.get(kind, 0)) for name, kind in columns]
        found = np.zeros((len(keys), 2), np.int32), np.zeros(len(keys), np.uint8)
        places = np.column_stack([sizes.cumsum() - sizes, sizes])
        self._scan = Held(
            _Scan(text, start, places, *found, np.array(by_slot, np.int64).reshape(-1, 2), slots)
        )
        self.slots, self._longest = Held(slots), _LONGEST if keys else -1  # the scanner needs a key

    def find(self, row: bytes, space: Held[Arrays]) -> bool:
        """Leave the cells for `unpack`. False unless the row is plain, whole, and has only the model's keys."""
        if not ((size := len(row)) <= self._longest and row.isascii()):
            return False
        self._object[:size] = row
        return _find(self._scan, size, space)


@direct
def _find(held: Held[_Scan], size: int, space: Held[Arrays]) -> bool:
    (text, start, keys, spans, kinds, by_slot, slots), cells = contents(held), contents(space).cells
    base, text[start + size] = address_of(text), _NEWLINE
    for key in range(len(kinds)):
        kinds[key] = 0
    end, whole = read_object(base, base + start, keys, address_of(spans), address_of(kinds))
    if whole <= 0 or end != base + start + size - 1:
        return False
    for slot in range(len(by_slot)):
        key = by_slot[slot, 0]
        if kinds[key] & by_slot[slot, 1] and not (kinds[key] == NULL and text[spans[key, 0]] == _NAN):
            cells[slot], slots.sizes[slot] = base + spans[key, 0], spans[key, 1] - 1 - spans[key, 0]
            continue
        cells[slot], slots.sizes[slot] = member(slots.absent, slots.table[slot, 3]), -1
        if kinds[key] or not cells[slot]:
            return False
    return True
