"""Dicts to features, in microseconds: the way in for `predict_one`, `learn_one` and serving."""

import threading
from collections.abc import Callable, Collection, Container, Sequence
from typing import Any

import msgspec
import numpy as np

from clickodds.compiled.direct import Held
from clickodds.errors import InputError
from clickodds.features.binding import Binder, Record, RowError, plain_scalar, spell_cell
from clickodds.features.crosses import compile_crosses
from clickodds.features.examples import TOO_MANY_FEATURES
from clickodds.features.hashing import column_seed
from clickodds.features.numbers import ABSURD_VALUE, NOT_A_NUMBER
from clickodds.features.outcomes import MAX_BASE
from clickodds.features.plan import Plan
from clickodds.features.times import NOT_A_TIME, read_time
from clickodds.features.trials import transform
from clickodds.features.unpacking import BASE, KINDS, PART, unpack
from clickodds.features.workspace import NO_ROOM, TOO_MANY, Workspace, cross, merge

__all__ = ["Record", "RecordEncoder", "RowError"]

MOST_AT_ONCE = 1 << 23  # features in all the rows of one call

_KEPT = 1 << 18  # features. A larger workspace is let go after its call
_NO_CONTEXT = Workspace(1, 1, None, np.zeros(1, bool))
_pack = msgspec.msgpack.Encoder(enc_hook=plain_scalar, decimal_format="number").encode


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
        self._slots = slots = [slot for slot in slots if (slot[0] in ad_columns) != context]
        self.plan, self.binder = plan, Binder(plan, [name for name, _, _ in slots], required, unused)
        self.columns = np.array([column for _, _, column in slots if column > 0], np.int64)
        self.has_parts = any(column == PART for _, _, column in slots)
        table = np.array(
            [(KINDS.index(kind), column, column_seed(name).view(np.int64)) for name, kind, column in slots],
            np.int64,
        ).reshape(-1, 3)
        self._layout = Held((table, context))
        self._times = [(at, spec.format_of(slot[0])) for at, slot in enumerate(slots) if slot[1] == "time"]
        self._may_repeat = any(kind in ("words", "list") for _, kind, _ in slots)
        self._kept = _Kept()
        self.transforms = bool(spec.trials.hash_bits or spec.trials.normalize or spec.trials.dropout)

        self._crosses, self._lent = compile_crosses(plan.layout), np.zeros(1 + len(kinds), bool)
        if self._crosses is not None and not context:
            of_ads, members = (
                np.array([False, *(name in ad_columns for name in kinds)]),
                self._crosses.members,
            )
            members = members * of_ads[members].any(axis=1, keepdims=True)  # the context's keep their numbers
            self._lent[members[members > 0]] = True
            self._crosses = self._crosses._replace(members=members, alone=self._crosses.alone & of_ads)

    def encode_one(self, row: Record) -> Workspace:
        return self.encode_cells((self.binder.cells(row, 0),))

    def encode(self, rows: Sequence[Record]) -> Workspace:
        return self.encode_cells(list(map(self.binder.cells, rows, range(len(rows)))))

    def encode_cells(self, cells: Sequence[Any], context: Workspace = _NO_CONTEXT) -> Workspace:
        """`cells` has what the binder gives for each row."""
        if self._times:
            cells = list(map(self._with_seconds, cells))
        try:
            packed, spelled = _pack(cells), False
        except (TypeError, ValueError, OverflowError, RecursionError):
            packed, spelled = self._spell(cells), True
        size, space = len(packed), self._kept.workspace
        while True:
            if space is None or size >= space.size or len(cells) > space.most_rows:
                space = self._workspace(len(cells), size)
            if (count := unpack(packed, self._layout, spelled, space.held)) < 0:
                if spelled:
                    raise self._unreadable(~count)
                packed, spelled = self._spell(cells), True
                size = len(packed)
                continue
            if self._may_repeat:
                count = merge(space.held)
            if self._crosses is not None and count >= 0:
                count = cross(context.held, space.held, space.scratch)
            if count >= 0:
                break
            size = self._more_room(~count, space)
        if self.transforms:
            space.replace_features(transform(space.own_features(), self.plan.spec.trials))
        return space

    def _with_seconds(self, row: Sequence[Any]) -> list[Any]:
        cells = list(row)
        for at, time_format in self._times:
            cells[at] = read_time(cells[at], time_format)
        return cells

    def _workspace(self, rows: int, size: int) -> Workspace:
        if size >= MOST_AT_ONCE:
            raise InputError(
                f"These rows are over the limit of {MOST_AT_ONCE:,} features or bytes in one call."
            )
        old, size = self._kept.workspace, 1 << max(size.bit_length(), 10)
        rows, size = (max(rows, old.most_rows), max(size, old.size)) if old else (rows, size)
        space = Workspace(1 << (rows - 1).bit_length(), size, self._crosses, self._lent)
        if size <= _KEPT:
            self._kept.workspace = space
        return space

    @staticmethod
    def _more_room(stop: int, space: Workspace) -> int:
        row, cause = divmod(stop, 3)
        if cause != NO_ROOM:
            fault = TOO_MANY_FEATURES if cause == TOO_MANY else f"a cross with {ABSURD_VALUE}"
            raise RowError(row, None, f"The row has {fault}.")
        return space.size

    def _unreadable(self, position: int) -> RowError:
        row, slot = divmod(position, len(self._slots))
        name, kind, column = self._slots[slot]
        causes = {"time": NOT_A_TIME, "number": NOT_A_NUMBER}
        cause = causes.get(kind, f"{NOT_A_NUMBER}, or {ABSURD_VALUE}")
        return RowError(
            row, name, f"the base must be within ±{MAX_BASE:g}." if column == BASE else f"{cause}."
        )

    def _spell(self, cells: Sequence[Any]) -> bytes:
        spelled: list[list[Any]] = [[] for _ in cells]
        for number, row in enumerate(cells):
            for (name, kind, _), cell in zip(self._slots, row, strict=True):
                try:
                    spelled[number].append(spell_cell(cell, kind))
                except ValueError as error:
                    raise RowError(number, name, f"{error}.") from None
        return _pack(spelled)
