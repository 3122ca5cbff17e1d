"""Declaring cases, and timing whole processes for them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

FULL_ROWS = 10_000_000
CLICKODDS = (sys.executable, "-m", "clickodds")

CASES: dict[str, Callable[..., Any]] = {}

_ROOT = Path(__file__).resolve().parents[1]
_BRIEF = 1.5  # seconds. A first run that is shorter only brings its program into memory


def case[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a case: a generator that takes a `Bench` and yields `Figure`s."""
    name = function.__name__.replace("_", "-")
    if name in CASES:
        raise ValueError(f"{function.__module__} and {CASES[name].__module__} both have a case {name}.")
    CASES[name] = function
    return function


def calling(function: Callable[..., object], python: str = sys.executable) -> tuple[str, ...]:
    """A command that calls a module's function with its arguments, and prints the result."""
    call = f"import sys, {function.__module__} as module; print(module.{function.__name__}(*sys.argv[1:]))"
    return python, "-c", call


class Skipped(Exception):
    """The case needs something that this machine lacks."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    stdout: str
    stderr: str
    folder: Path  # the process's own working folder, kept until the case ends

    def json(self) -> Any:
        return json.loads(self.stdout)

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes / 1e6:,.0f} MB"


@dataclass
class Bench:
    """One run of the benchmarks. A command is measured once, however many cases ask for it."""

    scratch: Path
    repeats: int = 3
    chosen_rows: int | None = None
    _measured: dict[tuple[str, ...], list[Timing]] = field(default_factory=dict)
    _folders: list[Path] = field(default_factory=list)  # that go when the case ends

    def rows(self, full: int = FULL_ROWS) -> int:
        """The case's full size, unless `--rows` chose another."""
        return self.chosen_rows or full

    def folder(self) -> Path:
        """A new empty folder, kept until the case ends."""
        self._folders.append(Path(tempfile.mkdtemp(dir=self.scratch)))
        return self._folders[-1]

    def tidy(self) -> None:
        while self._folders:
            shutil.rmtree(self._folders.pop())

    def once(self, *command: object, env: Mapping[str, str] | None = None) -> Timing:
        """Run a command in a new folder, so that it can name its outputs by relative paths."""
        folder, words = self.folder(), [str(word) for word in command]
        for word in command:
            if isinstance(word, Path):
                _bring_into_memory(word)
        report = folder / ".stopwatch"
        search_path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, "-IS", _ROOT / "bench" / "stopwatch.py", report, *words],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": search_path, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(
                f"{shlex.join(words)} ended with status {done.returncode}:\n{done.stderr[-2000:]}"
            )
        seconds, peak = report.read_text().split()
        return Timing(float(seconds), int(peak), done.stdout, done.stderr, folder)

    def process(self, *command: object, keep: bool = False) -> Timing:
        """The median run of a command, from start to exit, with the highest peak memory of any.

        Every case that asks for a command must `keep` its folder, if one of them needs it.
        """
        return _median(self._runs(command, keep))

    def clickodds(self, *arguments: object) -> Timing:
        return self.process(*CLICKODDS, *arguments)

    def inside(self, function: Callable[..., float], *arguments: object) -> Timing:
        """Call a module's function in new processes. It takes strings, and returns the seconds that count."""
        runs = self._runs((*calling(function), *arguments), keep=False)
        return _median([replace(run, seconds=float(run.stdout.split()[-1])) for run in runs])

    def _runs(self, command: tuple[object, ...], keep: bool) -> list[Timing]:
        key = tuple(map(str, command))
        if key not in self._measured:
            before, runs = _last_compiled(), [self.once(*command)]
            warming = _last_compiled() != before or runs[0].seconds < _BRIEF
            while len(runs) < warming + self.repeats:
                shutil.rmtree(self._folders.pop())  # a model can take gigabytes, and one copy is enough
                runs.append(self.once(*command))
            if keep:
                self._folders.pop()
            self._measured[key] = [replace(run, folder=runs[-1].folder) for run in runs[warming:]]
        return self._measured[key]


def _last_compiled() -> int:
    """When machine code or bytecode was last added to the package's caches."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folders = [Path(chosen)] if chosen else _ROOT.glob("src/**/__pycache__")
    return max((folder.stat().st_mtime_ns for folder in folders if folder.exists()), default=0)


def _bring_into_memory(path: Path) -> None:
    for part in filter(Path.is_file, (path, *path.rglob("*"))):
        with part.open("rb") as file, Path(os.devnull).open("wb") as nowhere:
            shutil.copyfileobj(file, nowhere, 1 << 20)


def _median(runs: list[Timing]) -> Timing:
    middle = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    return replace(middle, peak_bytes=max(run.peak_bytes for run in runs))
