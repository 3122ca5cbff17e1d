"""Progressive predictions that a crash neither loses nor repeats.

Most formats cannot be cut back to a checkpoint and appended to. So the rows also go to a spool in the
run's folder, whose length each checkpoint records, and a resumed run writes the file afresh from that.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import pyarrow as pa

from clickodds.errors import InputError
from clickodds.files import exists
from clickodds.logs import Writer, open_writer
from clickodds.training.folder import remove_drafts

_SPOOL = ".predictions-"


class Spooled(msgspec.Struct, frozen=True):
    target: str
    spool: str
    size: int = 0


class Predictions:
    def __init__(self, writer: Writer, spool: BinaryIO, saved: Spooled) -> None:
        self._writer, self._spool, self._saved = writer, spool, saved
        self.whole = False  # the log has been learned to its end, so the spool can go

    def write(self, batch: pa.RecordBatch) -> None:
        from clickodds.logs.formatting import readable

        self._writer.write(batch := readable(batch))
        with pa.ipc.new_stream(self._spool, batch.schema) as stream:  # its own, as types may change
            stream.write_batch(batch)

    def secure(self) -> Spooled:
        self._spool.flush()
        os.fsync(self._spool.fileno())
        return msgspec.structs.replace(self._saved, size=self._spool.tell())


class _NothingNewError(Exception):
    """Leaves the predictions of a finished run as they are."""


@contextmanager
def open_predictions(target: Path, folder: Path, saved: Spooled | None) -> Iterator[Predictions]:
    """The target appears when the block ends. If it is the one that was `saved`, it has those rows too."""
    if not saved or saved.target != str(target.resolve()) or not exists(folder / saved.spool):
        saved = Spooled(str(target.resolve()), _SPOOL + secrets.token_hex(4))
    if exists(path := folder / saved.spool) and path.stat().st_size < saved.size:
        raise InputError(f"{path} has been cut short. Delete it to go on without the predictions so far.")
    remove_drafts(target.resolve())
    try:
        with suppress(_NothingNewError), open_writer(target) as writer, path.open("a+b") as spool:
            spool.truncate(saved.size)
            spool.seek(0)
            while spool.tell() < saved.size:
                for batch in pa.ipc.open_stream(spool):
                    writer.write(batch)
            yield (predictions := Predictions(writer, spool, saved))
            if not spool.tell() and exists(target):
                raise _NothingNewError
    finally:
        if exists(path) and not path.stat().st_size:
            path.unlink()
    for other in folder.glob(f"{_SPOOL}*"):
        if other != path or predictions.whole:
            other.unlink()
