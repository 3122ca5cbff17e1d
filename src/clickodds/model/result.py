"""What learning or evaluating gives back."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from clickodds.evaluation.calibration import CalibrationReport
from clickodds.learning import Learner
from clickodds.pipeline.trainer import Tally
from clickodds.report import ColumnRecord, ModelRecord, RejectRecord, RunRecord, write_report
from clickodds.scoring import FrozenWeights
from clickodds.spec import Spec, write_spec

ONE_CLASS = (
    "Every row has the same label, so these metrics say nothing. Check the label, and the join of clicks."
)


class Result:
    """The metrics and accounts of a model's rows. After learning they cover all that it has ever learned."""

    def __init__(
        self,
        spec: Spec,
        tally: Tally,
        weights: Sequence[Learner | FrozenWeights],
        nonzero: Mapping[str, int],
        *,
        progressive: bool,
        calibration: CalibrationReport | None = None,
    ) -> None:
        """`nonzero` counts the weights of each model that has any."""
        journal = tally.journal
        self.spec, self.progressive, self.calibration = spec, progressive, calibration
        self.rows, self.skipped, self.repeated = journal.rows, journal.skipped, journal.repeated
        self.rejected, self.rejected_rows = journal.rejected, list(journal.rejected_rows)
        self.unused_columns, self._notes = list(journal.unused), list(journal.notes)
        self.features = sum((own.table if isinstance(own, Learner) else own).features for own in weights)
        self.state_bytes = sum(own.bytes for own in weights)
        self.evicted = sum(own.table.evicted for own in weights if progressive and isinstance(own, Learner))
        self._nonzero = nonzero
        self._evaluator = tally.evaluator.select(tally.evaluator.models)  # a copy: the model may learn on
        self._columns = [
            ColumnRecord(name, spec.features[name], share) for name, share in tally.coverage().items()
        ]
        self._rejects = [
            RejectRecord(cause, seen.count, seen.first.place, seen.first.text)
            for cause, seen in journal.causes.items()
        ]
        self.name = "run"

    @cached_property
    def models(self) -> dict[str, ModelRecord]:
        """The metrics of each model on all the rows, the control first."""
        return {
            name: ModelRecord(**msgspec.structs.asdict(metrics), nonzero=self._nonzero.get(name))
            for name, metrics in self._evaluator.overall().items()
        }

    @cached_property
    def notes(self) -> list[str]:
        control = next(iter(self.models.values()))
        return self._notes + [ONE_CLASS] * (control.logloss is not None and control.auc is None)

    @cached_property
    def record(self) -> RunRecord:
        """All of it, slices included: what `metrics.json` holds."""
        same = [
            name
            for name in RunRecord.__struct_fields__
            if name not in ("spec", "columns", "rejects", "summary")
        ]
        return RunRecord(
            **{name: getattr(self, name) for name in same},
            spec=write_spec(self.spec),
            columns=self._columns,
            rejects=self._rejects,
            summary=self._evaluator.summary(),
        )

    def slices(self) -> pa.Table:
        """A row for each slice and model, with its change against the control and the interval of that."""
        return self.record.summary.table()

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one HTML file that opens with no network."""
        write_report([self.record], Path(path))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        counts = ("rows", "rejected", "skipped", "repeated", "features", "state_bytes", "evicted")
        names = (*counts, "unused_columns", "models", "notes")
        plain: dict[str, Any] = msgspec.to_builtins({name: getattr(self, name) for name in names})
        return plain

    def __repr__(self) -> str:
        return f"Result(rows={self.rows}, rejected={self.rejected}, features={self.features}, models={self.models})"
