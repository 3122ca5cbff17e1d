"""The folder that a run leaves: its model, spec, metrics, report and rejected rows."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import msgspec

from clickodds.errors import InputError
from clickodds.files import replacing
from clickodds.model import Model, Result
from clickodds.pipeline.journal import RejectedRow
from clickodds.spec import write_spec
from clickodds.store import MODEL_FILE

SPEC_FILE, METRICS_FILE, REPORT_FILE, REJECTED_FILE = (
    "spec.toml",
    "metrics.json",
    "report.html",
    "rejected.jsonl",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def create(path: Path | None, overwrite: bool) -> "RunFolder":
        """With no path, a new folder under runs/."""
        if path is None:
            stamp = time.strftime("%Y%m%d-%H%M%S")
            for attempt in count(1):
                try:
                    (path := Path("runs", stamp + (f"-{attempt}" if attempt > 1 else ""))).mkdir(parents=True)
                    break
                except FileExistsError:
                    continue
        assert path is not None
        if not overwrite and (
            found := [
                name for name in (MODEL_FILE, SPEC_FILE, METRICS_FILE, REPORT_FILE) if (path / name).exists()
            ]
        ):
            raise InputError(
                f"{path} already holds {found[0]}. Use --resume to go on with that run, or --overwrite to replace it."
            )
        path.mkdir(parents=True, exist_ok=True)
        return RunFolder(path)

    def keep_rejected(self, rows: int) -> None:
        """Forget rejected rows beyond those that the saved model knows of: they will be met again."""
        path = self.path / REJECTED_FILE
        if not rows:
            path.unlink(missing_ok=True)
        elif path.exists():
            with path.open("r+b") as file:
                file.truncate(sum(map(len, islice(file, rows))))

    def add_rejected(self, rows: list[RejectedRow]) -> None:
        with (self.path / REJECTED_FILE).open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines([row._asdict() for row in rows]))

    def save(self, model: Model) -> Result:
        with ThreadPoolExecutor(1) as pool:  # the model goes to the disk while the rest is worked out
            saving = pool.submit(model.save, self.path / MODEL_FILE)
            result = model.result()
            result.name = self.path.resolve().name
            metrics = msgspec.json.encode(result.record)
            saving.result()
        for name, content in ((SPEC_FILE, write_spec(model.spec).encode()), (METRICS_FILE, metrics)):
            with replacing(self.path / name, durable=False) as draft:
                draft.write_bytes(content)
        result.report(self.path / REPORT_FILE)
        return result
