"""A batch of any format to examples, with its bad rows set aside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clickodds.compiled import Flags, Ints
from clickodds.errors import SpecError, suggest
from clickodds.features.columns import DictionaryKeys
from clickodds.features.crosses import add_crosses, compile_crosses, crossed_sizes, merge_repeats, pieces
from clickodds.features.examples import Examples, Rows
from clickodds.features.outcomes import Faults
from clickodds.features.plan import Plan
from clickodds.features.tables import TableReader
from clickodds.features.texts import TextReader
from clickodds.logs.batches import Batch, Reject, TableBatch
from clickodds.spec import Spec

_QUOTED = 2000  # characters that are kept of a bad row


@dataclass
class Encoded:
    """One batch, not yet crossed. Lines count from the batch's start."""

    examples: Examples
    rejects: list[Reject]
    lines: Ints  # of every row that could be split into cells, used or not
    kept: list[pa.Array]  # the columns to keep, for those rows
    read: int  # rows with no fault, sampled out or not
    clicks: float  # in them
    present: Ints  # by column number, the rows that have it. The intercept's counts every row that was looked at
    unused: list[str]


class Encoder:
    """Safe to call from many threads."""

    def __init__(self, spec: Spec, *, labelled: bool, keep: Sequence[str] = ()) -> None:
        self.plan = Plan(spec, labelled=labelled, keep=keep)
        self.crosses = compile_crosses(self.plan.layout)
        self._dictionaries = DictionaryKeys()

    def encode(self, batch: Batch, choose: Callable[[Rows], Flags] | None = None) -> Encoded:
        """`choose` may pass over rows before their features are read. It is given their `number` in the batch."""
        reader = self._reader(batch)
        rejects = list(batch.rejects) if isinstance(batch, TableBatch) else []
        rows, kept = reader.rows(), reader.kept(self.plan.keep)
        lines, wanted = rows.line, _sound(rows, reader.faults)
        rejects += self._rejects(reader, rows, counted=False)
        read, clicks = int(wanted.sum()), float(np.count_nonzero(rows.label[wanted]))
        if choose is not None:
            rows.number = np.arange(len(rows)) if isinstance(batch, TableBatch) else rows.line
            wanted[wanted] = choose(rows.take(np.flatnonzero(wanted)) if reader.faults else rows)
        if not wanted.all():
            rows = rows.take(chosen := np.flatnonzero(wanted))
            reader.select(chosen)

        present = np.zeros(1 + len(self.plan.layout.kinds), np.int64)
        examples = Examples(rows, reader.features(rows, present))
        present[0] = len(rows)
        if reader.may_repeat:
            merge_repeats(examples.features, reader.faults)
        crossed_sizes(examples.features, self.crosses, reader.faults)
        if reader.faults:
            rejects += (late := self._rejects(reader, rows, counted=True))
            read, clicks = read - len(late), clicks - sum(bad.clicks for bad in late)
            examples = examples.take(np.flatnonzero(_sound(rows, reader.faults)))
        return Encoded(examples, sorted(rejects), lines, kept, read, clicks, present, reader.unused)

    def split(self, examples: Examples) -> list[Examples]:
        """Runs of rows that stay small once they are crossed."""
        sizes = crossed_sizes(examples.features, self.crosses, Faults())
        return [examples.between(first, end) for first, end in pieces(sizes)]

    def cross(self, examples: Examples) -> Examples:
        if self.crosses is None:
            return examples
        sizes = crossed_sizes(examples.features, self.crosses, Faults())
        return Examples(examples.rows, add_crosses(examples.features, self.crosses, sizes))

    def _reader(self, batch: Batch) -> TableReader | TextReader:
        if not isinstance(batch, TableBatch):
            return TextReader(self.plan, batch)
        if self.plan.labelled and not self.plan.spec.label:
            raise SpecError(f"Say which column is the label, as in --label click.{suggest('click', batch.header)}")
        return TableReader(self.plan, batch, self._dictionaries)

    @staticmethod
    def _rejects(reader: TableReader | TextReader, rows: Rows, counted: bool) -> list[Reject]:
        if not (bad := list(reader.faults)):
            return []
        clicks = (rows.label[bad] > 0).astype(float) if counted else rows.label[bad]
        return [
            Reject(int(rows.line[row]), reader.faults[row], text[:_QUOTED], float(lost))
            for row, text, lost in zip(bad, reader.quote(bad), clicks, strict=True)
        ]


def _sound(rows: Rows, faults: Faults) -> Flags:
    sound = np.ones(len(rows), bool)
    sound[list(faults)] = False
    return sound
