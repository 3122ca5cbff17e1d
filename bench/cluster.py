"""What Ray costs on the same cores, and the rates from which a cluster is sized. Start-up is not timed."""

import json
import os
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import data
from bench.figures import Figure
from bench.harness import Bench, Skipped, calling, case
from bench.loopback import LOOPBACK_ONLY, require_loopback_only, why_not

_ROWS = 2_000_000
_HELD_ROWS = 500_000  # for sweeps, and for rows that are encoded beforehand to time the learner alone
_SWEEP = {"variants": {f"alpha{step}": {"alpha": 0.02 * step} for step in range(1, 16)}}


def _apart(bench: Bench, function: Callable[..., str], *arguments: object) -> Any:
    if reason := why_not():
        raise Skipped(reason)
    with tempfile.TemporaryDirectory() as folder:
        env = {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        return bench.once(*LOOPBACK_ONLY, *calling(function), *arguments, bench.repeats, env=env).json()


def _overhead(title: str, times: dict[str, float], rows: int, floor: float | None) -> Iterator[Figure]:
    detail = f"{times['ray']:.2f} s against {times['local']:.2f} s"
    ratio = times["ray"] / times["local"]
    yield Figure(f"{title} on Ray, over the local run", ratio, "×", floor, at_most=True, detail=detail)
    yield Figure(f"{title} on Ray: the driver's CPU for a row", 1e6 * times["driver"] / rows, "µs")


def _training(bench: Bench, suffix: str) -> Iterator[Figure]:
    log, spec = data.criteo(rows := bench.rows(_ROWS), suffix), data.criteo_spec(table=suffix != "vw")
    times = _apart(bench, train_both_ways, log, spec)
    yield from _overhead(f"Train from {suffix}", times, rows, 1.5)
    ceiling, detail = rows / times["learner"] / 1e6, "rows over the CPU time of the learner's thread"
    yield Figure(f"Train from {suffix} on Ray: the ceiling", ceiling, "M rows/s", detail=detail)


@case
def ray_tsv(bench: Bench) -> Iterator[Figure]:
    yield from _training(bench, "tsv")


@case
def ray_vw(bench: Bench) -> Iterator[Figure]:
    yield from _training(bench, "vw")


@case
def ray_parquet(bench: Bench) -> Iterator[Figure]:
    yield from _training(bench, "parquet")


@case
def ray_predict(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(rows := bench.rows(_ROWS), "tsv")
    yield from _overhead(
        "Predict from tsv", _apart(bench, predict_both_ways, log, data.criteo_spec()), rows, 1.5
    )


@case
def ray_sweep(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(rows := bench.rows(_HELD_ROWS), "tsv")
    times = _apart(bench, sweep_both_ways, log, data.criteo_spec())
    yield from _overhead("16 variants on two nodes", times, rows, None)


@case
def ray_sizing(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(rows := bench.rows(_HELD_ROWS), "tsv")
    costs = bench.process(*calling(stage_costs), log, data.criteo_spec()).json()
    yield Figure("A row of TSV", log.stat().st_size / rows, "bytes")
    yield Figure("The same encoded, as it travels", costs["bytes"] / rows, "bytes")
    yield Figure("Reading and encoding it", 1e6 * costs["encode"] / rows, "µs of CPU")
    yield Figure("Learning it, with look-ups and metrics", 1e6 * costs["learn"] / rows, "µs of CPU")
    yield Figure("The same with 16 variants", 1e6 * costs["sweep"] / rows, "µs of CPU")


def _both_ways(work: Callable[[str | None], object], address: str, repeats: str) -> str:
    """Median seconds, taking turns, after one round that starts the workers and loads the kernels."""
    require_loopback_only()
    times: dict[str, list[float]] = {"local": [], "ray": [], "driver": [], "learner": []}
    for _ in range(1 + int(repeats)):
        outcomes = []
        for name, ray in (("local", None), ("ray", address)):
            began, cpu, own = time.perf_counter(), time.process_time(), time.thread_time()
            outcomes.append(work(ray))
            times[name].append(time.perf_counter() - began)
        times["driver"].append(time.process_time() - cpu)
        times["learner"].append(time.thread_time() - own)
        if outcomes[0] != outcomes[1]:
            raise RuntimeError("Ray's result is not the local one.")
    return json.dumps({name: statistics.median(each[1:]) for name, each in times.items()})


def train_both_ways(log: str, spec: str, repeats: str) -> str:
    from clickodds import Model

    return _both_ways(lambda ray: Model(spec).learn(log, ray=ray).to_dict(), "local", repeats)


def predict_both_ways(log: str, spec: str, repeats: str) -> str:
    from clickodds import Model

    (model := Model(spec)).feed(log)

    def predict(ray: str | None) -> tuple[int, int]:
        return model.predict_to("scores.csv", log, ray=ray), Path("scores.csv").stat().st_size

    return _both_ways(predict, "local", repeats)


def sweep_both_ways(log: str, spec: str, repeats: str) -> str:
    from ray import shutdown
    from ray.cluster_utils import Cluster

    from clickodds import Model
    from clickodds.cluster.starting import private_nodes

    require_loopback_only()
    node = {"num_cpus": max(len(os.sched_getaffinity(0)) // 2, 1), "object_store_memory": 2**31}
    with private_nodes():
        cluster = Cluster(initialize_head=True, head_node_args=node)
        cluster.add_node(**node)
        try:
            return _both_ways(
                lambda ray: Model(spec, **_SWEEP).learn(log, ray=ray).to_dict(), cluster.address, repeats
            )
        finally:
            shutdown()  # first, since a driver that outlives its node exits with an error
            cluster.shutdown()


def stage_costs(log: str, spec_file: str) -> str:
    """CPU seconds of each stage alone, and the bytes between them. No Ray is started."""
    from clickodds import read_spec
    from clickodds.cluster.parcels import pack
    from clickodds.features.encoder import Encoder
    from clickodds.model import Reading
    from clickodds.pipeline.reading import Reader, Visit
    from clickodds.pipeline.resolve import resolve
    from clickodds.pipeline.threads import Workers
    from clickodds.pipeline.trainer import Trainer

    def reader() -> Reader:
        return Reader([Visit(source) for source in Reading().sources(log, spec)], Workers(1))

    def cpu_of(work: Callable[[], object]) -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    def learning(**keys: Any) -> float:
        Trainer(own := read_spec(spec, **keys)).learn(pieces[0])  # loads the kernels
        trainer = Trainer(own)
        return cpu_of(lambda: sum(len(trainer.learn(piece)) for piece in pieces))

    spec = read_spec(spec_file)
    encoder = Encoder(spec := resolve(spec, reader(), lambda sentence: None), labelled=True)
    pieces = list(reader().pieces(encoder))
    costs = {
        "encode": cpu_of(lambda: sum(1 for _ in reader().pieces(encoder))),
        "bytes": sum(pack(piece.encoded).size for piece in pieces),
    }
    return json.dumps(costs | {"learn": learning(), "sweep": learning(**_SWEEP)})
