"""Metrics on disk: an evaluation's folder, and one report for any number of runs."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from clickodds.errors import InputError
from clickodds.files import exists, is_file, replacing
from clickodds.model import Result, load
from clickodds.model.naming import name_models
from clickodds.report import RunRecord, write_report
from clickodds.store import MODEL_FILE
from clickodds.training.folder import METRICS_FILE, REPORT_FILE


def check_folder(folder: Path) -> None:
    if exists(folder / MODEL_FILE):
        raise InputError(f"{folder} is a run, whose own metrics would be lost. Give another folder.")


def save_evaluation(result: Result, folder: Path) -> Path:
    """Write the metrics and the report, whose path is returned. A path that ends in .html gets just that."""
    if folder.suffix == ".html":
        result.report(folder)
        return folder
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / METRICS_FILE, durable=False) as draft:
        draft.write_bytes(msgspec.json.encode(result.record))
    result.report(folder / REPORT_FILE)
    return folder / REPORT_FILE


def report_runs(runs: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]) -> list[list[str]]:
    """One page for runs, evaluations, published versions or model files.

    Returns their names, in groups that saw the same rows. Only within a group are they compared.
    """
    named = name_models([os.fspath(run) for run in runs])
    records = [msgspec.structs.replace(_record(Path(path)), name=name) for name, path in named.items()]
    write_report(records, Path(out))
    groups: dict[tuple[str, bool], list[str]] = {}
    for record in records:
        groups.setdefault((record.summary.digest, record.progressive), []).append(record.name)
    return list(groups.values())


def _record(path: Path) -> RunRecord:
    metrics = path if path.suffix == ".json" else path / METRICS_FILE
    if not is_file(metrics):
        return load(path).result().record
    try:
        return msgspec.json.decode(metrics.read_bytes(), type=RunRecord)
    except msgspec.DecodeError as error:
        raise InputError(f"{metrics} does not hold a run's metrics: {error}") from None
