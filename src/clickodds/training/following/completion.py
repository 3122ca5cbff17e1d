"""Whether a file's writer has finished with it."""

import fcntl
import os
import signal
from typing import BinaryIO

from clickodds.logs.streams import codec_of

SETTLING = "it has only just been written"

_QUIET = 1.0  # seconds, for a file that nobody has open
_QUIET_IF_UNKNOWN = 30.0  # for one of which the system will not say
_QUIET_IF_UNENDED = 60.0  # for one that stops in mid-line, or has no footer
_FOOTERS = (b"PAR1", b"ARROW1")  # these formats end as they begin


def why_unfinished(path: str, quiet: float, settle: float | None) -> str | None:
    """`quiet` is how long the file has been as it is, and `settle` how long the user says that it must."""
    with open(path, "rb") as file:  # noqa: PTH123
        if (written := _being_written(file)) is True:
            return "it is open for writing"
        if quiet < max(_QUIET_IF_UNENDED, settle or 0) and not _ends_whole(file):
            return "it ends in the middle of a row"
    usual = _QUIET_IF_UNKNOWN if written is None else _QUIET
    return SETTLING if quiet < (usual if settle is None else settle) else None


def _being_written(file: BinaryIO) -> bool | None:
    """Linux gives a file's owner a read lease only if no process has it open for writing."""
    try:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual notice of a new writer would end us
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except AttributeError, OSError:
        return None
    return False


def _ends_whole(file: BinaryIO) -> bool:
    """A compressed stream that is cut short shows it only when it is read, and gives no partial row."""
    start, size = file.read(8), file.seek(0, os.SEEK_END)
    file.seek(max(size - 8, 0))
    end = file.read()
    if footer := next((mark for mark in _FOOTERS if start.startswith(mark)), None):
        return size > 8 and end.endswith(footer)
    return bool(codec_of(start)) or start.startswith(b"\xff" * 4) or end.endswith((b"\n", b"\r", b"\n\0"))
