"""One resolved spec gives one model, however the rows arrive."""

import copy
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clickodds
from clickodds import Model
from clickodds.model import Watcher
from tests.logged import SPEC, click_rows, learned_bits, progressive

ROWS = click_rows(200)
FRAME = pd.DataFrame(ROWS)


@pytest.fixture(scope="module")
def whole():
    model = Model(SPEC)
    model.learn(ROWS)
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    FRAME.to_csv(folder / "log.csv", index=False)
    FRAME.to_csv(folder / "log.tsv.gz", sep="\t", index=False)
    padded = FRAME.astype({"ad": "Int64"}).rename(columns=" {} ".format)
    text = padded.to_csv(sep=";", decimal=",", index=False)
    (folder / "excel.csv").write_bytes(text.replace("\n", ";\r\n").encode("utf-8-sig"))
    FRAME.iloc[:, ::-1].rename(columns=str.upper).to_csv(folder / "reversed.csv", index=False)
    FRAME.assign(at=pd.to_datetime(FRAME["at"])).to_parquet(folder / "log.parquet")
    FRAME.astype({"site": "category"}).to_feather(folder / "log.arrow")
    given = [{name: cell for name, cell in row.items() if cell is not None} for row in ROWS]
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, given)))
    return folder


FILES = ["log.csv", "log.tsv.gz", "reversed.csv", "log.parquet", "log.arrow", "log.jsonl", "excel.csv"]
FRAMES = {"pandas": FRAME, "polars": pl.DataFrame(ROWS), "lazy": pl.LazyFrame(ROWS), "arrow": pa.table(FRAME)}


@pytest.mark.parametrize("form", [*FILES, *FRAMES])
def test_every_form_of_a_log_learns_and_scores_alike(whole, folder, form):
    data, model = FRAMES.get(form, folder / form), Model(SPEC)
    model.learn(data)
    assert learned_bits(model) == learned_bits(whole)
    np.testing.assert_array_equal(whole.predict(data), whole.predict(ROWS))


@pytest.mark.parametrize(
    "items", [ROWS, [FRAME[:7], FRAME[:0], pl.DataFrame(ROWS[7:])]], ids=["dicts", "frames"]
)
def test_an_iterator_is_one_log(whole, items):
    model = Model(SPEC)
    model.learn(iter(items))
    assert learned_bits(model) == learned_bits(whole)


def test_dicts_one_at_a_time(whole):
    model = Model(SPEC)
    predicted, scores = zip(
        *((model.predict_one(row), model.learn_one(row, row["click"])) for row in ROWS), strict=True
    )
    np.testing.assert_allclose(predicted, scores, atol=1e-6)
    np.testing.assert_allclose(scores, progressive(Model(SPEC), FRAME), atol=1e-6)
    for rows in (ROWS, FRAME.to_dict("records"), [row for _, row in FRAME.iterrows()]):
        np.testing.assert_allclose([model.predict_one(row) for row in rows], whole.predict(FRAME), atol=1e-6)


@pytest.mark.parametrize(("threads", "batch_rows"), [(1, None), (1, 3), (2, 1), (5, 10)])
def test_threads_and_batches_change_no_bit(whole, folder, threads, batch_rows):
    model = Model(SPEC)
    result = model.learn(folder / "log.csv", threads=threads, batch_rows=batch_rows)
    assert learned_bits(model) == learned_bits(whole)
    assert result.slices() == whole.result().slices()


@settings(max_examples=15)
@given(st.integers(1, len(ROWS) - 1))
def test_saving_and_loading_at_any_row_changes_no_bit(whole, folder, cut):
    model = Model(SPEC)
    model.learn(FRAME[:cut])
    model.predict(FRAME)
    model.save(folder / "model.odds")
    for continued in (clickodds.load(folder / "model.odds"), pickle.loads(pickle.dumps(model)), model):
        continued.learn(FRAME[cut:])
        assert learned_bits(continued) == learned_bits(whole)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.jsonl"])
@pytest.mark.parametrize("cut", [1, 77, 199])
def test_a_stop_inside_a_file_resumes_to_the_same_bits(whole, folder, name, cut):
    class Stopper(Watcher):
        def scored(self, piece, p, tally):
            if tally.journal.rows >= cut:
                raise KeyboardInterrupt

    model = Model(SPEC)
    with pytest.raises(KeyboardInterrupt):
        model.learn(folder / name, watcher=Stopper(), batch_rows=2 if cut == 1 else 11)
    model = copy.deepcopy(model)
    model.learn(folder / name, resume=True)
    assert learned_bits(model) == learned_bits(whole)


def test_pickles_work_at_once_in_a_process_with_another_hash_seed(whole):
    script = (
        "import pickle, sys; empty, full, rows = pickle.load(sys.stdin.buffer); empty.learn(rows); "
        "pickle.dump((empty, full.predict_one(rows[0])), sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((Model(SPEC), whole, ROWS)),
        env=os.environ | {"PYTHONHASHSEED": "123"},
        capture_output=True,
        check=True,
    )
    learned, score = pickle.loads(done.stdout)
    assert learned_bits(learned) == learned_bits(whole) and score == whole.predict_one(ROWS[0])


def test_vw_lines_and_dicts_of_namespaces(tmp_path):
    (log := tmp_path / "log.vw").write_text("1 |a x y:2 | k\n-1 |a x |b:2 z c:red\n")
    model = Model(crosses=[["a", "b"]])
    model.learn(log)
    rows = [{"a": {"x": 1, "y": 2}, "_": ["k"]}, {"a": "x", "b": {"z": 2, "c:red": 2}}]
    np.testing.assert_allclose([model.predict_one(row) for row in rows], model.predict(log), atol=1e-6)


def test_an_object_has_the_same_features_as_a_dict_in_json_and_in_vw_text(tmp_path):
    cell = {
        "x": 2,
        "city": "Oslo",
        "geo": {"zip": "a7", "km": 0.5},
        "new": True,
        "tags": ["p", "q"],
        "no": None,
    }
    (text := tmp_path / "log.vw").write_text(
        "1 |a x:2 city:Oslo geo.zip:a7 geo.km:0.5 new:true tags:p tags:q\n"
    )
    (lines := tmp_path / "log.jsonl").write_text(json.dumps({"a": cell}))
    model = Model(learner=SPEC["learner"] | {"l1": 0})
    model.learn(text)
    scores = [*model.predict([text, lines]), *model.predict([{"a": cell}]), model.predict_one({"a": cell})]
    np.testing.assert_allclose(scores, scores[0], atol=1e-6)
