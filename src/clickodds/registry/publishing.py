"""`clickodds publish`, for Python."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from clickodds.evaluation import Metrics
from clickodds.model import Model, Watcher, load
from clickodds.pipeline.leaks import standing_warnings
from clickodds.registry.consumption import live_catalogue, report_use
from clickodds.registry.folder import EXPORT_FILE, Registry, checked_name
from clickodds.registry.gate import Gate, Refused, measure
from clickodds.registry.records import LearnedLog, Version, label_of, now
from clickodds.signals import Consumer, enforce
from clickodds.spec import write_spec
from clickodds.store import MODEL_FILE


def publish(
    model: Model | str | os.PathLike[str],
    registry: str | os.PathLike[str],
    name: str,
    data: Any = None,
    *,
    catalogue: str | os.PathLike[str] | None = None,
    variant: str | None = None,
    uncertainty: bool = True,
    gate: Gate | None = None,
    force: bool = False,
    note: str = "",
    report: str | os.PathLike[str] | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> Version:
    """Make a model, or a run's, the live version of `name` if it passes the gate, and raise `Refused` if not.

    First its signals are checked, whatever `force` says, against `catalogue`, its own or the live version's.
    `data` holds rows that neither it nor the live version has learned. `force` publishes whatever the verdict,
    and is recorded. The page of the comparison goes to `report` even on a refusal. Without `uncertainty` the
    export is smaller, and gives no such score. The other keywords are those of `compare`.
    """
    checked_name(name)
    candidate = model if isinstance(model, Model) else load(model)
    if variant not in (None, candidate.spec.main):
        candidate = candidate.variant(str(variant))
    watcher = watcher or Watcher()
    if not catalogue and not candidate.spec.catalogue and (catalogue := live_catalogue(registry, name)):
        watcher.noted(f"The model names no catalogue, so it is held to the live version's, {catalogue}.")
    # The gate cannot see a leak: its rows have that column too.
    for warning in enforce(candidate.spec, catalogue) + standing_warnings(
        candidate.spec, candidate.journal.notes
    ):
        watcher.noted(warning)
    trained = candidate.result()
    store = Registry(registry, create=True)
    with store.drafting(name) as draft:
        replaced, number = store.live(name), store.next_number(name)
        # With no rows to score it is not opened, so that a damaged live version can be replaced by force.
        live = load(store.checkpoint(name, replaced)) if replaced and data is not None else None
        measured = measure(candidate, live, data, watcher=watcher, **options)
        verdict = (gate or Gate()).verdict(measured, first=not replaced)
        if report:
            measured.report(report)
        if verdict.outcome != "passed" and not force:
            raise Refused(verdict)

        trained.name = label_of(name, number)
        candidate.save(draft / MODEL_FILE)
        candidate.export(draft / EXPORT_FILE, uncertainty=uncertainty)
        (draft / "spec.toml").write_bytes(write_spec(candidate.spec).encode())
        (draft / "metrics.json").write_bytes(msgspec.json.encode(trained.record))
        measured.report(draft / "gate.html")
        version = Version(
            name=name,
            number=number,
            published=now(),
            replaced=replaced,
            run=None if isinstance(model, Model) else str(Path(model).resolve()),
            rows=trained.rows,
            metrics=msgspec.convert(trained.models[candidate.spec.main], Metrics, from_attributes=True),
            data=[
                LearnedLog(log.name, fingerprint, log.size, log.lines, log.complete)
                for fingerprint, log in candidate.journal.sources.items()
            ],
            verdict=verdict,
            forced=verdict.outcome != "passed",
            note=note,
        )
        consumer = Consumer.of(candidate.spec, name, number)
        report_use(
            store, replace(consumer, catalogue=str(Path(catalogue).resolve())) if catalogue else consumer
        )
        store.release(draft, version)
    return version
