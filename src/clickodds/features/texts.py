"""Batches of VW, LIBSVM or libffm lines to rows and features."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from clickodds.compiled import Ints, empty
from clickodds.errors import InputError, suggest
from clickodds.features import tokenizer
from clickodds.features.columns import Column
from clickodds.features.examples import Features, Rows, Slicing
from clickodds.features.hashing import missing_key_of
from clickodds.features.outcomes import Faults, make_rows
from clickodds.features.plan import Plan
from clickodds.features.tokenizer import BLANK, CAUSES, Heads, Namespaces
from clickodds.logs.batches import TextBatch

TAG = "_tag"
MAX_NAMESPACES = 4096  # unknown ones that one batch can name

_DIALECTS = {"vw": tokenizer.VW, "libsvm": tokenizer.LIBSVM, "libffm": tokenizer.LIBFFM}


class TextReader:
    """Reads one batch: first its `rows`, and then the `features` of those that are wanted."""

    def __init__(self, plan: Plan, batch: TextBatch) -> None:
        self._plan, self._batch, self._dialect = plan, batch, _DIALECTS[batch.dialect]
        count = batch.line_count
        self._lines = np.arange(count)
        self._heads = Heads(np.empty((3, count)), np.empty((count, 4), np.int64), np.empty(count, np.uint8))
        tokenizer.read_heads(batch.padded, batch.starts, self._dialect, self._heads)
        if (blank := self._heads.status == BLANK).any():
            self.select(np.flatnonzero(~blank))
        self.faults = Faults()
        self.unused: list[str] = []
        self.may_repeat = True

    def rows(self) -> Rows:
        self._note_status()
        label, importance, base = self._heads.numbers
        unlabelled = np.isnan(label)  # such a row is only scored
        numbers = {"base": base}
        if self._plan.labelled:
            numbers |= {
                "label": np.where(unlabelled, 0, label),
                "weight": np.where(unlabelled, 0, importance),
            }
        rows = make_rows(self._plan.spec, self._lines, numbers, self.faults)
        if query := self._plan.roles.get("query"):
            rows.query = Column(query, self.kept([query])[0], self.faults).categories()
        return rows

    def select(self, chosen: Ints) -> None:
        numbers, spans, status = self._heads
        self._heads = Heads(np.ascontiguousarray(numbers[:, chosen]), spans[chosen], status[chosen])
        self._lines, self.faults = self._lines[chosen], Faults()

    def quote(self, rows: list[int]) -> list[str]:
        lines = self._whole_lines().take(rows).to_pylist()
        return [line.decode(errors="backslashreplace").rstrip() for line in lines]

    def features(self, rows: Rows, present: Ints) -> Features:
        """Also fills in the rows' slices, and counts in `present` the rows that have each column."""
        plan, spans, text = self._plan, self._heads.spans, self._batch.padded
        for name, kind in plan.layout.kinds.items():
            if kind not in ("category", "list"):
                raise InputError(
                    f"A namespace is a list or a category, but the spec makes {name!r} a {kind}."
                )
        sizes = spans[:, 3] - spans[:, 2]
        features = Features.allocate(len(rows), int(sizes.sum()) // 2 + 2 * len(rows) + 1)
        table, marks = self._namespaces(), empty(int(sizes.max(initial=0)) + 16, np.int64)
        self.may_repeat = tokenizer.tokenize(text, self._heads, self._dialect, table, marks, features)
        self._note_status()
        met = [text[start:end].tobytes() for start, end in table.spans[1 : table.spans[0, 0] + 1]]
        self.unused = plan.unused(name.decode(errors="backslashreplace") or "_" for name in met)
        self._survey(features, rows, present)
        return self._with_missing(features, present)

    def kept(self, names: Sequence[str]) -> list[pa.Array]:
        for name in names:
            if name != TAG:
                raise InputError(f"Lines of this format have no column {name!r}. Their tag or qid is {TAG}.")
        return [self._spans(self._heads.spans[:, :2]) for _ in names]

    def _note_status(self) -> None:
        if self._heads.status.any():
            for status, cause in CAUSES.items():
                self.faults.add(self._heads.status == status, cause)

    def _namespaces(self) -> Namespaces:
        size = 2 << (len(self._plan.seeds) + MAX_NAMESPACES).bit_length()
        table = Namespaces(
            np.zeros(size, np.uint64), np.zeros(size, np.int32), np.zeros((MAX_NAMESPACES, 2), np.int64)
        )
        tokenizer.enter_namespaces(self._plan.seeds, table)
        return table

    def _survey(self, features: Features, rows: Rows, present: Ints) -> None:
        plan, columns = self._plan, ["", *self._plan.layout.kinds]
        slots = np.full(
            len(columns), len(plan.sliced)
        )  # one spare slot takes the columns that are not sliced
        for slot, name in enumerate(plan.sliced):
            if name not in columns:
                raise InputError(
                    f"Cannot slice by {name!r}, which is not a namespace.{suggest(name, columns[1:])}"
                )
            slots[columns.index(name)] = slot
        firsts = np.empty((len(rows), len(plan.sliced) + 1), np.uint64)
        firsts[:] = [*(map(missing_key_of, plan.sliced)), np.uint64(0)]
        tokenizer.survey(features, slots, np.full(len(columns), -1), present, firsts)
        for slot, name in enumerate(plan.sliced):
            describe = partial(_first_feature, self._batch.dialect, name)
            rows.slices[name] = Slicing(firsts[:, slot].copy(), self._whole_lines(), describe)

    def _with_missing(self, features: Features, present: Ints) -> Features:
        """In a category, being absent from a line is a value of its own."""
        count, kinds = len(features.offsets) - 1, self._plan.layout.kinds.values()
        wanted = [
            number for number, kind in enumerate(kinds, 1) if kind == "category" and present[number] < count
        ]
        if not wanted:
            return features
        out = Features.allocate(count, int(features.offsets[-1]) + count * len(wanted) + 1)
        tokenizer.fill_missing(features, self._plan.seeds, np.array(wanted), np.full(len(present), -1), out)
        return out

    def _whole_lines(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self._batch.starts), pa.py_buffer(self._batch.padded)]
        lines = pa.Array.from_buffers(pa.large_binary(), self._batch.line_count, buffers)
        return lines if len(self._lines) == len(lines) else lines.take(self._lines)

    def _spans(self, spans: Ints) -> pa.Array:
        sizes = spans[:, 1] - spans[:, 0]
        offsets = np.append(0, np.cumsum(sizes))
        data = self._batch.padded[np.repeat(spans[:, 0] - offsets[:-1], sizes) + np.arange(offsets[-1])]
        buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.binary(), len(spans), buffers)


def _first_feature(dialect: str, namespace: str, line: bytes) -> str:
    name = re.escape(namespace)
    patterns = {
        "vw": rf"\|{'_?' if namespace == '_' else name}(?::\S*)?\s+([^\s|]+?)(?::[-+.\deE]+)?(?=[\s|]|$)",
        "libsvm": r"(?<!\S)(?!qid:)([^\s:]+):",
        "libffm": rf"(?<!\S){name}:([^\s:]+):",
    }
    found = re.search(patterns[dialect], line.decode(errors="backslashreplace"))
    return found[1] if found else ""
