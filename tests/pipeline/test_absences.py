import json

import numpy as np
import pytest

from clickodds import InputError, Model, SpecError, read_spec
from clickodds.features.encoder import Encoder
from clickodds.logs import ReadOptions, find_sources
from tests.shop import RATES, shop, trained

ROWS = shop(300, 1).to_pylist()
SHORT = [{name: cell for name, cell in row.items() if name != "device"} for row in ROWS]


@pytest.fixture(scope="module")
def model():
    return trained(shop(2000, 0))


def test_a_key_that_no_line_has_is_an_error_as_an_absent_column_is(model, tmp_path):
    for name, rows in {"whole": ROWS, "short": SHORT}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for data in (tmp_path / "short.jsonl", SHORT, [tmp_path / "whole.jsonl", SHORT]):
        for use in (model.predict, model.evaluate, lambda data: model.predict_to(tmp_path / "p.csv", data)):
            with pytest.raises(InputError, match="No row has 'device'"):
                use(data)
    assert not (tmp_path / "p.csv").exists()


def test_it_is_missing_if_some_line_has_it_or_some_training_row_lacked_it(model):
    nulls = [row | {"device": None} for row in SHORT]
    with pytest.warns(UserWarning, match="has a value for 'device'"):
        expected = model.predict(nulls)
    np.testing.assert_array_equal(model.predict([*SHORT, ROWS[0]], batch_rows=7)[:-1], expected)
    lenient = trained([*ROWS, *SHORT])
    np.testing.assert_array_equal(lenient.predict(SHORT), lenient.predict(nulls))


@pytest.mark.parametrize("kind", ["list", "category"])
def test_a_vw_line_that_lacks_an_assumed_namespace_gets_it(tmp_path, kind):
    def log(name, lines):
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    lines = [f"{row['click']} |ad {row['ad']} |position {row['device'] + 1}" for row in ROWS]
    keys = {"features": {"ad": "list", "position": kind}, "crosses": [["ad", "position"]], "learner": RATES}
    assuming, plain = Model(keys, assume={"position": 1}), Model(keys)
    for model in (assuming, plain):
        model.feed(log("train.vw", lines))
    full = log("full.vw", ["|ad 3 |position 1", "|ad 4 |position 2", "|ad 5 |position 1"])
    short = log("short.vw", ["|ad 3", "|ad 4 |position 2", "|ad 5"])
    np.testing.assert_allclose(assuming.predict(short), plain.predict(full), atol=1e-9)
    with pytest.warns(UserWarning, match="has a value for 'position'"):
        assert abs(plain.predict(log("none.vw", ["|ad 3"]))[0] - plain.predict(full)[0]) > 0.01


@pytest.mark.parametrize("kind", ["list", "category"])
def test_a_calibrator_sees_the_assumed_namespace(tmp_path, kind):
    (log := tmp_path / "log.vw").write_text("1 |position 1\n1 |a x\n1 |position 2\n")
    (source,) = find_sources(log, ReadOptions())
    spec = read_spec(features={"position": kind}, assume={"position": 1}, calibration={"by": "position"})
    encoded = Encoder(spec, labelled=False).encode(next(source.chunks()).decode())
    given, assumed, other = encoded.examples.rows.slices["position"].keys
    assert given == assumed != other


@pytest.mark.parametrize(
    ("kind", "assumed", "given"),
    [
        ("category", 1, [1, 2]),
        ("category", "top", ["top", 2]),
        ("number", 2.5, [1, 40]),
        ("list", "a|b", [["a", "c"], ["b"]]),
        ("list", ["a", "b"], ["a|c", "b"]),
        ("words", "a,c", [["a", "c"], ["b"]]),
        ("list", "a", [{"a": 0.5}, {"b": 2}]),
    ],
)
def test_a_row_that_lacks_an_assumed_key_gets_it_whatever_its_batch(tmp_path, kind, assumed, given):
    def fresh():
        return Model(
            label="click", features={"ad": "category", "spot": kind}, assume={"spot": assumed}, learner=RATES
        )

    spots = [{"spot": given[0]}, {}, {}, {"spot": None}, {"spot": given[1]}]
    rows = [{"click": row["click"], "ad": row["ad"]} | spots[at % 5] for at, row in enumerate(ROWS[:30])]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    singly, at_once = fresh(), fresh()
    for row in rows:
        singly.learn_one(row, row["click"])
    at_once.feed(log)
    expected = [singly.predict_one(row) for row in rows]
    assert singly.predict_one({"ad": 1}) != singly.predict_one({"ad": 1, "spot": None})
    for data in (log, rows, [[row] for row in rows[:5]]):
        for scores in (at_once.predict(data), at_once.predict(data, batch_rows=2)):
            np.testing.assert_allclose(scores, expected[: len(scores)], atol=1e-6)


@pytest.mark.parametrize("lines", [['{"spot": 3}', "{}"], ["{}", "{}"]])
def test_an_assumed_key_is_kept_as_it_was_read(tmp_path, lines):
    model = Model(features={"spot": "category"}, assume={"spot": 9}, learner=RATES)
    model.learn_one({"spot": 3}, True)
    (log := tmp_path / "new.jsonl").write_text("\n".join(lines))
    model.predict_to(out := tmp_path / "out.csv", log, keep=["spot"])
    kept = [line.split(",")[0] for line in out.read_text().splitlines()[1:]]
    assert kept == ["3" if "3" in line else "" for line in lines]


def test_a_table_cannot_be_assumed():
    with pytest.raises(SpecError, match=r"assume\.spot is a table"):
        read_spec(features={"spot": "list"}, assume={"spot": {"a": 3}})
