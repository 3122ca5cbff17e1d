"""Dicts to features, in microseconds: the way in for `predict_one`, `learn_one` and serving."""

import sys
import threading
from collections.abc import Callable, Collection, Container, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from clickodds.compiled.direct import Held
from clickodds.errors import InputError
from clickodds.features.binding import Binder, Record, RowError, spell_cell
from clickodds.features.crosses import compile_crosses
from clickodds.features.examples import TOO_MANY_FEATURES
from clickodds.features.hashing import column_seed
from clickodds.features.numbers import ABSURD_VALUE, NOT_A_NUMBER
from clickodds.features.outcomes import MAX_BASE
from clickodds.features.plan import Plan
from clickodds.features.times import NOT_A_TIME, read_time
from clickodds.features.trials import transform
from clickodds.features.unpacking import BASE, KINDS, PART, Slots, unpack
from clickodds.features.workspace import NO_ROOM, TOO_MANY, Workspace, cross, merge, why

__all__ = ["Record", "RecordEncoder", "RowError"]

if TYPE_CHECKING:
    from clickodds.features.json_cells import JsonCells

MOST_AT_ONCE = 1 << 23  # features in all the rows of one call

_KEPT = 1 << 18  # features. A larger workspace is let go after its call
_ONE_ROW = (None,)
_NO_CONTEXT = Workspace(1, 1, None, np.zeros(1, bool))


class _Kept(threading.local):
    workspace: Workspace | None = None


class RecordEncoder:
    """Safe to call from many threads. What it returns lasts until the thread's next call.

    To rank, a row is encoded in two halves. The `context` half has all but the `ad_columns`, with the intercept.
    The other has those, and every cross that one of them is in.
    """

    def __init__(
        self,
        plan: Plan,
        required: Container[str] = (),
        *,
        by: str | None = None,
        unused: Callable[[str], None] | None = None,
        ad_columns: Collection[str] = (),
        context: bool = True,
    ) -> None:
        spec, kinds = plan.spec, plan.layout.kinds
        slots: list[tuple[str, str, int]] = [
            (name, kinds[name], number) for number, name in enumerate(kinds, 1)
        ]
        slots += [(spec.base, "value", BASE)] if spec.base else []
        slots += [(by, kinds[by] if kinds.get(by) in ("number", "list") else "category", PART)] if by else []
        # A dict finds a key soonest if it is the same object, as an interned name is to one in source code.
        self._slots = slots = [
            (sys.intern(slot[0]), *slot[1:]) for slot in slots if (slot[0] in ad_columns) != context
        ]
        self.plan, self.binder = plan, Binder(plan, [name for name, _, _ in slots], required, unused)
        self.columns = np.array([column for _, _, column in slots if column > 0], np.int64)
        self.has_parts = any(column == PART for _, _, column in slots)
        table = [
            (KINDS.index(kind), column, column_seed(name).view(np.int64), id(name))
            for name, kind, column in slots
        ]
        self._held = Held(Slots(np.array(table, np.int64).reshape(-1, 4), id(self.binder.absent), context))
        self._times = [(at, spec.format_of(slot[0])) for at, slot in enumerate(slots) if slot[1] == "time"]
        self._may_repeat = any(kind in ("words", "list") for _, kind, _ in slots)
        self._kept = _Kept()
        self.transforms = bool(spec.trials.hash_bits or spec.trials.normalize or spec.trials.dropout)

        self._crosses, self._lent = compile_crosses(plan.layout), np.zeros(1 + len(kinds), bool)
        self._plain = not (self._may_repeat or self.transforms or self._crosses)
        if self._crosses is not None and not context:
            of_ads, members = (
                np.array([False, *(name in ad_columns for name in kinds)]),
                self._crosses.members,
            )
            members = members * of_ads[members].any(axis=1, keepdims=True)  # the context's keep their numbers
            self._lent[members[members > 0]] = True
            self._crosses = self._crosses._replace(members=members, alone=self._crosses.alone & of_ads)

    def encode(self, rows: list[Record] | tuple[Record], context: Workspace = _NO_CONTEXT) -> Workspace:
        return self.encode_plain(rows, context, self.binder.knows) or self.encode_cells(
            list(map(self.binder.cells, rows, range(len(rows)), strict=True)), context
        )

    def encode_plain(
        self,
        rows: list[Record] | tuple[Record],
        context: Workspace,
        harmless: Callable[[Any], bool] | None = None,
    ) -> Workspace | None:
        """The quick way, for dicts of built-in values. Other keys than ours must be `harmless`."""
        if (space := self._kept.workspace) is None or self._times:
            return None
        others = unpack(id(rows), True, self._held, space.held)
        if others and not (others > 0 and harmless and harmless(rows)):
            return None
        return space if self._plain or self._finish(space, context) else None

    def encode_json(self, row: bytes) -> Workspace | None:
        """The quickest way, for one thread at a time: from the text of one object. None if it is not plain."""
        if (space := self._kept.workspace) is None or self._times or not self._json.find(row, space.held):
            return None
        if unpack(id(_ONE_ROW), False, self._json.slots, space.held):
            return None
        return space if self._plain or self._finish(space, _NO_CONTEXT) else None

    @cached_property
    def _json(self) -> JsonCells:
        from clickodds.features.json_cells import JsonCells

        return JsonCells([slot[:2] for slot in self._slots], self._held.content)

    def encode_cells(self, cells: list[Sequence[Any]], context: Workspace = _NO_CONTEXT) -> Workspace:
        """The slower way, which takes anything. `cells` has what the binder gives for each row."""
        if self._times:
            cells = list(map(self._with_seconds, cells))
        space, spelled = self._kept.workspace, False
        if space is None or len(cells) > space.most_rows:
            space = self._workspace(len(cells), (len(cells) + 2) * (len(self._slots) + 1))
        while True:
            place, cause = why(stop := unpack(id(cells), False, self._held, space.held))
            if stop >= 0 and self._finish(space, context):
                return space
            if stop >= 0 or cause == NO_ROOM:
                space = self._workspace(len(cells), space.size)
            elif spelled:
                raise self._unreadable(place)
            else:
                cells, spelled = self._spell(cells), True

    def _finish(self, space: Workspace, context: Workspace) -> bool:
        """Merge repeats, cross and transform. False if there was no room."""
        count = merge(space.held) if self._may_repeat else 0
        if self._crosses is not None and count >= 0:
            count = cross(context.held, space.held, space.scratch)
        if count < 0:
            row, cause = why(count)
            if cause == NO_ROOM:
                return False
            fault = TOO_MANY_FEATURES if cause == TOO_MANY else f"a cross with {ABSURD_VALUE}"
            raise RowError(row, None, f"The row has {fault}.")
        if self.transforms:
            space.replace_features(transform(space.own_features(), self.plan.spec.trials))
        return True

    def _with_seconds(self, row: Sequence[Any]) -> list[Any]:
        cells = list(row)
        for at, time_format in self._times:
            cells[at] = read_time(cells[at], time_format)
        return cells

    def _workspace(self, rows: int, size: int) -> Workspace:
        if size >= MOST_AT_ONCE:
            raise InputError(f"These rows are over the limit of {MOST_AT_ONCE:,} features in one call.")
        old, size = self._kept.workspace, 1 << max(size.bit_length(), 10)
        rows, size = (max(rows, old.most_rows), max(size, old.size)) if old else (rows, size)
        space = Workspace(1 << (rows - 1).bit_length(), size, self._crosses, self._lent)
        if size <= _KEPT:
            self._kept.workspace = space
        return space

    def _unreadable(self, position: int) -> RowError:
        row, slot = divmod(position, len(self._slots))
        name, kind, column = self._slots[slot]
        causes = {"time": NOT_A_TIME, "number": NOT_A_NUMBER}
        cause = causes.get(kind, f"{NOT_A_NUMBER}, or {ABSURD_VALUE}")
        return RowError(
            row, name, f"the base must be within ±{MAX_BASE:g}." if column == BASE else f"{cause}."
        )

    def _spell(self, cells: list[Sequence[Any]]) -> list[Sequence[Any]]:
        spelled: list[list[Any]] = [[] for _ in cells]
        for number, row in enumerate(cells):
            for (name, kind, _), cell in zip(self._slots, row, strict=True):
                try:
                    spelled[number].append(spell_cell(cell, kind))
                except (ValueError, TypeError, OverflowError) as error:
                    raise RowError(number, name, f"{str(error).rstrip('.')}.") from None
        return list(spelled)
