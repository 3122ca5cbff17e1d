import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from clickodds import InputError, ModelFileError, load
from clickodds.cli import make_app
from clickodds.model import Watcher
from clickodds.registry import Registry, is_registry, live_export, publish
from clickodds.registry.consumption import consumers
from clickodds.training.evaluations import report_runs
from tests.shop import saved, shop, trained


@pytest.fixture(scope="module")
def models():
    return [trained(shop(3000, seed)) for seed in range(4)]


@pytest.fixture
def registry(tmp_path, models):
    for model in models:
        publish(model, tmp_path / "registry", "ctr", force=True)
    return Registry(tmp_path / "registry")


def numbers(registry):
    return [version.number for version in registry.versions("ctr")]


def test_a_version_holds_its_export_checkpoint_metrics_and_data(tmp_path):
    model, rows = trained(log := saved(shop(3000, 1), tmp_path / "day1.csv")), shop(100, 2)
    version = publish(model, path := tmp_path / "a" / "registry", "ctr")
    export, label = live_export(path, None)
    assert is_registry(path) and not is_registry(tmp_path) and label == version.label == "ctr@1"
    assert load(export).is_export and np.allclose(load(export).predict(rows), model.predict(rows), atol=1e-6)
    assert [(each.name, each.complete) for each in version.data] == [(str(log), True)]
    assert version == Registry(path).version() and version.metrics.auc == model.result().models["control"].auc
    assert json.loads((export.parent / "metrics.json").read_text())["rows"] == 3000
    assert not any(file.stat().st_mode & 0o222 for file in export.parent.iterdir())
    assert load(Registry(path).checkpoint()).learn(rows).models == model.learn(rows).models


def test_rolling_back_retraces_what_was_live(registry, models):
    assert [registry.rollback().number for _ in range(2)] == [3, 2]
    assert publish(models[0], registry.path, "ctr", force=True).number == 5
    assert [registry.rollback().number for _ in range(2)] == [2, 1]
    with pytest.raises(InputError, match="none to go back to"):
        registry.rollback()
    done = CliRunner().invoke(make_app(), ["rollback", "--registry", str(registry.path), "--to", "4"])
    assert "ctr@4 is live" in done.stdout and live_export(registry.path, "ctr")[1] == "ctr@4"
    assert numbers(registry) == [1, 2, 3, 4, 5]


def test_a_damaged_version_is_not_rolled_back_to(registry):
    (export := registry.folder("ctr", 3) / "export.odds").chmod(0o644)
    export.write_bytes(export.read_bytes()[:-100])
    with pytest.raises(ModelFileError):
        registry.rollback()
    assert registry.live("ctr") == 4


def test_pruning_keeps_the_way_back_and_never_reuses_a_number(registry, models):
    registry.rollback(to=2)
    done = CliRunner().invoke(
        make_app(), ["versions", "--registry", str(registry.path), "--prune", "1", "--json"]
    )
    listed = json.loads(done.stdout)["versions"]
    assert [(each["number"], each["live"]) for each in listed] == [(1, False), (2, True), (4, False)]
    with pytest.raises(InputError, match=r"no version 3\. It has 1, 2, 4"):
        registry.rollback(to=3)
    assert publish(models[0], registry.path, "ctr", force=True).number == 5


def test_an_old_copy_of_the_pointer_costs_no_version(registry, models):
    (registry.path / "models/ctr/live.json").write_text('{"live": 2, "highest": 2}')
    with pytest.raises(ModelFileError, match="rollback --to 4"):
        publish(models[0], registry.path, "ctr", force=True)
    registry.rollback(to=4)
    publish(models[0], registry.path, "ctr", force=True)
    assert numbers(registry) == [1, 2, 3, 4, 5]


def test_a_report_names_versions_as_the_registry_does(registry, tmp_path):
    paths = [registry.folder("ctr", 1), registry.checkpoint("ctr", 2)]
    assert report_runs(paths, tmp_path / "report.html") == [["ctr@1"], ["ctr@2"]]


def test_several_models_need_a_name(registry, models):
    publish(models[0], registry.path, "cvr")
    with pytest.raises(InputError, match="ctr, cvr"):
        registry.rollback()
    with pytest.raises(InputError, match="Did you mean 'ctr'"):
        live_export(registry.path, "ctrr")


@pytest.mark.parametrize(
    "name", ["../up", "..", "/abs", "a/b", "", ".draft", "a\n", "x'; --", "a\0", "*", "a" * 101]
)
def test_names_stay_in_the_folder(tmp_path, models, name):
    with pytest.raises(InputError, match="cannot be a name"):
        publish(models[0], tmp_path / "registry", name)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="cannot be a name"):
        Registry(tmp_path, create=True).rollback(name)


def test_publishers_at_once_each_get_a_number(registry, models):
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(publish, model, registry.path, "ctr", force=True) for model in models * 2]
        while not all(job.done() for job in jobs):
            assert load(live_export(registry.path, None)[0]).is_export
    assert sorted((job.result().replaced, job.result().number) for job in jobs) == [
        (n, n + 1) for n in range(4, 12)
    ]


def test_a_rollback_does_not_wait_for_the_gate_and_is_not_undone_by_it(registry, models):
    class Operator(Watcher):
        def scored(self, piece, p, tally):
            registry.rollback(to=1)

    with pytest.raises(InputError, match="rolled back meanwhile"):
        publish(models[0], registry.path, "ctr", shop(1000, 50), force=True, watcher=Operator())
    assert registry.live("ctr") == 1 and numbers(registry) == [1, 2, 3, 4]


# Forks a publisher for each step in turn, and kills it just before that change to the registry.
KILLER = """
import itertools, os, shutil, signal, sys
from clickodds import load
from clickodds.registry import Registry, live_export, publish

model, root = load(sys.argv[1]), sys.argv[2]
publish(model, root + "/warm", "ctr")
for earlier in (0, 1):
    for fatal in itertools.count():
        path = f"{root}/{earlier}-{fatal}"
        if earlier:
            shutil.copytree(root + "/warm", path)
        if not (child := os.fork()):
            steps = itertools.count()

            def watch(event, arguments):
                writes = arguments[2] & os.O_CREAT if event == "open" else event in ("os.rename", "os.mkdir")
                if writes and str(arguments[0]).startswith(path) and next(steps) == fatal:
                    os.kill(os.getpid(), signal.SIGKILL)

            sys.addaudithook(watch)
            publish(model, path, "ctr", force=True)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        registry = Registry(path, create=True)
        live = registry.live("ctr") or 0
        assert live in (earlier, earlier + 1)
        if live:
            assert load(live_export(path)[0]).is_export and load(registry.checkpoint()).rows
        assert publish(model, path, "ctr", force=True).number == live + 1
        assert [version.number for version in registry.versions()] == list(range(1, live + 2))
        print(status, live - earlier)
        if status != signal.SIGKILL:
            break
"""


def test_a_publisher_killed_at_any_step_leaves_a_whole_registry(tmp_path, models):
    models[0].save(tmp_path / "m.odds")
    command = [sys.executable, "-c", KILLER, tmp_path / "m.odds", tmp_path]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )
    assert done.returncode == 0, done.stderr
    endings = done.stdout.splitlines()
    assert set(endings) == {f"{signal.SIGKILL:d} 0", f"{signal.SIGKILL:d} 1", "0 1"} and len(endings) > 30


@pytest.mark.parametrize("folder", ["models/ctr", "consumers/billing"])
def test_a_folder_that_cannot_be_read_is_not_taken_for_an_empty_one(registry, tmp_path, folder):
    (path := registry.path / folder).mkdir(parents=True, exist_ok=True)
    path.rename(tmp_path / "aside")
    path.symlink_to(path)  # permissions would not stop root
    with pytest.raises(OSError, match=folder):
        consumers(registry)
