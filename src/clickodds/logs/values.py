"""Python's values to Arrow columns, for JSON Lines, lists of dicts and pandas object columns."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from numbers import Real
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from clickodds.compiled import Flags
from clickodds.errors import InputError
from clickodds.logs.batches import TableBatch, record_batch
from clickodds.logs.sources import Wanted
from clickodds.logs.tables import chosen, column_names

MAX_NESTING = 32
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep"

_MOST_CELLS = 2**26  # in one batch
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_MISSING = ("NoneType", "NAType", "NaTType")  # by name, since pandas may not be installed
_PLAIN = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def too_deep(value: Any, levels: int = MAX_NESTING) -> bool:
    if not isinstance(value, (Mapping, *_LISTS)):
        return False
    members = value.values() if isinstance(value, Mapping) else value
    return levels == 0 or any(too_deep(member, levels - 1) for member in members)


def batch_of(rows: Sequence[Mapping[Any, Any]], wanted: Wanted) -> TableBatch:
    """A column for each key that is wanted. Each row counts as a line."""
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    header = column_names(keys)
    if len(keys) * len(rows) > _MOST_CELLS:
        raise InputError(
            f"{len(rows):,} rows have {len(keys):,} different keys, and each key is a column. "
            "Put keys that vary from row to row inside an object."
        )
    kept = {header[at]: keys[at] for at in chosen(header, wanted)}
    table = record_batch(
        ((name, column_of([row.get(key) for row in rows])) for name, key in kept.items()), len(rows)
    )
    lacking = {}
    if min(map(len, rows), default=0) < len(keys):
        with_nulls = [name for name in kept if table[name].null_count]
        lacking = {name: np.array([kept[name] not in row for row in rows]) for name in with_nulls}
    return TableBatch(table, header, len(rows), np.arange(len(rows)), open_ended=True, lacking=lacking)


def filled(column: pa.Array, rows: Flags, value: Any, items: bool) -> pa.Array:
    """With `value` in these rows. It takes the shape of the other cells, which are then read as they were.

    If the column is to be read as `items`, text stands for a list of them.
    """
    shaped = _maps if pa.types.is_map(column.type) else _lists if pa.types.is_list(column.type) else column_of
    if items and shaped is not column_of and isinstance(value, str):
        value = re.split("[|,;]", value)
    elif pa.types.is_string(column.type) and isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False)
    if (cell := shaped([value])).type == column.type:
        return pa.concat_arrays([column, cell]).take(np.where(rows, len(column), np.arange(len(column))))
    return shaped(
        [value if lacks else own for own, lacks in zip(column.to_pylist(), rows.tolist(), strict=True)]
    )


def column_of(values: Sequence[Any]) -> pa.Array:
    """A column of the values' own type. Mixed types and huge integers become text, as JSON spells them."""
    types = set(map(type, values))
    if len(plain := types - {type(None)}) == 1 and (arrow_type := _PLAIN.get(plain.pop())):
        try:
            return pa.array(values, arrow_type)
        except OverflowError:
            return _text(values)
    if types <= {list, type(None)} and list in types:
        return _lists(values)
    values = [_plain(value) for value in values]
    present = [value for value in values if value is not None]
    # The commoner shape decides, so that one odd row does not change how the others are read.
    collections = [value for value in present if isinstance(value, (Mapping, *_LISTS))]
    if collections and 2 * len(collections) >= len(present):
        return _maps(values) if any(isinstance(value, Mapping) for value in collections) else _lists(values)
    types = set(map(type, present))
    if types == {int, float} and all(abs(value) < 2**53 for value in present if type(value) is int):
        return pa.array(values, pa.float64())
    if len(types) <= 1 and not collections:
        try:
            return pa.array(values)
        except OverflowError, pa.ArrowException:
            pass
    return _text(values)


def _plain(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    missing = type(value).__name__ in _MISSING or (isinstance(value, float) and math.isnan(value))
    return None if missing else value


def _spell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, (Mapping, *_LISTS)):
        if too_deep(value):
            raise InputError(f"{TOO_DEEP}.")
        return msgspec.json.encode(value, enc_hook=_encodable).decode()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _encodable(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _text(values: Sequence[Any]) -> pa.Array:
    return pa.array(map(_spell, values), pa.string(), size=len(values))


def _offsets(groups: list[Any], values: Sequence[Any]) -> tuple[pa.Array, pa.Array]:
    ends = pa.array(accumulate(map(len, groups), initial=0), pa.int32())
    return ends, pa.array([value is None for value in values], pa.bool_())


def _members(value: Any) -> Any:
    return () if value is None else value if isinstance(value, _LISTS) else (value,)


def _lists(values: Sequence[Any]) -> pa.Array:
    groups = [_members(value) for value in values]
    items = list(chain.from_iterable(groups))
    if any(issubclass(kind, (Mapping, *_LISTS)) for kind in set(map(type, items))):
        items = [_spell(_plain(item)) for item in items]
    offsets, missing = _offsets(groups, values)
    return pa.ListArray.from_arrays(offsets, column_of(items), mask=missing)


def _maps(values: Sequence[Any]) -> pa.Array:
    groups = [list(entries(value)) for value in values]
    names = pa.array([name for group in groups for name, _ in group], pa.string())
    numbers = pa.array([number for group in groups for _, number in group], pa.float64())
    offsets, missing = _offsets(groups, values)
    return pa.MapArray.from_arrays(offsets, names, numbers, mask=missing)


def entries(value: Any, path: str = "", levels: int = MAX_NESTING) -> Iterator[tuple[str, float]]:
    """An object as features and their values. A member that is no number is `name:text`, as in VW text."""
    if isinstance(value, Mapping):
        if levels == 0:
            raise InputError(f"{TOO_DEEP}.")
        for key, member in value.items():
            yield from entries(_plain(member), f"{path}.{key}" if path else str(key), levels - 1)
    elif path and isinstance(value, Real) and not isinstance(value, bool):
        yield path, float(str(value)) if isinstance(value, int) else float(value)  # too large is infinite
    else:
        for member in _members(value):
            if (text := _spell(_plain(member))) is not None:
                yield f"{path}:{text}" if path else text, 1.0
