import json
import multiprocessing
import random
import signal
from pathlib import Path

import pytest
import tomli_w

from tests.training import killing
from tests.training.runs import SPEC, assert_same_model, log_text, raw_logs

KILLS = 20


@pytest.fixture(scope="module")
def command():
    """Forked from a process that has done only the imports, which saves half of each start."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["clickodds.cli", "clickodds.cli.progress", "clickodds.training.following"]
    )

    def run(line, *point):
        (process := context.Process(target=killing.run, args=(Path.cwd(), line.split(), *point))).start()
        process.join(600)
        process.kill()
        return process.exitcode

    return run


@pytest.mark.parametrize("joined", [False, True], ids=["train", "follow-and-join"])
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(joined, command):
    Path("spec.toml").write_text(tomli_w.dumps(SPEC))
    points = killing.INSIDE_A_CHECKPOINT | killing.LEARNING
    line = "train shown --spec spec.toml --checkpoint-rows 1500 --resume --json"
    if joined:
        raw_logs(range(40), rows=2500, bad_every=700)
        line += " --follow --clicks clicked --on id --time at --window 10m --settle 0s --until-idle 0s"
        points |= killing.JOINING
    else:
        Path("shown").mkdir()
        for part in range(3):
            Path(f"shown/{part}.csv").write_text(log_text(33_000, part, bad_every=700))
    assert command(f"{line} --out whole") == 0

    draw, saved, drafts = random.Random(7), set(), 0
    for kill in range(KILLS):
        point = list(points)[kill % len(points)]
        calls = draw.randint(points[point], 3 * points[point])
        assert command(f"{line} --out run", point, calls) == -signal.SIGKILL, point
        drafts += any(Path("run").glob(".model.odds.*"))
        saved |= {path.read_bytes() for path in Path("run").glob("model.odds")}
    assert drafts >= 4 and len(saved) >= KILLS / 2  # it died inside checkpoints, and at many places
    assert command(f"{line} --out run") == 0

    assert_same_model("run", "whole")
    assert Path("run/rejected.jsonl").read_text() == Path("whole/rejected.jsonl").read_text()
    if joined:
        ours, theirs = (json.loads(Path(run, "status.json").read_text()) for run in ("run", "whole"))
        assert ours["join"]["matched"] == theirs["join"]["matched"] > 20_000
