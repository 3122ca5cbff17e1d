"""Joining and following: speed, memory over a long run, and how soon a file reaches the server."""

import http.client
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from bench import data
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, calling, case
from bench.server import running
from bench.shape_logs import criteo_in_files
from clickodds import simulate
from clickodds.files import replacing
from clickodds.registry import Registry, is_registry
from clickodds.simulate.events import ID, TIME, events

LONG_ROWS = 100_000_000

_FILES = 20
_HOURLY_ROWS, _WARMING_ROWS = 1_000_000, 2_000_000  # a longer log has more hourly files, not larger ones
_LANDED_ROWS, _LANDINGS = 50_000, 7
_CAUGHT_UP = ("--follow", "--settle", "0s", "--until-idle", "0s")
_NARROW_SPEC = {
    "label": "click",
    "features": {"ad": "category", "user": "category"},
    "slices": [],
    "learner": {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 0},
    "memory": {"limit": "32MB"},
}


@case
def join(bench: Bench) -> Iterator[Figure]:
    folder = _raw_logs(rows := bench.rows(), hours=10)
    options = ("--on", ID, "--time", TIME, "--window", "1h", "--out", "joined.parquet", "--json")
    run = bench.clickodds("join", folder / "shown", folder / "clicked", *options)
    if (seen := run.json()["rows"] + run.json()["held_back"]) != rows:
        raise RuntimeError(f"The join accounts for {seen} impressions of {rows}.")
    detail = f"four columns, Parquet to Parquet, whole process: {run}"
    yield Figure("Join", rows / run.seconds / 1e6, "M impressions/s", floor=2, detail=detail)


@case
def follow(bench: Bench) -> Iterator[Figure]:
    rows = bench.rows()
    train = ("train", criteo_in_files(rows, _FILES), "--spec", data.criteo_spec(), "--out", "run", "--json")
    batch = bench.clickodds(*train)
    live = bench.clickodds(*train, *_CAUGHT_UP, "--checkpoint-rows", rows * 2 // 5)
    if live.json()["models"] != batch.json()["models"]:
        raise RuntimeError("Following did not give the model that the batch did.")
    detail = f"{_FILES} TSV files, guards on, two more checkpoints: {live} against {batch}"
    yield Figure(
        "Speed of following, over batch", batch.seconds / live.seconds, "×", floor=0.8, detail=detail
    )


@case
def follow_memory(bench: Bench) -> Iterator[Figure]:
    rows = max(bench.rows(LONG_ROWS), _WARMING_ROWS)
    # Compiling takes more memory than following does, and would hide any growth.
    bench.once(*calling(follow_and_watch), _raw_logs(_WARMING_ROWS, 4))
    run = bench.once(*calling(follow_and_watch), _raw_logs(rows, max(rows // _HOURLY_ROWS, 4)))
    *peaks, evicted = run.json()
    detail = (
        f"joining and learning {rows:,} rows in {run.seconds:.0f} s, evicting {evicted:,} features; "
        f"each quarter's peak is {', '.join(f'{peak / 1e6:,.0f}' for peak in peaks)} MB"
    )
    name = "Memory in the last quarter of a long run, over the second"
    yield Figure(name, peaks[3] / peaks[1], "×", floor=1.1, at_most=True, detail=detail)


def follow_and_watch(folder: str) -> str:
    """The most resident memory in each quarter of the rows, and how many features were evicted."""
    from clickodds.model import Watcher
    from clickodds.training import following

    process, resident = psutil.Process(), []

    class Gauge(Watcher):
        def scored(self, *given: Any) -> None:
            resident.append(process.memory_info().rss)

    run = following.follow(
        Path(folder, "shown"),
        "run",
        clicks=Path(folder, "clicked"),
        join={"on": ID, "time": TIME, "window": "1h"},
        spec=_NARROW_SPEC,
        checkpoint_every="10s",
        settle=0,
        until_idle=0,
        watcher=Gauge(),
    )
    if following.read_status("run").set_aside:
        raise RuntimeError("A guard set rows aside.")
    return json.dumps([*(int(part.max()) for part in np.array_split(resident, 4)), run.result.evicted])


@case
def file_to_server(bench: Bench) -> Iterator[Figure]:
    """Each file is followed at once by another, on which a model that has learned it can be judged."""
    folder, delays = bench.folder(), []
    (logs := folder / "logs").mkdir()
    log = simulate.search_ads(_LANDED_ROWS * 2 * (_LANDINGS + 1), click_rate=0.2).read_all()
    files = (log.slice(first, _LANDED_ROWS) for first in range(0, len(log), _LANDED_ROWS))
    registry, landed = folder / "registry", 0

    def land() -> int:
        nonlocal landed
        for _ in range(2):
            with replacing(logs / f"{landed}.parquet") as draft:
                pq.write_table(next(files), draft)
            landed += _LANDED_ROWS
        return landed - _LANDED_ROWS

    def until(condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            if trainer.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Nothing was published:\n{(folder / 'log').read_text()[-2000:]}")
            time.sleep(0.02)

    command = [*CLICKODDS, "train", logs, "--follow", "--label", "click", "--out", folder / "run"]
    command += ["--publish", registry, "--publish-every", "0s"]
    land()
    with (folder / "log").open("w") as said, subprocess.Popen(command, stdout=said, stderr=said) as trainer:
        try:
            until(lambda: is_registry(registry) and Registry(registry).names())
            with running(*CLICKODDS, "serve", registry, "--port") as port:
                for _ in range(_LANDINGS):
                    rows, began = land(), time.monotonic()
                    until(lambda rows=rows: Registry(registry).version(number=_served(port)).rows >= rows)
                    delays.append(time.monotonic() - began)
        finally:
            trainer.terminate()
    detail = f"median of {_LANDINGS} files of {_LANDED_ROWS:,} rows, at most {max(delays):.1f} s; --publish-every 0s"
    yield Figure(
        "From a file landing to the server using it",
        statistics.median(delays),
        "s",
        at_most=True,
        detail=detail,
    )


def _served(port: int) -> int:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/healthz")
        return int(json.load(connection.getresponse())["model"].rpartition("@")[2])


def _raw_logs(rows: int, hours: int) -> Path:
    """Narrow impressions and their late clicks, in hourly files. Most users are seen only once or twice."""

    def labelled() -> Iterator[pa.RecordBatch]:
        random, count = np.random.default_rng(0), rows // hours
        for hour in range(hours):
            times = 1_740_000_000_000 + 3_600_000 * hour + np.arange(count) * 3_600_000 // count
            ads = random.integers(10_000, size=count, dtype=np.int32)
            columns = {
                "click": (random.random(count) < 0.02 + ads * 6e-6).astype(np.int8),
                TIME: pa.array(times, pa.timestamp("ms", "UTC")),
                "ad": ads,
                "user": random.integers(50_000_000, size=count, dtype=np.int32),
            }
            yield pa.record_batch(columns)

    def write(done: Path) -> None:
        for hour, period in enumerate(events(labelled())):
            for side, table in zip(("shown", "clicked"), period, strict=True):
                (folder := done.with_suffix("") / side).mkdir(parents=True, exist_ok=True)
                pq.write_table(table, folder / f"{hour}.parquet")
        done.touch()

    return data.cached(f"raw-{rows}-in-{hours}.done", write).with_suffix("")
