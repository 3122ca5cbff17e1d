import json
import math
import sys
from pathlib import Path

import pytest

from bench import __main__ as command
from bench import data, peers
from bench.figures import Figure
from bench.harness import CASES, Bench, Skipped


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLICKODDS_BENCH_DIR", str(tmp_path))


def test_peak_memory_is_the_childs_own(tmp_path):
    bench, ballast = Bench(tmp_path), b"x" * 200_000_000
    assert bench.once(sys.executable, "-c", "pass").peak_bytes < len(ballast) / 4
    assert 100e6 < bench.once(sys.executable, "-c", "b'x' * 100_000_000").peak_bytes < 150e6


def count_up(path):
    with Path(path).open("a") as file:
        return [99, 7, 1, 3][file.tell() + file.write("x") - 1]


def test_a_command_is_measured_once_and_gives_its_median_after_the_warm_up(tmp_path, monkeypatch):
    monkeypatch.setattr(count_up, "__module__", "tests.bench.test_harness")
    bench, tally = Bench(tmp_path), tmp_path / "tally"
    assert [bench.inside(count_up, tally, warm_up=True).seconds for _ in range(2)] == [3, 3]
    assert tally.read_text() == "xxxx"


def test_a_failed_command_gives_no_time(tmp_path):
    with pytest.raises(RuntimeError, match="status 1:\nbroken"):
        Bench(tmp_path).process(sys.executable, "-c", "exit('broken')")


def test_vowpal_wabbit_must_read_every_row(tmp_path):
    stderr = Bench(tmp_path).once(*peers.vw_ftrl(), "-d", data.criteo(2000, "vw")).stderr
    assert 0.5 < peers.vw_loss(stderr, 2000) < 0.6
    with pytest.raises(RuntimeError, match="2000 rows of 2001"):
        peers.vw_loss(stderr, 2001)


@pytest.mark.parametrize(
    ("figure", "verdict", "status"),
    [
        (Figure("a", 10, floor=7, target=10), "met", 0),
        (Figure("a", 8, floor=7, target=10), "short of target", 0),
        (Figure("a", 6, floor=7, target=10), "BELOW FLOOR", 1),
        (Figure("a", 41, floor=40, at_most=True), "BELOW FLOOR", 1),
        (Figure("a", math.nan, floor=40, at_most=True), "BELOW FLOOR", 1),
    ],
)
def test_only_a_missed_floor_fails_the_run(figure, verdict, status, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(CASES, "made-up", lambda bench: [figure])
    assert command.main(["made-up"]) == status
    assert verdict in capsys.readouterr().out
    [saved] = tmp_path.glob("results-*.json")
    assert [row["verdict"] for row in json.loads(saved.read_text())["figures"]] == [verdict]


@pytest.mark.parametrize(("error", "status"), [(Skipped("no such peer"), 0), (OSError("no such peer"), 1)])
def test_a_case_that_stops_is_named_and_the_rest_still_run(error, status, monkeypatch, capsys):
    def stops(bench):
        raise error

    monkeypatch.setitem(CASES, "stops", stops)
    monkeypatch.setitem(CASES, "sized", lambda bench: [Figure("rows asked for", bench.rows())])
    assert command.main(["stops", "sized", "--rows", "4321"]) == status
    printed = capsys.readouterr().out
    assert "no such peer" in printed
    assert "| 4,321" in printed
