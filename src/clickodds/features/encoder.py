"""A batch of any format to examples, with its bad rows set aside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clickodds.compiled import Flags, Ints
from clickodds.errors import SpecError, suggest
from clickodds.features.columns import DictionaryKeys
from clickodds.features.crosses import add_crosses, compile_crosses, crossed_sizes, merge_repeats
from clickodds.features.examples import Examples, Rows
from clickodds.features.plan import Plan
from clickodds.features.tables import TableReader
from clickodds.features.texts import TextReader
from clickodds.features.trials import transform, transforms
from clickodds.logs import Batch, Reject, TableBatch
from clickodds.spec import Spec

_QUOTED = 2000  # characters that are kept of a bad row
_CROSSED = 1 << 20  # features to aim for in a batch, which crosses can make a thousand times as large


class BatchTooLargeError(Exception):
    """Crossing this batch would take too much memory. About `lines` of it would not."""

    def __init__(self, lines: int) -> None:
        super().__init__(lines)
        self.lines = lines


@dataclass
class Encoded:
    """One batch. Lines count from its start."""

    examples: Examples
    rejects: list[Reject]
    lines: Ints  # of every row that could be split into cells, used or not
    kept: list[pa.Array]  # the columns to keep, for those rows
    clicked: Flags  # for each row with no fault, sampled out or not
    present: Ints  # by column number, the rows that have it. The intercept is in every row that was looked at
    unused: list[str]
    keys: tuple[str, ...] | None  # all that its rows name, where each names its own, as JSON lines do


class Encoder:
    """Safe to call from many threads."""

    def __init__(self, spec: Spec, *, labelled: bool, keep: Sequence[str] = ()) -> None:
        self.plan = Plan(spec, labelled=labelled, keep=keep)
        self._crosses = compile_crosses(self.plan.layout)
        self._dictionaries = DictionaryKeys()

    def encode(self, batch: Batch, choose: Callable[[Rows], Flags] | None = None) -> Encoded:
        """`choose` may pass over rows before their features are read. It sees their `number` in the batch."""
        reader = self._reader(batch)
        rows, kept = reader.rows(), reader.kept(self.plan.keep)
        rejects = [*getattr(batch, "rejects", ()), *_rejects(reader, rows)]
        lines = rows.line
        if choose is not None:
            rows.number = np.arange(len(rows)) if isinstance(batch, TableBatch) else rows.line
        rows = _narrow(reader, rows, _sound(reader, rows))
        sound_lines, clicked = rows.line, rows.label > 0
        if choose is not None:
            rows = _narrow(reader, rows, choose(rows))

        present = np.zeros(1 + len(self.plan.layout.kinds), np.int64)
        examples = reader.examples(rows, present)
        present[0] = len(rows)
        if reader.may_repeat:
            merge_repeats(examples.features, reader.faults)
        sizes = crossed_sizes(examples.outline, self._crosses, reader.faults)
        if reader.faults:
            rejects += (late := _rejects(reader, rows))
            clicked = clicked[~np.isin(sound_lines, [bad.line for bad in late])]
            chosen = np.flatnonzero(_sound(reader, rows))
            examples, sizes = examples.take(chosen), sizes[chosen]
        if self._crosses is not None:
            if (size := int(sizes.sum())) > 2 * _CROSSED:
                raise BatchTooLargeError(max(1, batch.line_count * _CROSSED // size))
            examples = Examples(examples.rows, add_crosses(examples.features, self._crosses, sizes))
        if transforms(trials := self.plan.spec.trials):
            examples = Examples(examples.rows, transform(examples.features, trials))
        keys = batch.header if isinstance(batch, TableBatch) and batch.open_ended else None
        return Encoded(examples, sorted(rejects), lines, kept, clicked, present, reader.unused, keys)

    def _reader(self, batch: Batch) -> TableReader | TextReader:
        if not isinstance(batch, TableBatch):
            return TextReader(self.plan, batch)
        if self.plan.labelled:
            require_label(self.plan.spec, batch)
        return TableReader(self.plan, batch, self._dictionaries)


def require_label(spec: Spec, batch: TableBatch) -> None:
    if not spec.label:
        raise SpecError(
            f"Say which column is the label, as in --label click.{suggest('click', batch.header)}"
        )


def _sound(reader: TableReader | TextReader, rows: Rows) -> Flags:
    sound = np.ones(len(rows), bool)
    sound[list(reader.faults)] = False
    return sound


def _narrow(reader: TableReader | TextReader, rows: Rows, wanted: Flags) -> Rows:
    if wanted.all():
        return rows
    reader.select(chosen := np.flatnonzero(wanted))
    return rows.take(chosen)


def _rejects(reader: TableReader | TextReader, rows: Rows) -> list[Reject]:
    bad = list(reader.faults)
    return [
        Reject(int(rows.line[row]), reader.faults[row], text[:_QUOTED], float(np.ceil(rows.label[row])))
        for row, text in zip(bad, reader.quote(bad) if bad else (), strict=True)
    ]
