import errno
import gzip
import os
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import clickodds
from clickodds.errors import InputError, ModelFileError
from clickodds.logs.delimited import Delimited
from clickodds.model import Watcher
from clickodds.training import train
from tests.training.runs import SPEC, Crash, Stopper, assert_same_model, log_text


@pytest.fixture(autouse=True)
def log(in_a_new_folder):
    Path("log.csv").write_text(log_text(5000, bad_every=600))


def crash(data, after_rows, error=Crash, **options):
    with pytest.raises(error):
        train(data, "run", watcher=Stopper(after_rows, error), **options)


@pytest.mark.parametrize("error", [Crash, KeyboardInterrupt])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl.gz"])
def test_a_resumed_run_leaves_what_an_unbroken_one_does(suffix, error):
    options = {"label": "click", "keep": ["id"], "checkpoint_rows": 700, "batch_rows": 300}
    train("log.csv", "whole", predictions=f"whole.{suffix}", **options)
    for rows in (200, 1500, 1600, 4000):  # the first is before any checkpoint
        crash("log.csv", rows, error, resume=True, predictions=f"p.{suffix}", **options)
    for _ in range(2):  # the second time there is nothing left to do
        train("log.csv", "run", resume=True, predictions=f"p.{suffix}", **options)
        assert_same_model("run", "whole")
        assert Path("run/rejected.jsonl").read_text() == Path("whole/rejected.jsonl").read_text()
        read = {"csv": Path.read_text, "parquet": pq.read_table}.get(
            suffix, lambda path: gzip.decompress(path.read_bytes())
        )
        assert read(Path(f"p.{suffix}")) == read(Path(f"whole.{suffix}"))
        assert not list(Path("run").glob(".*"))


def test_checkpoints_come_by_time_but_not_in_a_short_run():
    crash("log.csv", 2000, spec=SPEC, batch_rows=500)
    assert not Path("run/model.odds").exists()
    crash("log.csv", 2000, spec=SPEC, batch_rows=500, checkpoint_every="0s")
    assert clickodds.load("run").journal.rows >= 2000


@pytest.mark.parametrize("name", ["big.csv", "big.csv.gz", "big.parquet"])
def test_resuming_does_not_decode_what_was_learned(name, monkeypatch):
    text = log_text(100_000).encode() + log_text(100_000, 1, header=False).encode() * 5
    Path(name).write_bytes(gzip.compress(text, 1) if name.endswith("gz") else text)
    if name.endswith("parquet"):
        pq.write_table(pyarrow.csv.read_csv(name), name, row_group_size=250_000)
    train(name, "whole", spec=SPEC)
    crash(name, 550_000, spec=SPEC, checkpoint_rows=260_000)
    decoded, decode = [], Delimited.decode
    monkeypatch.setattr(Delimited, "decode", lambda *given: decoded.append(len(given[1])) or decode(*given))
    train(name, "run", resume=True)
    assert sum(decoded) < len(text) / 2
    assert_same_model("run", "whole")


def test_a_learned_file_is_known_under_another_path():
    rows = train("log.csv", "run", spec=SPEC).result.rows
    Path("copy.csv").write_bytes(Path("log.csv").read_bytes())
    assert train("copy.csv", "run", resume=True, watcher=(told := Stopper())).result.rows == rows
    assert "as log.csv" in told.notes[0]


@pytest.mark.parametrize("name", ["log.csv", "rotated.csv"])
def test_a_file_that_has_grown_is_read_on(name):
    train("log.csv", "run", spec=SPEC)
    with Path("log.csv").open("a") as file:
        file.write(log_text(700, 1, header=False))
    Path("log.csv").rename(name)
    train(name, "run", resume=True, watcher=(told := Stopper()))
    assert "has grown" in told.notes[0]
    train(name, "whole", spec=SPEC)
    assert_same_model("run", "whole")


def test_a_changed_file_is_refused_unless_its_name_is_reused():
    rows = train("log.csv", "run", spec=SPEC).result.rows
    Path("log.csv").write_text(log_text(6000, 1))
    with pytest.raises(InputError, match=r"log\.csv has changed since it was learned"):
        train(Path("log.csv").resolve(), "run", resume=True)
    assert train("log.csv", "run", resume=True, reused_names=True).result.rows == rows + 6000


def test_a_second_trainer_is_refused():
    class Intruder(Watcher):
        refusals = 0

        def scored(self, piece, p, tally):
            with pytest.raises(InputError, match="Another trainer is using run"):
                train("log.csv", "run", resume=True)
            self.refusals += 1

    train("log.csv", "run", spec=SPEC, watcher=(intruder := Intruder()))
    assert intruder.refusals


def test_a_full_disk_leaves_the_last_checkpoint_whole(monkeypatch):
    def full(descriptor):
        if ".model.odds" in str(Path(f"/dev/fd/{descriptor}").resolve()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    crash("log.csv", 1500, spec=SPEC, checkpoint_rows=1000)
    before = Path("run/model.odds").read_bytes()
    with monkeypatch.context() as patched, pytest.raises(ModelFileError, match=r"No space left.*--resume"):
        patched.setattr(os, "fsync", full)
        train("log.csv", "run", resume=True, checkpoint_rows=1000)
    assert Path("run/model.odds").read_bytes() == before
    assert not list(Path("run").glob(".*"))
    train("log.csv", "run", resume=True)
    train("log.csv", "whole", spec=SPEC)
    assert_same_model("run", "whole")


def test_an_overwrite_that_dies_early_is_not_resumed_from_the_old_run():
    Path("old.csv").write_text(log_text(900, 5))
    train("old.csv", "run", spec=SPEC)
    crash("log.csv", 1, spec=SPEC, overwrite=True)
    assert clickodds.load("run").journal.rows == 900
    train("log.csv", "run", spec=SPEC, overwrite=True, resume=True)
    train("log.csv", "whole", spec=SPEC)
    assert_same_model("run", "whole")
