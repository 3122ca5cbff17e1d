"""A registry is a folder. A version appears whole, by one rename, and goes live by another.

clickodds-registry       says what the folder is
models/NAME/live.json    the version to serve
models/NAME/events.jsonl each publication, rollback, pruning and retirement
models/NAME/3/           export.odds, model.odds, spec.toml, metrics.json, version.json, gate.html
consumers/SYSTEM/        what each model reads
"""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from clickodds.errors import InputError, ModelFileError, suggest
from clickodds.files import entries, exists, is_file, replacing, sync
from clickodds.registry.records import Event, Pointer, Version, label_of, now
from clickodds.store import MODEL_FILE, read_file

EXPORT_FILE, VERSION_FILE = "export.odds", "version.json"

_MARKER, _POINTER, _EVENTS, _DRAFT = "clickodds-registry", "live.json", "events.jsonl", ".draft"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def is_registry(path: str | os.PathLike[str]) -> bool:
    return is_file(Path(path) / _MARKER)


def live_export(path: str | os.PathLike[str], name: str | None = None) -> tuple[Path, str]:
    """The file to serve and its version, such as ctr@3. This is cheap enough to poll."""
    registry = Registry(path)
    number = registry.live(name := registry.named(name))
    assert number is not None
    if registry.retired(name):
        raise InputError(f"{name!r} is retired. To bring it back, publish it or roll back --to {number}.")
    return registry.folder(name, number) / EXPORT_FILE, label_of(name, number)


def checked_name(name: str) -> str:
    """A name that is safe as a file's."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a name. Use up to 100 letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit."
        )
    return name


class Registry:
    """Readers take no lock. Where `name` may be left out, it is then the registry's only model."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(path)
        if create and not is_registry(path):
            if exists(self.path / MODEL_FILE):
                raise InputError(f"{path} is a run's folder. A registry needs a folder of its own.")
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / _MARKER).touch()
        if not is_registry(path):
            raise InputError(f"There is no registry at {path}. The first `clickodds publish` makes one.")

    def names(self) -> list[str]:
        """The models that have a live version."""
        return [home.name for home in entries(self.path / "models") if exists(home / _POINTER)]

    def named(self, name: str | None) -> str:
        if name is not None and self.live(name):
            return name
        if not (names := self.names()):
            raise InputError(f"Nothing has been published to {self.path}.")
        if name is not None:
            raise InputError(f"{self.path} has no model {name!r}.{suggest(name, names)}")
        if len(names) > 1:
            raise InputError(f"{self.path} has several models, so say which with --name: {', '.join(names)}.")
        return names[0]

    def live(self, name: str) -> int | None:
        return pointer.live if (pointer := self._pointer(name)) else None

    def retired(self, name: str) -> bool:
        return bool((pointer := self._pointer(name)) and pointer.retired)

    def versions(self, name: str | None = None) -> list[Version]:
        """Oldest first."""
        return [self.version(name, number) for name in [self.named(name)] for number in self._numbers(name)]

    def version(self, name: str | None = None, number: int | None = None) -> Version:
        """By default, the live one."""
        return read_record(self.folder(name, number) / VERSION_FILE, Version)

    def folder(self, name: str | None = None, number: int | None = None) -> Path:
        """A version's folder, which `load`, `predict` and `report` take as they take a run's."""
        name = self.named(name)
        if not (
            folder := self._home(name) / str(self.live(name) if number is None else int(number))
        ).is_dir():
            kept = ", ".join(map(str, self._numbers(name)[-20:]))
            raise InputError(f"{name!r} has no version {folder.name}. It has {kept}.")
        return folder

    def checkpoint(self, name: str | None = None, number: int | None = None) -> Path:
        """A version's whole model, from which learning can go on."""
        return self.folder(name, number) / MODEL_FILE

    def events(self, name: str | None = None) -> list[Event]:
        path = self._home(self.named(name)) / _EVENTS
        try:
            return msgspec.json.Decoder(Event).decode_lines(path.read_bytes()) if exists(path) else []
        except msgspec.DecodeError as error:
            raise ModelFileError(f"{path} cannot be read: {error}") from None

    def rollback(self, name: str | None = None, to: int | None = None) -> Version:
        """Go back to the version that the live one replaced, or `to` any that is kept."""
        name = self.named(name)
        with self._lock(name, "live"):
            live = self.version(name)
            if to is None and (to := live.replaced) is None:
                raise InputError(f"{live.label} replaced no version, so there is none to go back to.")
            target = self.version(name, to)
            read_file(self.folder(name, to) / EXPORT_FILE)  # a damaged one never goes live
            self._point(name, Event(now(), "rollback", target.number))
        return target

    def retire(self, name: str) -> None:
        """Take a model out of use, so that it holds on to no signal. Nothing is deleted."""
        with self._lock(self.named(name), "live"):
            self._point(name, Event(now(), "retire", self.version(name).number))

    def prune(self, name: str | None = None, *, keep: int) -> list[int]:
        """Delete all but the newest `keep` versions. The live one stays, and so does the one that it replaced."""
        if keep < 1:
            raise InputError(f"Keep at least 1 version, not {keep}.")
        name = self.named(name)
        with self.drafting(name) as draft, self._lock(name, "live"):
            live = self.version(name)
            old = [
                number for number in self._numbers(name)[:-keep] if number not in (live.number, live.replaced)
            ]
            for number in old:  # each goes at once, so none is ever found half deleted
                self.folder(name, number).rename(draft / str(number))
            self._log(name, [Event(now(), "prune", number) for number in old])
        return old

    @contextmanager
    def drafting(self, name: str) -> Iterator[Path]:
        """An empty folder for the next version. One publisher at a time has it; rollbacks do not wait."""
        with self._lock(name, "draft"):
            draft, highest = self._home(name) / _DRAFT, self.next_number(name) - 1
            if highest and (last := max((e.number for e in self.events(name)), default=0)) > highest:
                raise ModelFileError(
                    f"{self._home(name) / _POINTER} is older than version {last}, which would be overwritten. "
                    f"First run `clickodds rollback --to {last}`."
                )
            for left in (draft, self._home(name) / str(highest + 1)):  # by a publisher that was killed
                if exists(left):
                    shutil.rmtree(left)
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def next_number(self, name: str) -> int:
        if pointer := self._pointer(name):
            return pointer.highest + 1
        if exists(self._home(name) / _EVENTS):  # which is first written after the pointer
            raise ModelFileError(f"{self._home(name) / _POINTER} is missing. Restore it before publishing.")
        return 1

    def release(self, draft: Path, version: Version) -> None:
        """Make the folder from `drafting` the live version."""
        name = version.name
        write_record(draft / VERSION_FILE, version)
        for file in draft.iterdir():
            file.chmod(file.stat().st_mode & ~0o222)
            sync(file)
        sync(draft)
        with self._lock(name, "live"):
            if self.live(name) != version.replaced:
                raise InputError(f"{name!r} was rolled back meanwhile, so nothing was published. Try again.")
            draft.rename(draft.with_name(str(version.number)))
            sync(draft.parent)
            self._point(
                name, Event(version.published, "force" if version.forced else "publish", version.number)
            )

    def _home(self, name: str) -> Path:
        return self.path / "models" / checked_name(name)

    def _pointer(self, name: str) -> Pointer | None:
        path = self._home(name) / _POINTER
        return read_record(path, Pointer) if exists(path) else None

    def _numbers(self, name: str) -> list[int]:
        end = self.next_number(name)
        numbers = (int(entry.name) for entry in self._home(name).iterdir() if entry.name.isdecimal())
        return sorted(number for number in numbers if number < end)

    def _point(self, name: str, event: Event) -> None:
        highest = max(event.number, self.next_number(name) - 1)
        write_record(self._home(name) / _POINTER, Pointer(event.number, highest, event.action == "retire"))
        self._log(name, [event])

    def _log(self, name: str, events: list[Event]) -> None:
        lines = msgspec.json.Encoder().encode_lines(self.events(name) + events)
        with replacing(self._home(name) / _EVENTS) as draft:
            draft.write_bytes(lines)

    @contextmanager
    def _lock(self, name: str, what: str) -> Iterator[None]:
        """The system lets go of it however the process ends."""
        self._home(name).mkdir(parents=True, exist_ok=True)
        with (self._home(name) / f".{what}.lock").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def read_record[Record](path: Path, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise ModelFileError(f"{path} cannot be read: {error}") from None


def write_record(path: Path, record: Any) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
