"""A new user's first minutes: start-up, the first compile, the demo and the README's example."""

import sys
from collections.abc import Iterator

from bench import data
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, Timing, case


@case
def start_up(bench: Bench) -> Iterator[Figure]:
    yield Figure("--help", bench.clickodds("--help").seconds, "s", floor=0.2, at_most=True)
    libraries = bench.process(sys.executable, "-c", "import numpy, pyarrow, llvmlite.binding")
    yield Figure("Importing NumPy, PyArrow and llvmlite, as every run must", libraries.seconds, "s")
    small = ("train", data.criteo(10_000, "csv"), "--label", "click", "--out", "run")
    warm = bench.clickodds(*small)
    yield Figure("Train on 10,000 rows", warm.seconds, "s", floor=1.5, at_most=True, detail=str(warm))
    cold = _first_run(bench, *small)
    yield Figure("The same on a first run, which compiles", cold.seconds, "s", floor=30, at_most=True)


@case
def demo(bench: Bench) -> Iterator[Figure]:
    cold = _first_run(bench, "demo")
    yield Figure("The demo on a first run, which compiles", cold.seconds, "s", floor=60, at_most=True)


@case
def example(bench: Bench) -> Iterator[Figure]:
    run = bench.clickodds("train", data.real("avazu.csv.gz"), "--label", "click")
    said = run.stderr.splitlines()
    table = run.stdout.strip().split("\n\n")[0]
    printed = "\n".join([said[0], "...", *(line for line in said if " chose " in line), "", table])
    yield Figure("The README's example", run.seconds, "s", facts={"printed": printed})


def _first_run(bench: Bench, *arguments: object) -> Timing:
    run = bench.once(*CLICKODDS, *arguments, env={"NUMBA_CACHE_DIR": str(bench.folder())})
    if "Compiling" not in run.stderr:
        raise RuntimeError("The first run did not say that it was compiling.")
    return run
