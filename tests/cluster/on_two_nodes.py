"""Tests on a real cluster, run by test_cluster.py inside a network namespace. The last one kills a node."""

import gzip
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import psutil
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import ray
import tomli_w
from ray.cluster_utils import Cluster

import clickodds
from bench.loopback import require_loopback_only
from clickodds import Model, simulate
from clickodds.cluster import ClusterError, connect, learners, nodes, reading, spans, starting
from clickodds.errors import InputError
from clickodds.learning import table
from clickodds.logs import ReadOptions, find_sources, parquet
from clickodds.logs.blocks import RowPerLine
from clickodds.model import Watcher, compare
from clickodds.training import train
from clickodds.tuning import tune
from tests.training.runs import Crash, Stopper, assert_same_model, log_text

require_loopback_only()

ROWS = 3000  # in a file
PLAIN = {
    "label": "click",
    "slices": ["site"],
    "features": {"site": "category", "ad": "category"},
    "learner": {"alpha": 0.1, "beta": 1.0, "l1": 0.01, "l2": 0.0},
}
SAMPLED = PLAIN | {"subsample": 0.4, "memory": {"admission": "bloom"}}
SWEEP = SAMPLED | {
    "variants": {
        "quick": {"alpha": 0.4},
        "no_ad": {"drop": ["ad"]},
        "crossed": {"crosses": [["site", "ad"]]},
        "sparse": {"l1": 1},
    }
}


@pytest.fixture(scope="module")
def cluster():
    soon = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    with starting.private_nodes():
        cluster = Cluster(initialize_head=True, head_node_args={"_system_config": soon})
        cluster.add_node()
        connect(cluster.address)
        yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Twelve days, with bad rows. One is compressed, and one has no rows."""
    folder = tmp_path_factory.mktemp("logs")
    for day in range(12):
        text = log_text(ROWS * (day != 5), day, bad_every=700).encode()
        (folder / f"day{day}.csv{'.gz' * (day == 3)}").write_bytes(gzip.compress(text) if day == 3 else text)
    return folder


@pytest.fixture(scope="module")
def swept(logs, tmp_path_factory):
    """The run that one machine makes."""
    folder = tmp_path_factory.mktemp("swept")
    return train(logs, folder / "run", spec=SWEEP, predictions=folder / "p.csv", keep=["id"])


class Saboteur(Stopper):
    """Does each deed once, after so many rows."""

    def __init__(self, deeds):
        super().__init__()
        self.deeds, self.progress = dict(deeds), []

    def scored(self, piece, p, tally):
        self.progress.append(piece.place.progress)
        for rows in [rows for rows in self.deeds if tally.journal.rows >= rows]:
            self.deeds.pop(rows)()


def assert_same_run(one, other):
    assert_same_model(one.folder, other.folder)
    assert (one.result.models, one.result.skipped) == (other.result.models, other.result.skipped)
    assert one.model.journal.sources == other.model.journal.sources
    assert one.result.rejected_rows == other.result.rejected_rows
    assert one.result.slices().equals(other.result.slices())


def workers(title):
    """Only this test's processes can be seen from its namespace."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if " ".join(process.cmdline()).startswith(f"ray::{title}") else []
    return found


def command(*arguments, before="pass"):
    code = f"{before}; from clickodds.cli import main; main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **pipes)


def wait_for(condition, process):
    while not (found := condition()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return found


def test_an_unreachable_cluster_is_refused_at_once(logs):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(
            ClusterError, match=r"No Ray cluster answers at 127.0.0.1:\d+: Connection refused"
        ):
            Model(PLAIN).learn(logs, ray=f"127.0.0.1:{closed.getsockname()[1]}")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as dashboard:
        threading.Thread(target=dashboard.handle_request).start()
        with pytest.raises(ClusterError, match="something else listens there"):
            Model(PLAIN).learn(logs, ray=f"127.0.0.1:{dashboard.server_port}")
    with pytest.raises(ClusterError, match="HOST:PORT"):
        Model(PLAIN).learn(logs, ray="ray://127.0.0.1:10001")


def test_a_local_ray_listens_on_loopback_and_leaves_nothing_running(logs, swept):
    process = command("predict", swept.folder, logs, "--ray", "local")
    header = process.stdout.readline()  # it now waits for us to read on
    assert header == "p_click\n", process.stderr.read()
    started = psutil.Process(process.pid).children(recursive=True)
    listening = {each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not any("dashboard/dashboard.py" in " ".join(each.cmdline()) for each in started)  # the reporter

    scores = [float(line.strip().strip('"') or "nan") for line in process.stdout]
    assert process.wait() == 0, process.stderr.read()
    with pytest.warns(match="could not be scored|does not use"):
        np.testing.assert_allclose(scores, swept.model.predict(logs), rtol=1e-6)
    assert not psutil.wait_procs(started, timeout=120)[1]


def test_a_sweep_is_the_local_one_though_a_learner_is_killed(cluster, logs, swept, tmp_path, monkeypatch):
    def kill_a_learner():
        actors = workers("ShareActor")
        assert len({actor.ppid() for actor in actors}) == len(actors) == 2  # on different nodes
        actors[0].kill()

    monkeypatch.setattr(learners, "_FEWEST_LESSON_BYTES", 200_000)  # so that it is restored from both parts
    monkeypatch.setattr(learners, "_RUN_BYTES", 50_000)
    watcher, scores = Saboteur({9000: kill_a_learner}), tmp_path / "p.csv"
    options = {"watcher": watcher, "predictions": scores, "keep": ["id"], "batch_rows": 1000}
    run = train(logs, tmp_path / "run", spec=SWEEP, ray=cluster.address, **options)

    assert_same_run(run, swept)
    assert run.result.rejected == 44 and run.result.skipped > 10_000
    assert scores.read_text() == (swept.folder.parent / "p.csv").read_text()
    assert (run.folder / "rejected.jsonl").read_text() == (swept.folder / "rejected.jsonl").read_text()
    assert sum("was lost" in note for note in watcher.notes) == 1
    assert watcher.progress == sorted(watcher.progress) and watcher.progress[-1] == 1


def test_a_task_that_dies_in_the_middle_of_its_parcels_repeats_no_row(cluster, tmp_path):
    text = log_text(20_000) + 29 * log_text(20_000, 1, header=False)
    (log := tmp_path / "log.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    (source,), died = find_sources(log, ReadOptions()), tmp_path / "died"
    driver = os.getpid()

    def fatal_once():
        yield from source.cut()
        if os.getpid() != driver and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    result = Model(PLAIN).learn([replace(source, cut=fatal_once)], ray="auto")
    assert died.exists() and result.to_dict() == Model(PLAIN).learn(log).to_dict()


@pytest.mark.parametrize("name", ["vw", "jsonl", "jsonl.gz", "arrow", "parquet", "vast.parquet"])
def test_each_format_is_split_and_resumed_in_the_middle(cluster, name, tmp_path, monkeypatch):
    monkeypatch.setattr(RowPerLine, "block_bytes", 50_000)
    monkeypatch.setattr(spans, "WHOLE_FILE_BYTES", 0)
    monkeypatch.setattr(reading, "_VAST_CHUNKS", 10)
    monkeypatch.setattr(parquet, "rows_per_batch", lambda columns: 300)
    log, rows = tmp_path / f"log.{name}", simulate.search_ads(6000).read_all()
    if name.endswith("parquet"):
        pq.write_table(rows, log, row_group_size=6000 if "vast" in name else 1300)
    else:
        simulate.write(rows.to_batches(1000), log)
    spec = {"learner": PLAIN["learner"], "subsample": 0.5, "slices": ["country"]}
    spec |= {} if name == "vw" else {"label": "click"}

    options = {"spec": spec, "checkpoint_rows": 250}
    expected = train(log, tmp_path / "local", **options)
    with pytest.raises(Crash):
        train(log, tmp_path / "run", watcher=Stopper(1500), ray="auto", **options)
    assert 0 < clickodds.load(tmp_path / "run").rows < expected.model.rows
    run = train(log, tmp_path / "run", resume=True, ray="auto", **options)
    assert run.result.to_dict() == expected.result.to_dict()
    assert run.result.slices().equals(expected.result.slices())
    assert np.array_equal(run.model.weights.table.rows, expected.model.weights.table.rows)


def test_a_table_in_memory_is_swept_into_a_file_where_memory_is_short(cluster, monkeypatch):
    rows, spec = pyarrow.csv.read_csv(io.BytesIO(log_text(5000).encode())), SWEEP | {"subsample": 1}
    (local := Model(spec)).learn(rows)
    monkeypatch.setattr(table, "_HEADROOM", 0)
    monkeypatch.setattr(table, "free_memory", lambda: 10_000)
    (divided := Model(spec)).learn(rows, ray="auto", batch_rows=500, threads=2)
    assert isinstance(divided.weights.table.state.base, np.memmap)
    assert np.array_equal(divided.weights.table.rows, local.weights.table.rows)

    watcher = Stopper()
    Model(spec | {"memory": {"limit": "1MB"}}).learn(rows, ray="auto", watcher=watcher)
    assert any("stay together" in note for note in watcher.notes)


def test_rows_that_are_learned_again_stay_out_of_the_metrics(cluster, logs):
    def twice(**options):
        model = Model(PLAIN)
        with pytest.raises(Crash):
            model.learn(logs, watcher=Stopper(4000), batch_rows=700)
        return model.learn(logs, **options).to_dict()

    assert (result := twice(ray="auto")) == twice() and result["repeated"] >= 4000


def test_predict_and_evaluate_are_the_local_ones(cluster, logs, swept, tmp_path):
    model = swept.model
    export = model.export(tmp_path / "small.odds", uncertainty=True)
    for each, name in ((model, "csv"), (export, "parquet")):
        here, there = tmp_path / f"here.{name}", tmp_path / f"there.{name}"
        for out, address in ((here, None), (there, "auto")):
            each.predict_to(out, logs, keep=["id"], uncertainty=True, watcher=Watcher(), ray=address)
        read = pq.read_table if name == "parquet" else Path.read_bytes  # its encodings follow the first batch
        assert read(here) == read(there)
    local, remote = (compare({"a": model, "b": export}, logs, ray=at) for at in (None, "auto"))
    assert remote.to_dict() == local.to_dict() and remote.slices().equals(local.slices())


def test_tuning_is_the_local_one(cluster, logs):
    options = {"spec": PLAIN, "rows": 8000}
    assert tune(logs, ray="auto", **options) == tune(logs, **options)


def test_a_fault_in_the_input_is_told_as_it_is_locally(cluster, logs, tmp_path):
    (odd := tmp_path / "odd.csv").write_text(log_text(50).replace("site", "sight"))
    with pytest.raises(InputError, match=r"^\S+odd.csv: There is no column 'site'. Did you mean 'sight'\?$"):
        Model(PLAIN).learn([logs, odd], ray="auto")


def test_a_file_that_workers_cannot_read_is_refused(cluster, logs, tmp_path, monkeypatch):
    shutil.copy(logs / "day0.csv", tmp_path)
    shutil.copy(logs / "day1.csv", tmp_path / "README.md")
    monkeypatch.chdir(tmp_path)  # workers stay in the repository, so they see another folder at this path
    with pytest.raises(InputError, match=r"day0.csv cannot be read by the node \S+: No such file"):
        Model(PLAIN).learn("/proc/self/cwd/day0.csv", ray="auto")
    monkeypatch.setattr(reading, "_FOLDERS_TRIED", 0)
    with pytest.raises(InputError, match="other contents"):
        Model(PLAIN).learn("/proc/self/cwd/README.md", ray="auto")


def test_another_version_is_refused(cluster, logs, swept, monkeypatch):
    older = "import ray; ray.__version__ = '2.0.0'"
    process = command("evaluate", swept.folder, logs, "--ray", cluster.address, before=older)
    _, said = process.communicate()
    assert process.returncode == 2 and "Version mismatch" in said and "Traceback" not in said, said

    monkeypatch.setattr(nodes, "release", lambda: "0123456789ab")
    monkeypatch.setattr(connect("auto"), "_checked", set())
    with pytest.raises(ClusterError, match=r"has another clickodds \(\w+\) than the driver \(0123456789ab\)"):
        Model(PLAIN).learn(logs, ray="auto")
    with pytest.raises(ClusterError, match="has joined the Ray cluster"):
        connect("local")


def test_a_killed_driver_resumes_and_a_killed_node_costs_only_time(cluster, logs, swept, tmp_path, capfd):
    (spec := tmp_path / "spec.toml").write_text(tomli_w.dumps(SWEEP))
    out, options = tmp_path / "run", ("--spec", spec, "--checkpoint-rows", 400, "--ray", cluster.address)
    process = command("train", logs, "--out", out, *options)
    wait_for((out / "model.odds").exists, process)
    process.send_signal(signal.SIGKILL)
    process.wait()
    saved = clickodds.load(out).rows
    assert 0 < saved < swept.model.rows / 2

    def kill_the_node():
        (node,) = cluster.worker_nodes
        cluster.remove_node(node, allow_graceful=False)

    watcher = Saboteur({saved + 2000: kill_the_node})
    assert_same_run(train(logs, out, resume=True, watcher=watcher, batch_rows=500, ray="auto"), swept)
    assert not cluster.worker_nodes and any("was lost" in note for note in watcher.notes)
    assert capfd.readouterr().out == ""  # where scores or JSON would be going
