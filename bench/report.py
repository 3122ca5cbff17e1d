"""What slices and uncertainty cost, and how soon a large report can be read."""

import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from bench import data
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, Skipped, case
from clickodds.evaluation import Evaluator
from clickodds.features.examples import Rows, Slicing
from clickodds.report import ModelRecord, RunRecord, write_report

_SLICED_COLUMNS = ["C9", "C6", "C25", "C1", "C3"]  # from 3 values to very many
_MODELS, _SLICINGS, _VALUES = 20, 8, 250
_ROWS = 400_000  # enough for every slice to have intervals, which makes the largest page
_NO_NETWORK = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
_NEXT_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


@contextmanager
def chromium() -> Iterator[Any]:
    """A headless browser, driven by Playwright."""
    if not (program := shutil.which("chromium")):
        raise Skipped("the report's page needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *_NO_NETWORK])


def simulated_run(count: int) -> RunRecord:
    rng = np.random.default_rng(0)
    margin = rng.normal(-2, 1, count)
    label = (rng.logistic(size=count) < margin).astype(np.float64)
    cells = {f"column{at}": rng.integers(1, _VALUES + 1, count, np.uint64) for at in range(_SLICINGS)}
    slices = {name: Slicing(values, pa.array(values)) for name, values in cells.items()}
    noise = rng.normal(0, np.linspace(0.3, 0.1, _MODELS), (count, _MODELS))
    evaluator = Evaluator([f"variant{at}" for at in range(_MODELS)], [(name,) for name in cells])
    rows = Rows(np.arange(count), label, np.ones(count), np.zeros(count), slices=slices)
    evaluator.update(rows, 1 / (1 + np.exp(-margin[:, None] - noise)))
    models = {
        name: ModelRecord(*msgspec.structs.astuple(found)) for name, found in evaluator.overall().items()
    }
    return RunRecord(name="simulated", rows=count, models=models, summary=evaluator.summary())


def seconds_to_open(browser: Any, report: Path) -> float:
    """From asking for the file until the finished page has been painted."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, offline=True) as context:
        page = context.new_page()
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(_NEXT_PAINT)
        return time.perf_counter() - start


@case
def five_slicings(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(bench.rows(), "tsv")
    train = ("train", log, "--spec", data.criteo_spec(), "--out", "run", "--set")
    none, five = (bench.clickodds(*train, f"slices={columns}") for columns in ([], _SLICED_COLUMNS))
    added, detail = 100 * (five.seconds / none.seconds - 1), f"{five} against {none}"
    yield Figure(
        "Time that five slicings add to training from TSV", added, "%", floor=15, at_most=True, detail=detail
    )


@case
def uncertainty(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(bench.rows(2_000_000), "tsv")
    run = bench.once(*CLICKODDS, "train", log, "--spec", data.criteo_spec(), "--out", "run").folder / "run"
    plain, both = (
        bench.clickodds("predict", run, log, "--out", "p.csv", *more) for more in ([], ["--uncertainty"])
    )
    name, detail = "Time to predict with the uncertainty score, over without", f"{both} against {plain}"
    yield Figure(name, both.seconds / plain.seconds, "×", floor=2, at_most=True, detail=detail)


@case
def open_report(bench: Bench) -> Iterator[Figure]:
    with chromium() as browser:
        run, report = simulated_run(min(bench.rows(), _ROWS)), bench.folder() / "report.html"
        write_report([run], report)
        seconds = statistics.median(seconds_to_open(browser, report) for _ in range(bench.repeats))
    name = f"Open a report of {_MODELS} variants by {len(run.summary.slices):,} slices"
    yield Figure(name, seconds, "s", floor=2, at_most=True, detail=f"{report.stat().st_size / 1e6:.1f} MB")
