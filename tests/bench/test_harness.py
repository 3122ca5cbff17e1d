import math
import runpy
import sys

import pytest

from bench import __main__ as command
from bench import data, pages, peers, results
from bench.figures import Figure
from bench.harness import CASES, Bench, Skipped

PAGE = "Before\n<!-- bench figures made-up other -->\n<!-- end -->\nAfter\n"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLICKODDS_BENCH_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "compiled"))
    monkeypatch.setattr(pages, "ROOT", tmp_path)
    monkeypatch.setattr(results, "FILE", tmp_path / "results.json")
    results.FILE.write_text("{}")
    (tmp_path / "README.md").write_text(PAGE)


def test_peak_memory_is_the_childs_own(tmp_path):
    bench, ballast = Bench(tmp_path), b"x" * 200_000_000
    assert bench.once(sys.executable, "-c", "pass").peak_bytes < len(ballast) / 4
    assert 100e6 < bench.once(sys.executable, "-c", "b'x' * 100_000_000").peak_bytes < 150e6


COUNTER = """
def count_up(path):
    with open(path, "a") as file:
        return [99, 7, 1, 3][file.tell() + file.write("x") - 1]
"""


def test_a_command_is_measured_once_and_gives_its_median_after_a_brief_first_run(tmp_path, monkeypatch):
    (module := tmp_path / "counter.py").write_text(COUNTER)
    count_up = runpy.run_path(module, run_name="counter")["count_up"]
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("bench.harness._BRIEF", math.inf)
    bench, tally = Bench(tmp_path), tmp_path / "tally"
    assert [bench.inside(count_up, tally).seconds for _ in range(2)] == [3, 3]
    assert tally.read_text() == "xxxx"


@pytest.mark.parametrize(("compiles", "runs"), [(False, 1), (True, 2)])
def test_a_first_run_that_compiled_is_not_counted(compiles, runs, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.harness._BRIEF", 0)
    script = f"printf x >> {tmp_path}/tally" + '; mkdir -p "$NUMBA_CACHE_DIR"' * compiles
    Bench(tmp_path, repeats=1).process("sh", "-c", script)
    assert (tmp_path / "tally").read_text() == "x" * runs


def test_only_a_kept_folder_outlasts_its_case(tmp_path):
    bench = Bench(tmp_path)
    kept, _ = bench.process("touch", "model", keep=True), bench.process("touch", "other")
    bench.tidy()
    assert list(tmp_path.glob("tmp*")) == [kept.folder]
    assert (kept.folder / "model").exists()


def test_a_failed_command_gives_no_time(tmp_path):
    with pytest.raises(RuntimeError, match="status 1:\nbroken"):
        Bench(tmp_path).process(sys.executable, "-c", "exit('broken')")


def test_vowpal_wabbit_must_read_every_row(tmp_path):
    stderr = Bench(tmp_path).once(*peers.VW, *peers.vw_ftrl(), "-d", data.criteo(2000, "vw")).stderr
    assert 0.5 < peers.vw_loss(stderr, 2000) < 0.6
    with pytest.raises(RuntimeError, match="2000 rows of 2001"):
        peers.vw_loss(stderr, 2001)


@pytest.mark.parametrize(
    ("figure", "verdict", "status"),
    [
        (Figure("a", 10, floor=7, target=10), "| 10 |", 0),
        (Figure("a", 8, floor=7, target=10), "| 8, misses the target |", 0),
        (Figure("a", 6, floor=7, target=10), "misses the floor", 1),
        (Figure("a", 41, floor=40, at_most=True), "misses the floor", 1),
        (Figure("a", math.nan, floor=40, at_most=True), "misses the floor", 1),
    ],
)
def test_a_verdict_is_printed_and_written_and_only_a_missed_floor_fails(
    figure, verdict, status, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(CASES, "made-up", lambda bench: [figure])
    assert command.main(["made-up"]) == status
    assert verdict in capsys.readouterr().out
    assert verdict in (tmp_path / "README.md").read_text()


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


def test_only_a_whole_case_at_full_size_changes_its_rows(tmp_path, monkeypatch):
    def page_after(*arguments, **cases):
        for name, function in cases.items():
            monkeypatch.setitem(CASES, name.replace("_", "-"), function)
        command.main(arguments)
        return (tmp_path / "README.md").read_text()

    def breaks(bench):
        yield Figure("half", 5)
        raise OSError

    assert page_after("made-up", "--rows", "10", made_up=lambda bench: [Figure("a", 1)]) == PAGE
    page_after("made-up", "other", other=lambda bench: [Figure("b", 2)])
    assert page_after("made-up", "other", made_up=lambda bench: [Figure("a", 3)], other=breaks) == (
        "Before\n<!-- bench figures made-up other -->\n\n| Case | Figure | Measured |\n|---|---|---|\n"
        "| `made-up` | a | 3 |\n| `other` | b | 2 |\n\n<!-- end -->\nAfter\n"
    )


def test_an_interrupted_run_keeps_its_finished_cases(tmp_path, monkeypatch):
    def interrupted(bench):
        raise KeyboardInterrupt

    monkeypatch.setitem(CASES, "made-up", lambda bench: [Figure("a", 7)])
    monkeypatch.setitem(CASES, "other", interrupted)
    with pytest.raises(KeyboardInterrupt):
        command.main(["made-up", "other"])
    pages.main()
    assert "| a | 7 |" in (tmp_path / "README.md").read_text()
