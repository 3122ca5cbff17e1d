"""The table and the JSON file that a run ends with."""

import os
import platform
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import msgspec
import psutil
from rich import box
from rich.console import Console
from rich.table import Table

from bench.figures import Figure

_PACKAGES = ("clickodds", "numba", "numpy", "pyarrow", "vowpalwabbit", "datatable", "river")


def machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine()
    )
    installed = {package.name: package.version for package in metadata.distributions()}
    return {
        "hardware": f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "versions": ", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed),
    }


def show(figures: dict[str, list[Figure]], notes: list[str]) -> None:
    table = Table("Case", "Figure", "Measured", "Floor", "Target", "Verdict", "Detail", box=box.MARKDOWN)
    for case, found in figures.items():
        for figure in found:
            sign = "≤" if figure.at_most else "≥"
            bounds = [
                "" if bound is None else f"{sign} {bound:,.10g}" for bound in (figure.floor, figure.target)
            ]
            table.add_row(case, figure.name, measured(figure), *bounds, figure.verdict, figure.detail)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 300
    console.print(table, *notes, sep="\n")


def measured(figure: Figure) -> str:
    number = f"{figure.value:,.0f}" if abs(figure.value) >= 1000 else f"{figure.value:#.4g}"
    return f"{number} {figure.unit}".strip()


def save(figures: dict[str, list[Figure]], about: dict[str, object], folder: Path) -> Path:
    path = folder / f"results-{datetime.now(UTC):%Y%m%d-%H%M%S}.json"
    rows = [
        {"case": case, **asdict(figure), "value": float(figure.value), "verdict": figure.verdict}
        for case, found in figures.items()
        for figure in found
    ]
    path.write_bytes(msgspec.json.format(msgspec.json.encode({**about, "figures": rows})))
    return path
