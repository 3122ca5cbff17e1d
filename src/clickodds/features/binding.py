"""A dict's cells by name, and the spelling of those that a kernel cannot read."""

import warnings
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from operator import itemgetter
from typing import Any

import numpy as np

from clickodds.errors import InputError, suggest
from clickodds.features.plan import Plan
from clickodds.features.spelling import is_missing, spell
from clickodds.logs.values import entries
from clickodds.spec import find_column

type Record = Mapping[str, Any]

SEVERAL = (list, tuple, set, frozenset, np.ndarray)
_MOST_KNOWN = 1000  # keys that are remembered beside the spec's


class RowError(InputError):
    """A dict that cannot be scored. `row` is its place among the rows or candidates, or None for a context."""

    def __init__(self, row: int | None, column: str | None, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem
        self.place = ""  # such as "candidates[3]", where there are several rows

    def __str__(self) -> str:
        place = ".".join(filter(None, (self.place, self.column)))
        return f"{place}: {self.problem}" if place else self.problem


class Binder:
    """A row may leave out any key that is assumed or not `required`. A key once optional must stay so."""

    def __init__(
        self, plan: Plan, names: Sequence[str], required: Container[str], unused: Callable[[str], None] | None
    ) -> None:
        """`unused` is told of every key that the spec says nothing of. By default, each gets one warning."""
        self._plan, self._names, self._required, self._unused = plan, list(names), required, unused
        self._get: Callable[[Record], Sequence[Any]] = (
            itemgetter(*names) if len(names) > 1 else lambda row: [row[name] for name in names]
        )
        self._known, self._width = set(names), len(set(names))
        self._folded = {name.casefold() for name in names}
        self.absent: dict[str, Any] = {}  # what stands for each key that rows have left out

    def knows(self, rows: Sequence[Record]) -> bool:
        """Whether every key of these dicts has been met, and needs no more attention."""
        return all(map(self._known.issuperset, rows))

    def _name_unused(self, keys: Collection[Any]) -> None:
        if self._known.issuperset(keys):
            return
        strange = [key for key in keys if key not in self._known and str(key).casefold() not in self._folded]
        unused, room = self._plan.unused(map(str, strange)), len(self._known) < self._width + _MOST_KNOWN
        if self._unused:
            strange = list(set(strange).difference(unused))
            for key in unused:
                self._unused(key)
        elif unused and room:
            warnings.warn(f"The model does not use {', '.join(map(repr, unused[:20]))}.", stacklevel=2)
        if room:
            self._known.update(strange[:_MOST_KNOWN])

    def cells(self, row: Record, number: int) -> Sequence[Any]:
        if type(row) is dict and self._known.issuperset(
            row
        ):  # a subclass might make up the keys that it lacks
            with suppress(KeyError):
                return self._get(self.absent | row)
        row = as_dict(row, number)
        absent, assume = [name for name in self._names if name not in row], self._plan.spec.assume
        spare = [str(key) for key in row if key not in self._plan.layout.kinds] if absent else []
        for name in absent:
            if spare and (found := find_column(name, spare)) in row:
                row[name] = row[found]
            elif name == self._plan.spec.base or (name in self._required and name not in assume):
                problem = (
                    "absent, though it was never missing in training. Pass None (null) if that is meant."
                )
                raise RowError(number, name, problem + (suggest(name, spare) if spare else ""))
            else:
                self.absent[name] = assume.get(name)
        self._name_unused(row)
        return self._get(self.absent | row)


def as_dict(row: Any, number: int | None) -> dict[str, Any]:
    if not hasattr(row, "keys"):
        raise RowError(number, None, f"A row maps columns to values, but this is a {type(row).__name__}.")
    return dict(row)


def spell_cell(cell: Any, kind: str) -> Any:
    """Any cell in a form that `unpack` reads. Raises ValueError with the cause."""
    if cell is None or (type(cell) is str and cell.isascii()):
        return cell
    if kind == "list" and isinstance(cell, Mapping):
        return _summed(cell)
    if kind in ("list", "words") and isinstance(cell, SEVERAL):
        return [_text(item) for item in cell] if kind == "list" else " ".join(map(_text, cell))
    return _number(cell) if kind in ("number", "value", "time") else _text(cell)


def _summed(cell: Mapping[Any, Any]) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, value in entries(cell):
        values[_text(name)] = values.get(_text(name), 0.0) + value
    return values


def _text(cell: Any) -> str:
    return spell(cell.value if isinstance(cell, Enum) else cell).encode(errors="backslashreplace").decode()


def _number(cell: Any) -> float | str | None:
    if is_missing(cell):
        return None
    return float(cell) if isinstance(cell, float | np.floating) else _text(cell)
