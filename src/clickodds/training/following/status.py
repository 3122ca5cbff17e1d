"""What a follower tells its operator, and the one thing that the operator can tell it."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from clickodds.errors import InputError
from clickodds.files import is_file, replacing
from clickodds.registry.folder import read_record
from clickodds.registry.records import now

STATUS_FILE, ACCEPT_FILE = "status.json", ".accept"
_ALIVE_FILE = ".following"


class Alarm(msgspec.Struct, frozen=True):
    reason: str
    since: datetime


class Status(msgspec.Struct, frozen=True, kw_only=True):
    state: Literal["learning", "waiting", "paused", "stopped"]
    updated: datetime
    alarms: dict[str, Alarm]
    rows: int  # learned
    saved_rows: int  # of those, in the last checkpoint
    logloss: float | None
    held: int  # rows that wait for the next ones to clear a doubt
    set_aside: int  # rows that a guard has kept from the model
    unfinished: dict[str, str]  # files that are not learned yet, and why
    left_out: dict[str, str]  # files that will not be learned as they are, and why
    join: dict[str, Any] | None  # as `clickodds join --json` reports
    published: str | None  # the last version
    gate: str | None  # what became of the last candidate


class Alarms:
    """Those that stand. Each is logged when it is raised and when it ends."""

    def __init__(self, standing: dict[str, Alarm], log: Callable[[str], None]) -> None:
        self.standing, self._log = standing, log

    def __bool__(self) -> bool:
        return bool(self.standing)

    def sound(self, key: str, reason: str) -> None:
        if key not in self.standing:
            self.standing[key] = Alarm(reason, now())
            self._log(f"Paused: {reason}")

    def end(self, key: str, how: str = "Back to normal") -> None:
        if self.standing.pop(key, None):
            self._log(f"{how}: {key}.")


def write_status(folder: Path, status: Status) -> None:
    with replacing(folder / STATUS_FILE, durable=False) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(status)) + b"\n")


def read_status(run: str | os.PathLike[str]) -> Status:
    """A follower's last word. Its state is "stopped" however it ended."""
    if not is_file(path := Path(run, STATUS_FILE)):
        raise InputError(f"{run} has no {STATUS_FILE}: it is not the run of a `clickodds train --follow`.")
    status = read_record(path, Status)
    try:
        with Path(run, _ALIVE_FILE).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return status
    except FileNotFoundError:
        pass
    return msgspec.structs.replace(status, state="stopped")


def accept(run: str | os.PathLike[str]) -> dict[str, Alarm]:
    """Tell a follower that what paused it is the new normal, and give what that was.

    It learns the rows that it has set aside since, and goes on. A stopped one does so when it is resumed.
    """
    if not (alarms := read_status(run).alarms):
        raise InputError(f"{run} is not paused, so there is nothing to accept.")
    with replacing(Path(run, ACCEPT_FILE)) as draft:
        draft.write_bytes(msgspec.json.encode(list(alarms)))
    return alarms


@contextmanager
def alive(folder: Path) -> Iterator[None]:
    """Not the run's own lock, since a look at that could turn a starting trainer away."""
    with (folder / _ALIVE_FILE).open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            (folder / _ALIVE_FILE).unlink(missing_ok=True)
