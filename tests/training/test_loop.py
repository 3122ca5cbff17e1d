"""From raw logs to a served score."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

import clickodds
from clickodds.registry import Registry
from clickodds.training import train
from clickodds.training.following import Publishing, accept, read_status
from tests.serving_fixture import start_server, wait_for  # noqa: F401
from tests.training.runs import (
    SPEC,
    Stopper,
    assert_same_model,
    caught_up,
    following,
    land,
    log_text,
    raw_logs,
)

PUBLISH = Publishing("registry", "ctr", every=0)


@pytest.fixture
def trainer():
    Path("spec.toml").write_text(tomli_w.dumps(SPEC))
    raw_logs(range(6))
    line = (
        "train shown --follow --clicks clicked --on id --time at --window 10m --spec spec.toml --out run "
        "--publish registry --name ctr --publish-every 0s --checkpoint-rows 3000 --settle 0s"
    )
    with Path("log").open("w") as log:
        process = subprocess.Popen([sys.executable, "-m", "clickodds", *line.split()], stdout=log, stderr=log)
    yield process
    process.kill()
    process.wait()


def test_the_served_score_follows_a_drift_and_survives_an_outage(trainer, start_server):  # noqa: F811
    def until(condition):
        def met():
            assert trainer.poll() is None, Path("log").read_text()
            return Path("run/status.json").exists() and condition(status := read_status("run")) and status

        return wait_for(met, 300)

    def served(status):
        wait_for(lambda: server.version() == status.published, 120)
        rows = [{"site": "s0", "ad": f"a{ad}"} for ad in range(300)]
        return sum(server.post("/v1/predict", {"rows": rows})["p_click"]) / len(rows)

    def done_with(parts):
        return until(lambda s: s.state != "learning" and s.rows + s.set_aside + s.held > 3000 * parts - 1000)

    status = done_with(6)
    server = start_server("registry", "--poll", 0.05)
    assert served(status) == pytest.approx(0.1, abs=0.04)

    raw_logs(range(6, 26), lift=0.25)  # site s0 goes from 10% to 35%
    status = done_with(26)
    assert (drifted := served(status)) == pytest.approx(0.35, abs=0.05) and not status.set_aside

    raw_logs(range(26, 30), lift=0.25, sides=["shown"])  # the clicks of these hours are lost for good
    paused = until(lambda status: "click feed" in status.alarms)
    assert paused.state == "paused" and paused.rows == status.rows and served(paused) == drifted

    raw_logs(range(30, 36), lift=0.25)
    after = done_with(36)
    assert not after.alarms and after.set_aside >= 12_000 and after.published != paused.published
    assert served(after) == pytest.approx(0.35, abs=0.05)
    for version in Registry("registry").versions()[int(paused.published.split("@")[1]) :]:
        model = clickodds.load(Registry("registry").folder("ctr", version.number))
        assert model.predict([{"site": "s7", "ad": f"a{ad}"} for ad in range(300)]).mean() == pytest.approx(
            0.45, abs=0.04
        )

    trainer.send_signal(signal.SIGTERM)
    assert trainer.wait(120) == 0
    assert (
        "Paused: the click rate has gone from" in Path("log").read_text() and Path("run/report.html").exists()
    )


def logs(parts):
    for part in parts:
        land(f"logs/{part}.csv", log_text(4000, part))


def test_a_rollback_stands_until_it_is_accepted():
    logs(range(5))
    with following(publish=PUBLISH) as until:
        before = until(lambda status: status.rows == 20_000 and status.state == "waiting")
        back = Registry("registry").rollback()
        logs(range(5, 8))
        assert "rollback" in until(lambda status: status.rows == 32_000).alarms
        assert Registry("registry").version().label == back.label != before.published
        accept("run")
        until(lambda status: status.state == "waiting")
        logs(range(8, 11))
        until(lambda status: status.published != before.published)


def test_a_candidate_that_fails_the_gate_is_not_published():
    logs(range(3))
    caught_up(publish=Publishing("registry", every=0, keep=1))
    live = Registry("registry").version()
    logs(range(3, 6))
    status = caught_up(spec=None, settings=["features.site=none"], publish=Publishing("registry", every=0))
    assert "Not published (failed)" in status.gate and Registry("registry").version() == live


def test_a_new_run_replays_from_a_version_without_the_bad_file():
    logs(range(6))
    caught_up(publish=PUBLISH)
    assert Registry("registry").version("ctr", 1).rows < 16_000
    caught_up(out="replay", start_from="ctr@1", skip=["4.csv"], publish=PUBLISH, watcher=(told := Stopper()))
    assert any("'live' has learned" in note for note in told.notes)  # which is no fair judge of these rows
    train("logs/[!4].csv", "clean", spec=SPEC)
    assert_same_model("replay", "clean")


def test_a_version_knows_where_it_stood_in_the_join():
    raw_logs(range(6))
    options = {"clicks": "clicked", "join": {"on": "id", "time": "at", "window": "10m"}}
    status = caught_up("shown", publish=PUBLISH, batch_rows=3000, **options)
    assert Registry("registry").version("ctr", 1).rows < status.rows
    caught_up("shown", "replay", start_from=Registry("registry").folder("ctr", 1), **options)
    assert_same_model("replay", "run")
