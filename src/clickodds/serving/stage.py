"""The server's own folder, where the model that its workers map is kept out of harm's way.

A mapped file that is overwritten in place would take its readers down. So one process copies each new
model here and checks it, and the workers only ever open what has passed.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from clickodds.errors import ClickoddsError, ModelFileError
from clickodds.files import is_file, replacing
from clickodds.model import load
from clickodds.registry import is_registry, live_export
from clickodds.serving.served import Served
from clickodds.store import MODEL_FILE, checksum_of

TOTALS = ".totals"  # the ending of the file in which a worker leaves its counts

log = logging.getLogger("clickodds.serving")


class Staged(msgspec.Struct, frozen=True):
    version: str = ""
    file: str = ""  # in the stage
    loaded: int = 0  # versions so far
    refused: int = 0
    refusal: str | None = None  # why the source's latest model is not the one being served


def resolve(source: Path, name: str | None) -> tuple[Path, str | None]:
    """The file that a model file, run's folder or registry now stands for, and its version if it has one."""
    if is_registry(source):
        return live_export(source, name)
    if name is not None:
        raise ClickoddsError(f"--name chooses a model in a registry, and {source} is not one.")
    return source / MODEL_FILE if source.is_dir() else source, None


def read_status(stage: Path) -> Staged:
    return msgspec.json.decode((stage / "status").read_bytes(), type=Staged)


class Stager:
    """Raises if there is no sound model to begin with. After that it refuses bad ones, and keeps the last."""

    def __init__(self, source: Path, name: str | None, stage: Path) -> None:
        self._source, self._name, self._stage = source, name, stage
        self.status = Staged()
        self._seen: tuple[object, ...] = ()
        self._take_up()

    def poll(self) -> None:
        seen = self._seen
        try:
            self._take_up()
        except Exception as error:  # whatever is wrong with this model, the next may be sound
            if (refusal := str(error) or repr(error)) != self.status.refusal or self._seen != seen:
                log.warning("%s Still serving %s.", refusal, self.status.version)
                self._announce(refused=self.status.refused + 1, refusal=refusal)

    def _take_up(self) -> None:
        seen, self._seen = self._seen, ()  # so that a source which was lost is looked at afresh
        path, version = resolve(self._source, self._name)
        if not is_file(path):
            raise ModelFileError(f"There is no model at {path}.")
        stat = path.stat()
        self._seen = (path, version, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if self._seen == seen:
            return
        old, file = self.status.file, f"{self.status.loaded + 1}.odds"
        try:
            with self._copy_of(path) as copy:
                model = load(copy)
                version = version or checksum_of(copy)
                if model.is_export:
                    copy.replace(self._stage / file)
                else:
                    model.export(self._stage / file, uncertainty=True)
                Served(version, self._stage / file)  # it scores, and is compiled here and not by every worker
        except OSError, MemoryError:  # no fault of the file's, so it is tried again
            self._seen = ()
            raise
        self._announce(version=version, file=file, loaded=self.status.loaded + 1, refusal=None)
        log.info("Serving %s.", version)
        if old:
            (self._stage / old).unlink()  # workers that have it mapped keep it until they let go

    @contextmanager
    def _copy_of(self, path: Path) -> Iterator[Path]:
        copy = self._stage / "copy"
        try:
            yield shutil.copyfile(path, copy)
        except ClickoddsError as error:
            raise ModelFileError(str(error).replace(str(copy), str(path))) from None
        finally:
            copy.unlink(missing_ok=True)

    def _announce(self, **changes: object) -> None:
        status = msgspec.structs.replace(self.status, **changes)
        with replacing(self._stage / "status", durable=False) as draft:
            draft.write_bytes(msgspec.json.encode(status))
        self.status = status
