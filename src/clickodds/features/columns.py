"""Arrow columns of any type, read as the kind that the spec asks for."""

import threading
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types
from pyarrow._compute import (
    call_function,  # without the wrappers of `pyarrow.compute`, which take 0.1 s to make
)

from clickodds.compiled import Array, Bytes, Flags, Floats, Ints, Keys, empty
from clickodds.errors import InputError
from clickodds.features import cells
from clickodds.features.hashing import column_seed, missing_key_of
from clickodds.features.lanes import CODES, INTEGERS, TEXT, Dictionary, Lane, fill_grid, lane_of
from clickodds.features.number_cells import column_numbers
from clickodds.features.numbers import ABSURD_VALUE, MAX_NUMBER, MAX_VALUE, NOT_A_NUMBER
from clickodds.features.outcomes import Faults
from clickodds.features.spelling import spell
from clickodds.features.times import ISO, LATEST, NOT_A_TIME, UNITS, read_time

_PLAIN_TEXT = {pa.binary().id, pa.string().id}
_OTHER_TEXT = {pa.large_binary().id, pa.large_string().id, pa.binary_view().id, pa.string_view().id}


class Ragged(NamedTuple):
    """A column with any number of features a row."""

    starts: Ints
    keys: Keys
    values: Array  # float32


class DictionaryKeys:
    """The keys of each column's latest dictionary, which a file may share among all its batches."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Any, pa.Array, Dictionary | None]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return DictionaryKeys, ()

    def get(self, column: Column) -> Dictionary | None:
        """None where the rows are to be hashed: the dictionary has faults, or is large and may not come again."""
        dictionary = column.array.dictionary
        identity = (
            [buffer and buffer.address for buffer in dictionary.buffers()],
            dictionary.offset,
            len(dictionary),
        )
        with self._lock:  # a large dictionary is hashed by one thread, not by each
            known, _, keys = self._latest.get(column.name, (None, None, None))
            keys = keys if known == identity else None
            if (
                keys is None
                and len(dictionary)
                and (known == identity or len(dictionary) <= len(column.array))
            ):
                keys = column.like(dictionary, Faults()).as_dictionary()
            self._latest[column.name] = (
                identity,
                dictionary,
                keys,
            )  # holding it keeps its addresses from reuse
        return keys


class Column:
    """One column of one batch. Rows that cannot be read are noted in `faults`."""

    def __init__(self, name: str, array: pa.Array, faults: Faults, decimal_comma: bool = False) -> None:
        self.name, self.array, self.faults, self.decimal_comma = name, array, faults, decimal_comma
        self.seed = column_seed(name)
        if array.type.id in _OTHER_TEXT:
            self.array = array.cast(pa.binary())
        elif isinstance(array, pa.ExtensionArray) and not isinstance(array.type, pa.UuidType):
            self.array = array.storage

    @property
    def missing_key(self) -> np.uint64:
        return missing_key_of(self.name)

    def objects(self, rows: Ints | None = None) -> list[Any]:
        return _objects(self.array if rows is None else call_function("take", [self.array, pa.array(rows)]))

    def like(self, array: pa.Array, faults: Faults | None = None) -> Column:
        return Column(self.name, array, self.faults if faults is None else faults, self.decimal_comma)

    def lane(self, dictionaries: DictionaryKeys | None = None) -> Lane:
        """The column as categories, in a form that `fill_grid` reads."""
        array, kind = self.array, self.array.type
        if types.is_dictionary(kind):
            table = (dictionaries or DictionaryKeys()).get(self)
            if table is None:
                return self._decoded().lane()
            codes = array.indices
            return lane_of(
                CODES, self.seed, codes if codes.type.bit_width == 32 else codes.cast(pa.int32()), table
            )
        if kind.id in _PLAIN_TEXT:
            return lane_of(TEXT, self.seed, array)
        if kind.id in INTEGERS:
            return lane_of(INTEGERS[kind.id], self.seed, array)
        return self.like(array.cast(pa.int64()) if types.is_integer(kind) else self._spelled()).lane()

    def categories(self, dictionaries: DictionaryKeys | None = None) -> Keys:
        keys = empty(len(self.array), np.uint64)
        fill_grid([self.lane(dictionaries)], keys.reshape(-1, 1))
        return keys

    def as_dictionary(self) -> Dictionary | None:
        """None if it has faults."""
        keys = empty(len(self.array) + 1, np.uint64)
        present, keys[-1] = fill_grid([self.lane()], keys[:-1].reshape(-1, 1))[0], self.missing_key
        blanks = np.flatnonzero(keys[:-1] == keys[-1]).tolist() if present < len(self.array) else []
        return None if self.faults else Dictionary(keys, blanks)

    def numbers(self) -> Floats:
        """NaN where a cell is missing, and infinity where it is unreadable."""
        array, kind = self.array, self.array.type
        if types.is_dictionary(kind):
            if len(array.dictionary) < len(array) and not array.null_count:
                listed = self.like(array.dictionary, faults := Faults()).numbers()
                if not faults:
                    return listed.take(_plain_numbers(array.indices))
            return self._decoded().numbers()
        if kind.id in _PLAIN_TEXT:
            numbers = column_numbers(*_text(array), self.decimal_comma)
        elif types.is_integer(kind) or types.is_floating(kind):
            np.copyto(numbers := empty(len(array), np.float64), _plain_numbers(array))
        elif types.is_boolean(kind) or types.is_decimal(kind):
            return self.like(array.cast(pa.float64(), safe=False)).numbers()
        else:
            return self.like(self._spelled()).numbers()
        if array.null_count:
            np.copyto(numbers, np.nan, where=_nulls(array))
        return numbers

    def buckets(self) -> Keys:
        numbers = self.numbers()
        self.faults.add(np.abs(numbers) > MAX_NUMBER, NOT_A_NUMBER, self.name)
        keys = empty(len(numbers), np.uint64)
        cells.hash_buckets(self.seed, numbers, keys)
        return keys

    def values(self) -> Floats:
        """Numbers that multiply a weight. NaN where a cell is missing or at fault."""
        numbers = self.numbers()
        if (bad := np.abs(numbers) > MAX_VALUE).any():
            self.faults.add(np.isinf(numbers), NOT_A_NUMBER, self.name)
            self.faults.add(bad, ABSURD_VALUE, self.name)
            numbers[bad] = np.nan
        return numbers

    def seconds(self, time_format: str | None) -> Floats:
        """UTC seconds since 1970. NaN where a cell is missing."""
        seconds = self._seconds(time_format or ISO)
        self.faults.add(np.abs(seconds) > LATEST, NOT_A_TIME, self.name)
        return seconds

    def several(self, words: bool) -> Ragged:
        array, kind = self.array, self.array.type
        if types.is_dictionary(kind):
            return self._decoded().several(words)
        if types.is_nested(kind) and not types.is_struct(kind):
            return self._items(words)
        if kind.id not in _PLAIN_TEXT:
            return self.like(self._spelled()).several(words)
        offsets, data = _text(array.fill_null("") if array.null_count else array)
        starts = empty(len(array) + 1, np.int64)
        keys = empty(int(offsets[-1] - offsets[0]) // 2 + len(array), np.uint64)
        cells.split_texts(self.seed, offsets, data, words, starts, keys)
        return Ragged(starts, keys[: starts[-1]], np.ones(starts[-1], np.float32))

    def _items(self, words: bool) -> Ragged:
        """A column of lists, or of maps from an item to its value."""
        array, inner = self.array, Faults()
        if weighted := types.is_map(array.type):
            array = pa.ListArray.from_arrays(array.offsets, array.values).filter(array.is_valid())
        items = array.flatten()
        sizes = np.zeros(len(self.array), np.int64)
        sizes[~_nulls(self.array)] = array.value_lengths().drop_null().to_numpy()
        starts = np.append(0, np.cumsum(sizes))
        if words and not weighted:
            split = self.like(items, inner).several(words)
            ragged = split._replace(starts=split.starts[starts])
        else:
            keys = self.like(items.field(0) if weighted else items, inner).categories()
            values = self.like(items.field(1), inner).values() if weighted else np.ones(len(keys))
            values[np.isnan(values) | (keys == self.missing_key)] = 0
            ragged = Ragged(starts, keys, values.astype(np.float32))
        for item, cause in inner.items():
            self.faults.setdefault(int(np.searchsorted(starts, item, "right")) - 1, cause)
        return ragged

    def _seconds(self, time_format: str) -> Floats:
        array, kind = self.array, self.array.type
        if types.is_dictionary(kind):
            return self._decoded()._seconds(time_format)
        if types.is_date(kind):
            return self.like(array.cast(pa.timestamp("s"), safe=False))._seconds(time_format)
        if types.is_timestamp(kind):
            return self.like(array.cast(pa.int64())).numbers() / UNITS[kind.unit]
        if time_format in UNITS:
            return self.numbers() / UNITS[time_format]
        if time_format == ISO and kind.id in _PLAIN_TEXT:
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):  # Arrow reads a column only if it can read every cell
                    return self.like(array.cast(pa.string()).cast(pa.timestamp("us", zone)))._seconds(
                        time_format
                    )
        distinct, codes = self._distinct()
        return np.array([read_time(cell, time_format) for cell in distinct], np.float64)[codes]

    def _decoded(self) -> Column:
        """Not `dictionary_decode`, which cannot read the views that Polars keeps text in."""
        return self.like(call_function("take", [self.like(self.array.dictionary).array, self.array.indices]))

    def _spelled(self) -> pa.Array:
        """The column as text or integers, whichever spells it faster."""
        array = self.array
        if types.is_null(array.type):
            return array.cast(pa.binary())
        if types.is_floating(array.type):
            whole, present = empty(len(array), np.int64), np.empty(len(array), bool)
            if cells.whole_numbers(
                self.numbers(), 2.0 ** (53 if array.type == pa.float64() else 24), whole, present
            ):
                buffers = np.packbits(present, bitorder="little"), whole
                return pa.Array.from_buffers(pa.int64(), len(array), list(map(pa.py_buffer, buffers)))
        distinct, codes = self._distinct()
        texts: list[str] = []
        causes: dict[str, list[int]] = {}
        for code, cell in enumerate(distinct):
            try:
                texts.append(spell(cell))
            except ValueError as error:
                texts.append("")
                causes.setdefault(str(error), []).append(code)
        for cause, bad in causes.items():
            self.faults.add(np.isin(codes, bad), cause, self.name)
        return pa.array(texts, pa.string()).take(codes)

    def _distinct(self) -> tuple[list[Any], Array]:
        """The distinct cells as Python objects, and which of them each row has."""
        array = self.array
        if types.is_nested(array.type):
            advice = "flatten it into columns" if types.is_struct(array.type) else "give it the kind list"
            raise InputError(
                f"The column {self.name!r} holds {array.type}, not single values: {advice} or ignore it."
            )
        if isinstance(array, pa.ExtensionArray):
            return array.to_pylist(), np.arange(len(array))
        encoded = array.dictionary_encode(null_encoding="encode")
        return _objects(encoded.dictionary), _view(encoded.indices, np.int32)


def _objects(array: pa.Array) -> list[Any]:
    if types.is_floating(array.type):  # a float32 is spelled with fewer digits than its float64
        return list(array.to_numpy(zero_copy_only=False))
    if types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    return list(array.to_pylist())


def _frozen(buffer: pa.Buffer | None, dtype: type[np.generic]) -> Array:
    """Always read-only, so that a kernel is compiled once."""
    view = memoryview(buffer or b"").toreadonly()
    return np.frombuffer(view, dtype, view.nbytes // np.dtype(dtype).itemsize)


def _view(array: pa.Array, dtype: type[np.generic], extra: int = 0) -> Array:
    return _frozen(array.buffers()[1], dtype)[array.offset : array.offset + len(array) + extra]


def _plain_numbers(array: pa.Array) -> Array:
    letter = "f" if types.is_floating(array.type) else "i" if types.is_signed_integer(array.type) else "u"
    return _view(array, np.dtype(f"{letter}{array.type.byte_width}").type)


def _text(array: pa.Array) -> tuple[Array, Bytes]:
    offsets = _view(array, np.int32, 1) if len(array) else _frozen(pa.py_buffer(bytes(4)), np.int32)
    return offsets, _frozen(array.buffers()[2], np.uint8)


def _nulls(array: pa.Array) -> Flags:
    if not array.null_count:
        return np.zeros(len(array), bool)
    valid = np.unpackbits(
        _frozen(array.buffers()[0], np.uint8)[array.offset // 8 :],
        count=array.offset % 8 + len(array),
        bitorder="little",
    )
    nulls: Flags = valid[array.offset % 8 :] == 0
    return nulls
