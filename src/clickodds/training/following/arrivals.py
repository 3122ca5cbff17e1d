"""The files of a folder, each once, as they are completed."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clickodds.errors import InputError
from clickodds.files import exists
from clickodds.logs import ReadOptions, Source, find_sources
from clickodds.pipeline.journal import Journal
from clickodds.training.following.completion import SETTLING, why_unfinished
from clickodds.training.session import Session

_TURN = 10.0  # seconds for which a complete file waits behind an unfinished one that sorts before it
_RETRY = 600.0  # seconds until a file that could not be read is tried again, if it does not change


class _Sighting(NamedTuple):
    stamp: tuple[int | None, int]  # size and time of change
    since: float


class Arrivals:
    def __init__(
        self,
        names: Sequence[str],
        options: ReadOptions,
        session: Session,
        settle: float | None,
        own: Sequence[Path],
    ) -> None:
        """Files in our `own` folders are no logs, even if those lie inside the one that is followed."""
        for name in names:
            if "://" not in name and not set("*?[") & set(name) and not exists(Path(name).expanduser()):
                raise InputError(f"There is no {name} to follow. Make the folder first; it may be empty.")
        self._names, self._options, self._session, self._settle = names, options, session, settle
        self._own = tuple(f"{folder.absolute()}{os.sep}" for folder in own)
        self._seen: dict[str, _Sighting] = {}
        self._dealt_with: set[str] = set()  # as they were last seen
        self._retries: dict[str, float] = {}
        self._trouble: dict[str, str] = {}
        self.unfinished: dict[str, str] = {}
        self.left_out: dict[str, str] = {}

    @property
    def expecting(self) -> bool:
        """Whether a file will be ready soon even if nothing more happens."""
        return SETTLING in self.unfinished.values()

    def poll(self, journal: Journal) -> list[Source]:
        """The complete files that are new since the last poll, and that the `journal` has not finished."""
        arrived, now, behind = [], time.monotonic(), False
        before, self._seen, self.unfinished = self._seen, {}, {}
        for source in self._listed():
            name = source.name
            try:
                status = None if "://" in name else Path(name).stat()
                stamp = (source.size, status.st_mtime_ns if status else 0)
                if changed := name not in before or before[name].stamp != stamp:
                    self.left_out.pop(name, None)
                if changed or self._retries.get(name, now) < now:
                    before[name] = _Sighting(stamp, now)
                    self._dealt_with.discard(name)
                    self._retries.pop(name, None)
                self._seen[name] = before[name]
                if name in self._dealt_with or not source.size:
                    continue
                if not self._session.ledger.finished(source, journal):
                    watched, why = now - before[name].since, None  # an object appears only once it is whole
                    if status and status.st_size != source.size:
                        why = SETTLING
                    elif status:
                        why = why_unfinished(name, max(watched, time.time() - status.st_mtime), self._settle)
                    if why or (behind and watched < _TURN + (self._settle or 0)):
                        self.unfinished[name], behind = why or SETTLING, True
                        continue
                    arrived += [source] if self._is_new(source, journal) else []
                self._dealt_with.add(name)
            except FileNotFoundError:  # it has been renamed since it was listed
                continue
            except (InputError, OSError) as error:
                self.leave_out(name, str(error))
        self._dealt_with &= self._seen.keys()
        self.left_out = {name: why for name, why in self.left_out.items() if name in self._seen}
        return arrived

    def leave_out(self, name: str, why: str) -> bool:
        """Until it changes, or for a while. Gives whether this is news."""
        self._dealt_with.add(name)
        self._retries[name] = time.monotonic() + _RETRY
        if news := self.left_out.get(name) != why:
            self._session.noted(f"Left out: {why}")
        self.left_out[name] = why
        return news

    def _is_new(self, source: Source, journal: Journal) -> bool:
        session = self._session
        if session.ledger.changed(source, journal) and not session.options.reused_names:
            raise InputError(
                f"{source.name} has changed since it was learned, so rows of it might be learned twice. "
                "If it is a new log under an old name, add --reused-names."
            )
        if news := session.ledger.enter(source, journal):
            session.noted(news)
        if (progress := journal.progress(source)) and progress.complete:
            if progress.name != source.name:
                session.noted(f"{source.name} has been learned already, as {progress.name}.")
            return False
        return True

    def _listed(self) -> Iterator[Source]:
        for name in self._names:
            try:
                sources = find_sources(name, self._options)
            except InputError as error:  # it is empty, or out of reach for now
                if self._trouble.get(name) != str(error):
                    self._session.noted(f"Waiting for {error}")
                self._trouble[name] = str(error)
                continue
            self._trouble.pop(name, None)
            for source in sources:
                if not self._session.skips(source) and not os.path.abspath(source.name).startswith(self._own):  # noqa: PTH100
                    yield source
