"""`clickodds train`, for Python."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from clickodds.compiled import Floats
from clickodds.errors import InputError, MemoryShortError
from clickodds.logs import Writer, open_writer
from clickodds.model import Model, Result, Watcher, load
from clickodds.pipeline.journal import RejectedRow
from clickodds.pipeline.output import scored_rows
from clickodds.pipeline.reading import Piece
from clickodds.pipeline.threads import uninterrupted
from clickodds.pipeline.trainer import Tally
from clickodds.spec import Spec, SpecSource, read_spec
from clickodds.training.folder import REJECTED_FILE, RunFolder


class Run(NamedTuple):
    folder: Path
    model: Model
    result: Result


def train(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    spec: SpecSource = None,
    label: str | None = None,
    settings: Iterable[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    predictions: str | os.PathLike[str] | None = None,
    keep: Sequence[str] = (),
    watcher: Watcher | None = None,
    **reading: Any,
) -> Run:
    """Learn a log and leave a run's folder. If this is interrupted, the folder can be resumed."""
    if keep and not predictions:
        raise InputError("--keep names columns for the predictions, so it needs --predictions.")
    if not resume:
        model = Model(read_spec(spec, settings, label=label))
        folder = RunFolder.create(Path(out) if out else None, overwrite)
    elif out:
        model, folder = load(out), RunFolder(Path(out))
        model.change(spec, settings, label=label)
    else:
        raise InputError("--resume needs --out, the run to go on with.")
    folder.keep_rejected(model.journal.rejected)

    stopped: BaseException | None = None
    with ExitStack() as stack:
        writer = stack.enter_context(open_writer(Path(predictions))) if predictions else None
        recorder = _Recorder(watcher or Watcher(), model, folder, writer, keep)
        try:
            model.feed(data, resume=resume, keep=keep, watcher=recorder, **reading)
        except (KeyboardInterrupt, MemoryShortError) as error:
            stopped = error
        except InputError as error:
            if (folder.path / REJECTED_FILE).exists():
                raise InputError(
                    f"{error}\nThe rejected rows are in {folder.path / REJECTED_FILE}."
                ) from None
            raise
        finally:
            if not model.journal.rows:
                with suppress(OSError):  # unless something was put there
                    folder.path.rmdir()
    if stopped and not model.journal.rows:
        raise stopped
    with uninterrupted():
        if not stopped:
            model.calibrate()
        result = folder.save(model)
    if stopped:
        recorder.noted(
            f"Saved after {result.rows:,} rows. To go on, run the same command with --resume --out {folder.path}"
        )
        raise stopped
    return Run(folder.path, model, result)


class _Recorder(Watcher):
    """Writes rejected rows and predictions, and passes everything on."""

    def __init__(
        self, inner: Watcher, model: Model, folder: RunFolder, writer: Writer | None, keep: Sequence[str]
    ) -> None:
        self._inner, self._model, self._folder, self._writer, self._keep = inner, model, folder, writer, keep

    def noted(self, sentence: str) -> None:
        self._inner.noted(sentence)

    def resolved(self, spec: Spec) -> None:
        self._inner.resolved(spec)

    def rejected(self, rows: list[RejectedRow]) -> None:
        self._folder.add_rejected(rows)
        self._inner.rejected(rows)

    def scored(self, piece: Piece, p: Floats, tally: Tally) -> None:
        if self._writer and piece.encoded:
            spec = self._model.spec
            self._writer.write(
                scored_rows(piece.encoded, self._keep, {"p_click": p[:, spec.models.index(spec.main)]})
            )
        self._inner.scored(piece, p, tally)
