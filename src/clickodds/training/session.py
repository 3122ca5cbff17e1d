"""One trainer's hold on a run: its model, its checkpoints and what it writes beside them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import msgspec

from clickodds.compiled import Floats
from clickodds.errors import InputError, MemoryShortError, ModelFileError
from clickodds.files import exists
from clickodds.interrupts import uninterrupted
from clickodds.logs import Source
from clickodds.logs.streams import is_pipe
from clickodds.logs.writers import refuse_replacing
from clickodds.model import Model, Reading, Result, Watcher
from clickodds.pipeline.journal import RejectedRow
from clickodds.pipeline.output import scored_rows
from clickodds.pipeline.reading import Piece, Reader, Visit
from clickodds.pipeline.resolve import resolve
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Tally, Trainer
from clickodds.spec import Spec, SpecSource, read_spec
from clickodds.store import Contents, nest, part_of, read_file
from clickodds.training.bookmarks import Bookmark, Bookmarks
from clickodds.training.folder import REJECTED_FILE, RunFolder, claimed
from clickodds.training.ledger import Entry, Ledger
from clickodds.training.pipes import opened, patiently
from clickodds.training.predictions import Predictions, Spooled, open_predictions
from clickodds.training.schedule import Schedule

_PATIENCE = 5.0  # seconds for which a pipe's first rows are awaited, where they decide something


class Run(NamedTuple):
    folder: Path
    model: Model
    result: Result


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Each is the option of `clickodds train` that has its name; `settings` is --set, `start_from` --from."""

    spec: SpecSource = None
    label: str | None = None
    settings: Iterable[str] = ()
    resume: bool = False
    overwrite: bool = False
    start_from: str | os.PathLike[str] | None = None
    skip: Sequence[str] = ()
    reused_names: bool = False
    checkpoint_every: str | float | None = None
    checkpoint_rows: int | None = None
    predictions: str | os.PathLike[str] | None = None
    keep: Sequence[str] = ()
    watcher: Watcher | None = None


class _Saved(msgspec.Struct):
    """What a run adds to its model's file."""

    files: dict[str, Entry] = {}
    bookmarks: dict[str, Bookmark] = {}
    predictions: Spooled | None = None
    inherited_rejects: int = 0  # counted by the model that this run started from, and not in its folder


class Session(Watcher):
    """Watches the model learn: it records what happens, takes checkpoints, and passes everything on."""

    endless = False  # whether more of the same log may come after the work is done

    def __init__(self, folder: RunFolder, options: RunOptions, reading: dict[str, Any]) -> None:
        self.folder, self.options, self.watcher = folder, options, options.watcher or Watcher()
        self.schedule = Schedule(options.checkpoint_every, options.checkpoint_rows)
        self.reading: dict[str, Any] = {"batch_rows": options.checkpoint_rows} | reading
        own = folder.resumes(options.resume, options.overwrite)
        origin = folder.path if own else options.start_from
        self.resumed, contents = bool(origin), read_file(origin) if origin else Contents({}, {})
        if self.resumed:
            self.model = Model.restore(contents)
            self.model.change(options.spec, options.settings, label=options.label)
        else:
            self.model = Model(read_spec(options.spec, options.settings, label=options.label))
            if options.resume:
                self.noted(f"{folder.path} has no checkpoint, so this run starts from nothing.")
        self._warned: list[str] = []
        self._check_signals(self.model.spec)
        self._saved = _Saved(inherited_rejects=self.model.journal.rejected)
        self.following = Contents({}, {})  # what following has saved, which a plain run only carries on
        if own:
            self._saved = msgspec.json.decode(contents.texts.get("run", "{}"), type=_Saved)
            texts = {name: text for name, text in contents.texts.items() if name.startswith("follow.")}
            self.following = Contents(texts, nest("follow", part_of("follow", contents.arrays)))
        self.ledger, self._bookmarks = Ledger(self._saved.files), Bookmarks(self._saved.bookmarks)
        self._predictions: Predictions | None = None

    def sources(self, data: Any) -> list[Source]:
        """Those in `data`, checked against the files that were learned before."""
        sources, journal = Reading(**self.reading).sources(data, self.model.spec), self.model.journal
        if not (sources := [source for source in sources if not self.skips(source)]):
            raise InputError("--skip leaves no file to learn.")
        if self.options.predictions:
            refuse_replacing(self.options.predictions, sources)
        changed = [source.name for source in sources if self.ledger.changed(source, journal)]
        if changed and not self.options.reused_names:
            more = f" (as have {len(changed) - 1:,} more)" if len(changed) > 1 else ""
            raise InputError(
                f"{changed[0]} has changed since it was learned{more}, so rows of it might be learned twice. "
                "Leave it out; or, if it is a new log under an old name, add --reused-names."
            )
        for name in changed:
            self.noted(f"{name} has changed since it was learned, and is learned as a new log.")
        for source in sources:
            if news := self.ledger.enter(source, journal):
                self.noted(news)
        return [self.marked(source) for source in sources]

    def skips(self, source: Source) -> bool:
        return any(PurePath(source.name).match(pattern) for pattern in self.options.skip)

    def marked(self, source: Source) -> Source:
        """Ray's nodes need no bookmarks, as they pass over learned lines in parallel."""
        return source if self.reading.get("ray") else self._bookmarks.marked(source)

    def feed(self, sources: list[Source]) -> None:
        if len(sources) == 1 and is_pipe(sources[0]):
            sources = [self._opened(sources[0])]
        self.model.feed(sources, resume=self.resumed, keep=self.options.keep, watcher=self, **self.reading)

    def lessons(self, trainer: Trainer, reader: Reader, keep: Sequence[str], resume: bool) -> Iterator[Piece]:
        return self.awaited(super().lessons(trainer, reader, keep, resume), reader)

    def awaited(self, pieces: Iterator[Piece], reader: Reader) -> Iterator[Piece]:
        """The same pieces. While a pipe keeps the next one waiting, the run's other work goes on."""
        if not any(is_pipe(visit.source) for visit in reader.visits):
            yield from pieces
            return
        for piece in patiently(pieces):
            if piece:
                yield piece
            else:
                self.idle()

    def idle(self) -> None:
        if self.schedule.due:
            self.checkpoint()

    def run(self, work: Callable[[], None]) -> Run:
        """Do `work`, which feeds the model, and save the run. It is saved if the user stops it, too."""
        self.folder.keep_rejected(self.model.journal.rejected - self._saved.inherited_rejects)
        with ExitStack() as stack:
            if target := self.options.predictions:
                opened = open_predictions(Path(target), self.folder.path, self._saved.predictions)
                self._predictions = stack.enter_context(opened)
            stopped = self._attempt(work)
            with uninterrupted():
                if not stopped:
                    self.model.calibrate()
                result = self.folder.save(self.model, self.contents())
            if self._predictions:
                self._predictions.whole = not stopped and not self.endless
        if stopped:
            self.noted(f"Saved after {result.rows:,} rows. {self._how_to_resume}")
            raise stopped
        return Run(self.folder.path, self.model, result)

    def contents(self) -> Contents:
        self._saved.predictions = self._predictions.secure() if self._predictions else None
        contents = self.model.contents()
        contents.texts["run"] = msgspec.json.encode(self._saved).decode()
        return Contents(contents.texts | self.following.texts, contents.arrays | self.following.arrays)

    def checkpoint(self) -> None:
        with self.schedule.saving():
            self.folder.commit(self.contents())

    def noted(self, sentence: str) -> None:
        self.watcher.noted(sentence)

    def resolved(self, spec: Spec) -> None:
        self._check_signals(spec)  # now with the columns that were inferred
        self.watcher.resolved(spec)

    def rejected(self, rows: list[RejectedRow]) -> None:
        self.folder.add_rejected(rows)
        self.watcher.rejected(rows)

    def scored(self, piece: Piece, p: Floats, tally: Tally) -> None:
        if self._predictions and piece.encoded:
            spec = self.model.spec
            scores = {"p_click": p[:, spec.models.index(spec.main)]}
            self._predictions.write(scored_rows(piece.encoded, self.options.keep, scores))
        self._bookmarks.advance(piece.place.visit.source, tally.journal)
        self.schedule.count(piece.place.lines)
        if piece.encoded and self.schedule.due:
            self.checkpoint()
        self.watcher.scored(piece, p, tally)

    def _check_signals(self, spec: Spec) -> None:
        if spec.catalogue:  # a plain run does not wait for this import
            from clickodds.signals import enforce

            for warning in enforce(spec):
                if warning not in self._warned:
                    self._warned.append(warning)
                    self.noted(warning)

    def _opened(self, pipe: Source) -> Source:
        """A slow pipe's spec is chosen from the rows that it has given so far."""
        spec, journal = self.model.spec, self.model.journal
        choosing = not journal.rows and not spec.resolved
        whole, head = opened(pipe, sampling=choosing, patience=_PATIENCE if choosing or journal.rows else 1)
        if head:
            self.noted(f"{pipe.name} is slow, so the spec is chosen from the rows that have come so far.")
            with Workers(1) as workers:
                self.model = Model(resolve(spec, Reader([Visit(head)], workers), self.noted))
        if progress := journal.progress(whole):
            self.noted(
                f"{pipe.name} starts as it did before, so its first {progress.lines:,} lines are passed over."
            )
        return whole

    def _attempt(self, work: Callable[[], None]) -> BaseException | None:
        """What stopped the work, if that left a model worth saving."""
        try:
            work()
        except (KeyboardInterrupt, MemoryShortError) as error:
            if not self.model.journal.rows:
                raise
            return error
        except ModelFileError as error:
            raise ModelFileError(f"{error} Any earlier checkpoint is whole. {self._how_to_resume}") from None
        except InputError as error:
            if exists(rejected := self.folder.path / REJECTED_FILE):
                raise InputError(f"{error}\nThe rejected rows are in {rejected}.") from None
            raise
        return None

    @property
    def _how_to_resume(self) -> str:
        return f"To go on, run the same command with --resume --out {self.folder.path}"


@contextmanager
def open_session[Opened: Session](
    kind: Callable[[RunFolder, RunOptions, dict[str, Any]], Opened],
    out: str | os.PathLike[str] | None,
    **keywords: Any,
) -> Iterator[Opened]:
    """The keywords are those of `RunOptions` and of `Reading`."""
    own = {name: keywords.pop(name) for name in RunOptions.__dataclass_fields__ if name in keywords}
    options = RunOptions(**own)
    if options.keep and not options.predictions:
        raise InputError("--keep names columns for the predictions, so it needs --predictions.")
    if options.resume and not out:
        raise InputError("--resume needs --out, the run to go on with.")
    with claimed(out) as folder:
        yield kind(folder, options, keywords)
