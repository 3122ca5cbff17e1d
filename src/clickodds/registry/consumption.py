"""The one index of which models read which columns. `publish` and other training systems report to it alike."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from clickodds.errors import InputError
from clickodds.files import entries
from clickodds.registry.folder import Registry, checked_name, is_registry, read_record, write_record
from clickodds.registry.records import label_of
from clickodds.signals import Consumer, Finding, Usage, check, survey
from clickodds.signals.checks import OURS
from clickodds.signals.usage import catalogue_of
from clickodds.spec import Spec, parse_spec, read_spec
from clickodds.store import read_file


def report_use(registry: Registry, consumer: Consumer) -> None:
    """Record what a model reads now. One that reads nothing has been retired."""
    if consumer.system == OURS and consumer.version is None:
        raise InputError(
            f"What a model of {OURS} reads is recorded when it is published. Name another system."
        )
    path = _record_of(registry, consumer.system, consumer.name, consumer.version)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_record(path, consumer)


def consumers(registry: Registry) -> list[Consumer]:
    """Our live versions, so that a rollback counts at once, and the other systems' latest reports."""
    names = [name for name in registry.names() if not registry.retired(name)]
    ours = [_record_of(registry, OURS, name, registry.live(name)) for name in names]
    systems = [folder for folder in entries(registry.path / "consumers") if folder.name != OURS]
    others = [path for folder in systems for path in entries(folder) if path.suffix == ".json"]
    return [consumer for path in (*ours, *others) if (consumer := read_record(path, Consumer)).columns]


def live_catalogue(path: str | os.PathLike[str], name: str) -> str | None:
    """The catalogue that the live version was checked against, if there is one."""
    if not is_registry(path) or not (live := (registry := Registry(path)).live(name)):
        return None
    return read_record(_record_of(registry, OURS, name, live), Consumer).catalogue


def survey_registry(
    registry: str | os.PathLike[str], catalogue: Path | None = None, signal: str | None = None
) -> list[Usage]:
    """The use of each signal, or of each version of one."""
    live = consumers(Registry(registry))
    book = catalogue_of(live, catalogue)
    wanted = {each.label for each in (book.find(signal) if signal else book.signals)}
    return [usage for usage in survey(book, live) if usage.signal in wanted]


def check_models(
    specs: Sequence[Path], registry: Path | None, catalogue: Path | None = None, today: date | None = None
) -> tuple[list[str], list[Finding]]:
    """Check specs, runs or model files, and all that is live in a registry. Returns their names too."""
    if not specs and not registry:
        raise InputError("Name a spec to check, or a --registry whose live models are to be checked.")
    models = [Consumer.of(_spec_at(path), str(path)) for path in specs]
    models += consumers(Registry(registry)) if registry else []
    findings = [
        finding
        for model in models
        for finding in check(model, catalogue_of([model] if model.catalogue else models, catalogue), today)
    ]
    return [model.label for model in models], findings


def _spec_at(path: Path) -> Spec:
    return (
        parse_spec(read_file(path).texts["spec"])
        if path.is_dir() or path.suffix == ".odds"
        else read_spec(path)
    )


def _record_of(registry: Registry, system: str, name: str, version: int | None) -> Path:
    stem = label_of(checked_name(name), int(version or 0)) if system == OURS else checked_name(name)
    return registry.path / "consumers" / checked_name(system) / f"{stem}.json"
