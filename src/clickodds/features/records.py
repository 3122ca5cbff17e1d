"""Dicts to features, in microseconds: the way in for `predict_one`, `learn_one` and serving."""

import math
import threading
import warnings
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import msgspec
import numpy as np

from clickodds.compiled import Ints
from clickodds.errors import InputError, suggest
from clickodds.features.crosses import add_crosses, compile_crosses, crossed_sizes, merge_repeats
from clickodds.features.examples import Features
from clickodds.features.numbers import ABSURD_VALUE, NOT_A_NUMBER
from clickodds.features.outcomes import MAX_BASE, Faults
from clickodds.features.plan import Plan
from clickodds.features.spelling import is_missing, spell
from clickodds.features.times import NOT_A_TIME, read_time
from clickodds.features.trials import transform
from clickodds.features.unpacking import KINDS, unpack
from clickodds.spec import Spec, find_column

Record: TypeAlias = Mapping[str, Any]

_SEVERAL = (list, tuple, set, frozenset, np.ndarray)
_KEPT_SCRATCH = 1 << 16  # features


class RowError(InputError):
    """A dict that cannot be scored."""

    def __init__(self, row: int, column: str | None, problem: str) -> None:
        super().__init__(f"{column}: {problem}" if column else problem)
        self.row, self.column, self.problem = row, column, problem


class _Scratch(threading.local):
    def __init__(self, columns: int) -> None:
        self.features = Features.allocate(1, _KEPT_SCRATCH)
        self.present = np.zeros(columns, np.int64)


class RecordEncoder:
    """Safe to call from many threads. A row may leave out any key that is assumed or not `required`."""

    def __init__(self, spec: Spec, required: Container[str] = ()) -> None:
        self.plan = plan = Plan(spec, labelled=False)
        self._spec, self._required, self._names = spec, required, list(plan.layout.kinds)
        self._kinds = np.array([0, *map(KINDS.index, plan.layout.kinds.values())])
        self._times = [at for at, kind in enumerate(plan.layout.kinds.values()) if kind == "time"]
        self._may_repeat = any(kind in ("words", "list") for kind in plan.layout.kinds.values())
        self._crosses = compile_crosses(plan.layout)
        self._plain = not (self._may_repeat or self._crosses or spec.trials != type(spec.trials)())
        self._get: Callable[[Record], Sequence[Any]] = (
            itemgetter(*self._names) if len(self._names) > 1 else self._bind
        )
        self._scratch = _Scratch(len(self._kinds))
        self._width = len(self._names)  # of a row whose keys have all been looked at
        self._named: set[str] = set()

    def encode(self, rows: Sequence[Record], present: Ints | None = None) -> Features:
        """`present` counts the rows that have each column. One row's result lasts until the thread's next call."""
        cells = [self.cells(row, number) for number, row in enumerate(rows)]
        counts = self._scratch.present if present is None else np.zeros_like(present)
        features = self._unpack(cells, counts)
        if not self._plain:
            features = self.finish(features)
        if present is not None:
            present += counts
        return features

    def cells(self, row: Record, number: int = 0) -> Sequence[Any]:
        """A row's cells in the spec's order."""
        try:
            cells = self._get(row) if type(row) is dict else self._bind(row, number)
        except KeyError:
            cells = self._bind(row, number)
        if len(row) > self._width:
            self._name_unused(row)
        if self._times:
            cells = list(cells)
            for at in self._times:
                cells[at] = read_time(cells[at], self._spec.format_of(self._names[at]))
        return cells

    def finish(self, features: Features) -> Features:
        """Merge repeats, cross and transform."""
        faults = Faults()
        if self._may_repeat:
            merge_repeats(features, faults)
        if self._crosses is not None:
            sizes = crossed_sizes(features, self._crosses, faults)
            features = features if faults else add_crosses(features, self._crosses, sizes)
        for row, cause in faults.items():
            raise RowError(row, None, f"The row has {cause}.")
        return transform(features, self._spec.trials)

    def base(self, row: Record, number: int = 0) -> float:
        if (name := self._spec.base) is None:
            return 0.0
        try:
            base = float(row[find_column(name, list(row)) or name])
        except (KeyError, TypeError, ValueError):
            base = math.nan
        if not abs(base) <= MAX_BASE:
            raise RowError(number, name, f"the base must be a number within ±{MAX_BASE:g}.")
        return base

    def _unpack(self, cells: list[Sequence[Any]], present: Ints, spelled: bool = False) -> Features:
        try:
            packed = msgspec.msgpack.encode(cells)
        except (TypeError, OverflowError, UnicodeError, RecursionError):  # such as a NumPy scalar
            packed = b""
        small = len(cells) == 1 and len(packed) < _KEPT_SCRATCH
        features = self._scratch.features if small else Features.allocate(len(cells), len(packed) + 1)
        failed = unpack(packed, self._kinds, self.plan.seeds, present, features) if packed else 0
        if failed < 0:
            return features
        if spelled:
            row, at = divmod(failed, len(self._names))
            kind = self.plan.layout.kinds[self._names[at]]
            cause = {"time": NOT_A_TIME, "number": NOT_A_NUMBER}.get(
                kind, f"{NOT_A_NUMBER}, or {ABSURD_VALUE}"
            )
            raise RowError(row, self._names[at], f"{cause}.")
        present[:] = 0
        return self._unpack([self._spell(row, number) for number, row in enumerate(cells)], present, True)

    def _spell(self, cells: Sequence[Any], number: int) -> list[Any]:
        spelled = []
        for (name, kind), cell in zip(self.plan.layout.kinds.items(), cells, strict=True):
            try:
                spelled.append(_spell_cell(cell, kind))
            except ValueError as error:
                raise RowError(number, name, f"{error}.") from None
        return spelled

    def _bind(self, row: Record, number: int = 0) -> list[Any]:
        if not hasattr(row, "keys"):
            raise RowError(number, None, f"A row maps columns to values, but this is a {type(row).__name__}.")
        row = dict(row)
        absent = [name for name in self._names if name not in row]
        spare = [str(key) for key in row if key not in self.plan.layout.kinds] if absent else []
        for name in absent:
            if spare and (found := find_column(name, spare)) in row:
                row[name] = row[found]
            elif name in self._required and name not in self._spec.assume:
                hint = suggest(name, spare) if spare else ""
                problem = (
                    f"absent, though it was never missing in training. Pass None if that is meant.{hint}"
                )
                raise RowError(number, name, problem)
            else:
                row[name] = self._spec.assume.get(name)
        if spare:
            self._name_unused(spare)
        return [row[name] for name in self._names]

    def _name_unused(self, keys: Collection[str]) -> None:
        self._width = max(self._width, len(keys))
        unused = [key for key in self.plan.unused(map(str, keys)) if key not in self._named]
        if unused and len(self._named) < 1000:
            self._named.update(unused)
            warnings.warn(f"The model does not use {', '.join(map(repr, unused[:20]))}.", stacklevel=2)


def _spell_cell(cell: Any, kind: str) -> Any:
    """The cell in a form that `unpack` reads."""
    if kind == "list" and isinstance(cell, Mapping):
        named = {f"{key}:{value}": 1 for key, value in cell.items() if isinstance(value, str)}
        return named | {
            _text(key): _number(value) for key, value in cell.items() if not isinstance(value, str)
        }
    if kind in ("list", "words") and isinstance(cell, _SEVERAL):
        return [_text(item) for item in cell] if kind == "list" else " ".join(map(_text, cell))
    return _number(cell) if kind in ("number", "value", "time") else _text(cell)


def _text(cell: Any) -> str:
    return spell(cell).encode(errors="backslashreplace").decode()


def _number(cell: Any) -> float | str | None:
    if is_missing(cell):
        return None
    return float(cell) if isinstance(cell, float | np.floating) else _text(cell)
