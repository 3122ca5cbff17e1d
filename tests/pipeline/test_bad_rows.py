import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from clickodds import InputError, Model
from tests.logged import RATES, SPEC, click_rows, encode, learned_bits, progressive

PLAIN = {"label": "y", "learner": RATES}


def labelled(labels, **columns):
    return pa.table({"y": labels, "c": ["a"] * len(labels), **columns})


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0],
        [1, -1],
        [1.0, 0.0],
        [True, False],
        ["1.0", "-1"],
        ["+1", " 0 "],
        ["true", "False"],
        ["YES", "no"],
    ],
    ids=str,
)
def test_each_spelling_of_a_label_has_one_meaning(labels):
    assert encode(labelled(labels), label="y").examples.rows.label.tolist() == [1, 0]
    model, other = Model(PLAIN), Model(PLAIN)
    for label, plain in zip(labels, (1, 0), strict=True):
        model.learn_one({"c": "a"}, label)
        other.learn_one({"c": "a"}, plain)
    assert learned_bits(model) == learned_bits(other)


@pytest.mark.parametrize("label", [2, 0.5, -2, np.nan, np.inf, None, "", "maybe"])
def test_any_other_label_is_rejected_and_counts_as_a_click(label):
    (reject,) = encode(labelled([label]), label="y").rejects
    assert "label" in reject.cause and reject.clicks >= 1
    with pytest.raises(InputError, match="label"):
        Model(PLAIN).learn_one({"c": "a"}, label)


def test_bad_rows_never_touch_the_model_and_keep_their_place(tmp_path):
    lines = pd.DataFrame(click_rows()).assign(w=1).to_csv(index=False).splitlines()
    bad = ["1,ragged", "2,news,1,1,1,a,x,2024-03-01,1", "0,news,1,many,1,a,x,2024-03-01,1"]
    bad += ["0,news,1,1,1e20,a,x,2024-03-01,1", "0,news,1,1,1,a,x,soon,1"]
    bad += [f"0,news,1,1,1,a,x,2024-03-01,{weight}" for weight in ("-1", "NaN", "1e-40", "1e30", "")]
    (clean := tmp_path / "clean.csv").write_text("\n".join(lines))
    (dirty := tmp_path / "dirty.csv").write_text("\n".join(lines[:100] + bad + lines[100:]))
    expected, model = (Model(SPEC, weight="w", error_budget=0.1) for _ in range(2))
    expected.learn(clean)
    result = model.learn(dirty, batch_rows=7)
    assert learned_bits(model) == learned_bits(expected)
    assert [(row.source, row.line) for row in result.rejected_rows] == [
        (str(dirty), 101 + n) for n in range(10)
    ]
    assert result.rows + result.rejected == len(lines) - 1 + len(bad)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame, pa.Table.from_pylist, list])
def test_a_bad_row_in_a_frame(frame):
    rows = click_rows()
    rows[5]["quality"] = np.inf
    model = Model(SPEC)
    assert [row.line for row in model.learn(frame(rows)).rejected_rows] == [6]
    with pytest.warns(UserWarning, match="quality"):
        assert np.flatnonzero(np.isnan(model.predict(frame(rows)))).tolist() == [5]


def test_the_largest_values_and_weights_that_are_allowed_leave_the_state_usable():
    table = labelled([1, 0] * 200, x=[1e9, -1e9, 1e9, 1e-30] * 100, w=[1e9, 1e9, 1e-9, 1.0] * 100)
    model = Model(PLAIN, weight="w", features={"x": "value", "c": "category"})
    p = np.append(progressive(model, table), model.predict(table))
    assert ((p > 0) & (p < 1)).all() and np.isfinite(model.result().models["control"].logloss)


def test_the_budget_for_rows():
    def learn(bad):
        table = labelled([1, 0, 0, 0] * 250, x=["1", "?"] * bad + ["1"] * (1000 - 2 * bad))
        return model.learn(table)

    model = Model(PLAIN, features={"x": "number"})
    with pytest.raises(InputError, match=r"11 of 1,000 rows .* x: not a finite number.* line 2"):
        learn(11)
    assert learn(10).rows == 990  # and none from the log that was refused


def test_counts_as_labels_are_over_the_budget_for_clicks(real_logs):
    log = real_logs / "kdd12-counts.tsv.gz"
    with pytest.raises(InputError, match=r"clicks were rejected.*impressions"):
        Model(label="c1").learn(log)
    assert Model(label="c1", impressions="c2").learn(log).rows == 10_000


def test_an_endless_bad_stream_is_stopped():
    batch = labelled(["0", "1", "?", "0"] * 5000).to_batches()[0]
    with pytest.raises(InputError, match="error_budget"):
        Model(PLAIN).learn(pa.RecordBatchReader.from_batches(batch.schema, iter(lambda: batch, None)))


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_sorted_by_label_is_refused_but_can_be_evaluated(order):
    table, model = labelled(([0] * 900 + [1] * 100)[::order]), Model(PLAIN)
    with pytest.raises(InputError, match="sorted by label"):
        model.learn(table)
    model.learn(labelled([0, 1]))
    assert model.evaluate(table).rows == 1000 and model.result().rows == 2


def test_a_first_batch_of_one_class_is_fine():
    model = Model(label="y")
    first, second = model.learn(labelled([1] * 600)), model.learn(labelled([0, 1] * 5))
    assert first.models["control"].auc is None and "the same label" in first.notes[-1]
    assert second.rows == 610 and "the same label" not in second.notes[-1]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", ""), ("a.csv", "y,c\n"), ("a.csv", "y,c\n,\n\n"), ("a.vw", "\n"), ("a.jsonl", "")],
)
def test_a_file_with_no_rows_is_told_as_such(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} has no rows"):
        Model(label="y").learn(tmp_path / name)


def test_rows_with_no_label_or_weight_are_counted(tmp_path):
    (log := tmp_path / "log.vw").write_text("1 |a x\n|a y\n-1 0 |a z\n")
    result = Model().learn(log)
    assert (result.rows, result.skipped, result.rejected, result.features) == (1, 2, 0, 2)


def test_a_rejected_row_is_quoted_alike_before_and_after_the_spec_is_resolved(tmp_path):
    rows = (f"{'x' if at % 500 == 7 else at % 2},{at % 9},{at:0200}" for at in range(110_000))
    (log := tmp_path / "log.csv").write_text("\n".join(["click,a,unused", *rows]))
    result = Model(label="click", features={"a": "category"}).learn(log, threads=1)
    assert {row.text[:-1] for row in result.rejected_rows} == {"click=x, a="}
