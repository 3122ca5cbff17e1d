"""The folder that a run leaves: its model, spec, metrics, report and rejected rows."""

import fcntl
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path

import msgspec

from clickodds.errors import InputError
from clickodds.files import exists, replacing, sync
from clickodds.model import Model, Result
from clickodds.pipeline.journal import RejectedRow
from clickodds.spec import write_spec
from clickodds.store import MODEL_FILE, Contents, write_file

SPEC_FILE, METRICS_FILE, REPORT_FILE, REJECTED_FILE = (
    "spec.toml",
    "metrics.json",
    "report.html",
    "rejected.jsonl",
)
_RESULTS = (MODEL_FILE, SPEC_FILE, METRICS_FILE, REPORT_FILE)
_REPLACING = ".replacing"  # is there while the model is still that of a run which is being overwritten


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def resumes(self, resume: bool, overwrite: bool) -> bool:
        """Whether to go on from the model that is here. If not, it is replaced at the first checkpoint."""
        replacing = self.path / _REPLACING
        if resume and exists(self.path / MODEL_FILE) and not (overwrite and exists(replacing)):
            replacing.unlink(missing_ok=True)
            return True
        if found := [name for name in _RESULTS if exists(self.path / name)]:
            if not overwrite:
                advice = (
                    f"it has no {MODEL_FILE} to go on from. Use" if resume else "use --resume to go on, or"
                )
                raise InputError(f"{self.path} already holds {found[0]}: {advice} --overwrite to replace it.")
            replacing.touch()
        return False

    def keep_rejected(self, rows: int) -> None:
        """Forget rejected rows beyond those that the saved model knows of: they will be met again."""
        path = self.path / REJECTED_FILE
        if not rows:
            path.unlink(missing_ok=True)
        elif exists(path):
            with path.open("r+b") as file:
                file.truncate(sum(map(len, islice(file, rows))))

    def add_rejected(self, rows: list[RejectedRow]) -> None:
        with (self.path / REJECTED_FILE).open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines([row._asdict() for row in rows]))

    def commit(self, contents: Contents) -> None:
        """The one step at which a run moves on. What the model file counts is on the disk before it."""
        if exists(self.path / REJECTED_FILE):
            sync(self.path / REJECTED_FILE)
        write_file(self.path / MODEL_FILE, contents)
        (self.path / _REPLACING).unlink(missing_ok=True)

    def save(self, model: Model, contents: Contents) -> Result:
        """Commit, and write what people read."""
        with ThreadPoolExecutor(1) as pool:  # the model goes to the disk while the rest is worked out
            saving = pool.submit(self.commit, contents)
            result = model.result()
            result.name = self.path.resolve().name
            metrics = msgspec.json.encode(result.record)
            saving.result()
        for name, content in ((SPEC_FILE, write_spec(model.spec).encode()), (METRICS_FILE, metrics)):
            with replacing(self.path / name, durable=False) as draft:
                draft.write_bytes(content)
        result.report(self.path / REPORT_FILE)
        return result


@contextmanager
def claimed(out: str | os.PathLike[str] | None) -> Iterator[RunFolder]:
    """A run's folder, for this trainer alone. With no path, a new one under runs/."""
    path = Path(out) if out else _new_folder()
    if exists(path / "version.json"):
        raise InputError(f"{path} is a published version, which never changes. To go on from it, use --from.")
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:  # the system lets go of this lock however the process ends
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another trainer is using {path}. Stop it, or give another --out.") from None
        for name in _RESULTS:
            remove_drafts(path / name)
        try:
            yield RunFolder(path)
        finally:
            with suppress(OSError):  # unless something was put there
                path.rmdir()
    finally:
        os.close(descriptor)


def remove_drafts(path: Path) -> None:
    """Those that a killed process left of this file."""
    for draft in path.parent.glob(".*.????????.tmp"):
        if draft.name.rsplit(".", 2)[0] == f".{path.name}":
            draft.unlink(missing_ok=True)


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    Path("runs").mkdir(exist_ok=True)
    names = (Path("runs", stamp + (f"-{attempt}" if attempt > 1 else "")) for attempt in count(1))
    while True:
        with suppress(FileExistsError):
            (path := next(names)).mkdir()
            return path
