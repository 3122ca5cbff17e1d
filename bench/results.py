"""The latest full-size measurement of each case, which is committed beside the pages that show it."""

import json
import os
import platform
from datetime import date
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec
import psutil

from bench.figures import Figure
from bench.peers import DATATABLE
from clickodds.files import replacing

FILE = Path(__file__).with_name("results.json")

_PACKAGES = ("numba", "numpy", "pyarrow", "vowpalwabbit", "river", "scikit-learn")


class Conditions(msgspec.Struct, frozen=True):
    day: str
    hardware: str
    software: str
    repeats: int


class Measurement(msgspec.Struct):
    conditions: Conditions
    seconds: int | None  # that the case took
    figures: list[Figure]

    def get(self, name: str) -> Figure | None:
        return next((figure for figure in self.figures if figure.name == name), None)


Results = dict[str, Measurement]  # by case


@cache  # so a run that passes midnight still has one day
def conditions(repeats: int) -> Conditions:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine()
    )
    hardware = f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    installed = {package.name: package.version for package in metadata.distributions()}
    software = [f"{platform.system()} {platform.machine()}", f"Python {platform.python_version()}"]
    software += [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    for folder in DATATABLE.glob("lib/python*/site-packages"):
        (peer,) = metadata.distributions(name="datatable", path=[str(folder)])
        software.append(f"datatable {peer.version} on Python {folder.parent.name.removeprefix('python')}")
    return Conditions(date.today().isoformat(), hardware, ", ".join(software), repeats)


def load() -> Results:
    return msgspec.convert(json.loads(FILE.read_text("utf-8")), Results)


def save(case: str, measurement: Measurement) -> None:
    """Through `json`, which keeps a value that is NaN."""
    plain = msgspec.to_builtins(load() | {case: measurement}, enc_hook=lambda number: number.item())
    with replacing(FILE) as draft:
        draft.write_text(
            json.dumps(dict(sorted(plain.items())), indent=1, ensure_ascii=False) + "\n", "utf-8"
        )
