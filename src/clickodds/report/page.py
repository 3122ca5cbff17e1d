"""The report: one HTML file that opens from disk."""

import html
from collections.abc import Sequence
from pathlib import Path

from clickodds.files import replacing
from clickodds.report.record import RunRecord


def write_report(records: Sequence[RunRecord], path: Path) -> None:
    """Write the page for one run or several."""
    text = "\n".join(f"{run.name}: {name}: {model}" for run in records for name, model in run.models.items())
    with replacing(path, durable=False) as draft:
        draft.write_text(f"<!doctype html><meta charset=utf-8><pre>{html.escape(text)}</pre>", "utf-8")
