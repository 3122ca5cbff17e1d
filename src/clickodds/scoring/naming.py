"""Keys back to words. A hash cannot be undone, so each piece of a row is hashed until the key turns up."""

import calendar
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import combinations_with_replacement, groupby, product
from typing import Any

import numpy as np

from clickodds.compiled import Keys, kernel
from clickodds.features.binding import SEVERAL, Record, RowError
from clickodds.features.hashing import pair
from clickodds.features.numbers import bucket_name
from clickodds.features.plan import Plan
from clickodds.features.records import RecordEncoder
from clickodds.features.spelling import show
from clickodds.features.times import read_time
from clickodds.logs.values import entries
from clickodds.spec import Layout, Spec, cross_name

type Names = Callable[[int, int], str]  # a column's number and a key, to the feature's value

MISSING, UNNAMED = "(missing)", "(unnamed)"
_SPACES = re.compile(r"[\x00-\x20]+")
_ITEMS = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^|,;]+))""")


class Namer:
    def __init__(self, spec: Spec) -> None:
        self._spec, self._layout = spec, Layout(spec)
        self._encoders: dict[str, RecordEncoder] = {}

    def of_cells(self, cells: Record) -> Names:
        """For the features of one row, given its cell in each column."""
        columns, crosses = list(self._layout.kinds), self._layout.crosses

        @cache
        def of_column(name: str) -> dict[int, str]:
            return self._values(name, cells.get(name))

        @cache
        def of_number(number: int) -> dict[int, str]:
            if number <= len(columns):
                return of_column(columns[number - 1])
            return _crossed(
                [
                    (of_column(name), len(list(run)))
                    for name, run in groupby(crosses[number - len(columns) - 1])
                ]
            )

        return lambda number, key: of_number(number).get(key, UNNAMED) if number else ""

    def of_line(self, dialect: str, line: str) -> Names:
        """For the features of one line of VW, LIBSVM or libffm text."""
        cells: dict[str, Any] = {}
        for namespace, token in tokens(dialect, line):
            cells.setdefault(namespace, []).append(token)
        return self.of_cells(cells)

    def _values(self, name: str, cell: Any) -> dict[int, str]:
        kind = self._layout.kinds[name]
        if kind == "time":
            seconds = read_time(cell, self._spec.format_of(name))
            hours = math.floor(seconds / 3600) if math.isfinite(seconds) else 0
            labels = f"{hours % 24:02}:00 UTC", calendar.day_name[(hours // 24 + 3) % 7]
            return dict(zip(self._keys(name, [cell])[0], labels, strict=False))
        pieces = list(_pieces(kind, cell))
        found = zip(self._keys(name, [piece for _, piece in pieces]), pieces, strict=True)
        return {key: label for keys, (label, _) in found for key in keys}

    def _keys(self, name: str, cells: list[Any]) -> list[list[int]]:
        if (encoder := self._encoders.get(name)) is None:
            alone = Spec(
                features={name: self._layout.kinds[name]},
                time_formats={name: self._spec.format_of(name) or "iso"},
            )
            encoder = self._encoders[name] = RecordEncoder(
                Plan(alone, labelled=False), ad_columns=[name], context=False
            )
        try:
            offsets, keys, _, _ = encoder.encode_cells([[cell] for cell in cells]).arrays.features
        except RowError:
            return [[] for _ in cells]
        return [keys[offsets[row] : offsets[row + 1]].tolist() for row in range(len(cells))]


def _pieces(kind: str, cell: Any) -> Iterator[tuple[str, Any]]:
    """What to call each thing that may be a feature of this cell, and a cell that holds just that."""
    if kind == "value":
        yield "", 1
    elif kind == "number":
        text = show(cell).strip().replace(",", ".")  # a file may have decimal commas
        try:
            yield MISSING if math.isnan(number := float(text)) else bucket_name(number), text
        except ValueError:
            yield text or MISSING, text
    elif kind == "words":
        for word in _SPACES.split(" ".join(map(show, cell)) if isinstance(cell, SEVERAL) else show(cell)):
            yield word.strip("\"'(),.:;!?[]{}").lower(), word
    else:
        for item in _items(kind, cell):
            yield show(item).strip() or MISSING, [item] if kind == "list" else item


def _items(kind: str, cell: Any) -> list[Any]:
    if isinstance(cell, Mapping):
        return [name for name, _ in entries(cell)]
    if isinstance(cell, SEVERAL):  # Arrow gives a map as pairs
        return [item[0] if isinstance(item, tuple) else item for item in cell]
    if kind == "category":
        return [cell]
    text = show(cell).strip()
    return [*re.split("[|,;]", text), *map("".join, _ITEMS.findall(text.removeprefix("[").removesuffix("]")))]


def tokens(dialect: str, line: str) -> Iterator[tuple[str, str]]:
    """Each word of a line that may be a feature's name, with its namespace."""
    if dialect == "vw":
        for block in line.split("|")[1:]:
            head, *words = _SPACES.split(block)
            namespace = head.partition(":")[0] or "_"
            for word in words:
                yield from ((namespace, word), (namespace, word.rpartition(":")[0]))
    else:
        for word in line.split():
            *field, index = word.rpartition(":")[0].split(":")
            yield field[0] if field else "_", index


def _crossed(members: list[tuple[dict[int, str], int]]) -> dict[int, str]:
    """`members` has each column's values, and how many times the column is in the cross."""
    choices = product(
        *(combinations_with_replacement(sorted(values.items()), times) for values, times in members)
    )
    rows = [[value for group in choice for value in group] for choice in choices]
    keys = np.array([[key for key, _ in row] for row in rows], np.uint64).reshape(
        len(rows), sum(n for _, n in members)
    )
    _pair_along(keys)
    return {
        key: cross_name([label for _, label in row])
        for key, row in zip(keys[:, 0].tolist(), rows, strict=True)
    }


@kernel
def _pair_along(keys: Keys) -> None:
    for row in range(len(keys)):
        for member in range(1, keys.shape[1]):
            keys[row, 0] = pair(keys[row, 0], keys[row, member])
