"""Drafting a catalogue from a log, and allow-listing in it. Comments and layout are kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from clickodds.files import exists, replacing
from clickodds.model import Reading, Watcher
from clickodds.pipeline.rates import with_fixed_rates
from clickodds.pipeline.reading import Reader, Visit
from clickodds.pipeline.resolve import resolve
from clickodds.pipeline.threads import Workers
from clickodds.signals.catalogue import Signal, read_catalogue
from clickodds.signals.checks import Consumer
from clickodds.spec import SpecSource, read_spec

_PREFACE = """\
# Each signal has an owner and numbered versions, and each version has columns of its own.
# status is "candidate", "allowed" or "deprecated". A deprecated version needs its last day, as in
# until = 2030-01-31, and may name what to use instead, as in replacement = "country@2".
# platforms = [...] and problems = [...] limit where a signal may be used.

"""


def draft_catalogue(
    data: Any,
    out: str | os.PathLike[str],
    *,
    spec: SpecSource = None,
    label: str | None = None,
    owner: str = "unknown",
    watcher: Watcher | None = None,
    **reading: Any,
) -> list[Signal]:
    """Give each column that `train` would use a signal, and return those that are new.

    In a new file they are allowed. In one that exists, nothing is changed and new ones are candidates.
    """
    how, path = Reading(**reading), Path(out)
    start = with_fixed_rates(read_spec(spec, label=label, slices=[]))
    old = read_catalogue(path) if exists(path) else None
    with Workers(how.threads) as workers:
        reader = Reader([Visit(source) for source in how.sources(data, start)], workers)
        model = Consumer.of(resolve(start, reader, (watcher or Watcher()).noted), "draft")
    new = [column for column in model.columns if not (old and old.of_column(column))]
    with _editing(path) as signals:
        for column in new:
            version = {
                "columns": [column],
                "kind": model.kinds.get(column, "value" if column == start.base else "category"),
                "status": "candidate" if old else "allowed",
            }
            if column in signals:  # a signal of this name, whose versions have other columns
                versions = signals[column]["versions"]
                versions[str(max(map(int, versions)) + 1)] = version
            else:
                signals[column] = {"owner": owner, "versions": {"1": version}}
    return [signal for signal in read_catalogue(path).signals if signal.columns[0] in new]


def allow(catalogue: str | os.PathLike[str], signal: Signal) -> None:
    """Allow-list a candidate."""
    with _editing(Path(catalogue)) as signals:
        signals[signal.name]["versions"][str(signal.version)]["status"] = "allowed"


@contextmanager
def _editing(path: Path) -> Iterator[Any]:
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if exists(path) else _PREFACE)
    yield document.setdefault("signals", tomlkit.table(is_super_table=True))
    with replacing(path.resolve()) as draft:
        draft.write_bytes(tomlkit.dumps(document).encode())
        read_catalogue(draft)  # the old file stays unless the new one is sound
