"""What learning or evaluating gives back."""

import os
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
        learner: Learner | FrozenWeights | None = None,
        *,
        progressive: bool,
        calibration: CalibrationReport | None = None,
    ) -> None:
        journal = tally.journal
        self.spec, self.progressive, self.calibration = spec, progressive, calibration
        self.rows, self.skipped, self.repeated = journal.rows, journal.skipped, journal.repeated
        self.rejected, self.rejected_rows = journal.rejected, list(journal.rejected_rows)
        self.unused_columns, self.notes = list(journal.unused), list(journal.notes)
        table = learner.table if isinstance(learner, Learner) else learner
        self.features = table.features if table else 0
        self.state_bytes = learner.bytes if learner else 0
        self.evicted = learner.table.evicted if isinstance(learner, Learner) else 0
        self.models = {
            name: ModelRecord(
                **msgspec.structs.asdict(metrics), nonzero=learner.nonzero(model) if learner else None
            )
            for model, (name, metrics) in enumerate(tally.evaluator.overall().items())
        }
        if (first := next(iter(self.models.values()))).logloss is not None and first.auc is None:
            self.notes.append(ONE_CLASS)
        self._evaluator = tally.evaluator.select(list(self.models))  # a copy: the model may learn on
        self._columns = [
            ColumnRecord(name, spec.features[name], share) for name, share in tally.coverage().items()
        ]
        self._rejects = [
            RejectRecord(cause, seen.count, seen.first.place, seen.first.text)
            for cause, seen in journal.causes.items()
        ]
        self.name = "run"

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
        names = (
            "rows",
            "rejected",
            "skipped",
            "repeated",
            "features",
            "state_bytes",
            "evicted",
            "unused_columns",
        )
        plain: dict[str, Any] = msgspec.to_builtins(
            {name: getattr(self, name) for name in (*names, "models", "notes")}
        )
        return plain

    def __repr__(self) -> str:
        return f"Result(rows={self.rows}, rejected={self.rejected}, features={self.features}, models={self.models})"
