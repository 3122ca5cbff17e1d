import gzip
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickodds import Model
from tests import reference
from tests.logged import RATES, progressive

values = st.sampled_from([1.0, 1.0, -1.0, 0.5, 0.01, 2.0, -3.25])
examples = st.tuples(
    st.dictionaries(st.integers(0, 40).map(str), values, max_size=20),
    st.booleans(),
    st.sampled_from([1.0, 1.0, 0.0, 0.25, 3.0]),
    st.sampled_from([0.0, 0.0, -2.0, 0.5]),
)
rates = st.fixed_dictionaries(
    {"alpha": st.floats(0.01, 0.5), "beta": st.floats(0.1, 2), "l1": st.floats(0, 2), "l2": st.floats(0, 5)}
)


@given(st.lists(examples, max_size=60), rates)
def test_the_kernel_is_algorithm_1(rows, rates):
    rows = [({"0": 1.0}, True, 1.0, 0.0), *rows]
    x, click, w, base = zip(*rows, strict=True)
    table = pa.table(
        {"x": pa.array(x, pa.map_(pa.string(), pa.float64())), "click": click, "w": w, "base": base}
    )
    model = Model(label="click", weight="w", base="base", features={"x": "list"}, slices=[], learner=rates)
    paper = reference.Ftrl(**rates)
    np.testing.assert_allclose(progressive(model, table), [paper.learn(*row) for row in rows], atol=1e-5)
    np.testing.assert_allclose(
        model.predict(table), list(map(paper.predict, x, base, strict=True)), atol=1e-5
    )
    assert model.result().models["control"].nonzero == sum(paper.weight(i) != 0 for i in list(paper.z))


def test_it_stays_algorithm_1_while_the_index_grows():
    random = np.random.default_rng(0)
    columns = {name: random.zipf(1.1, 6000) % 10**6 for name in "abc"}
    clicks = random.random(6000) < 0.1 + 0.3 * (columns["a"] % 2)
    model = Model(label="click", features=dict.fromkeys(columns, "category"), learner=RATES)
    paper = reference.Ftrl(**RATES)
    expected = [
        paper.learn({(name, column[row]): 1 for name, column in columns.items()}, int(clicks[row]))
        for row in range(len(clicks))
    ]
    np.testing.assert_allclose(
        progressive(model, pa.table({"click": clicks, **columns})), expected, atol=1e-6
    )
    assert model.result().features == len(paper.z) > 5000


def test_the_known_predictions_of_vw(tmp_path):
    (log := tmp_path / "log.vw").write_text("1 |a x y:2\n-1 3 |a x z\n1 1 0.25 't|a:0.5 x y\n-1 |a z z\n")
    model = Model(learner={"alpha": 0.5, "beta": 1, "l1": 0.1, "l2": 0.2})
    np.testing.assert_allclose(progressive(model, log), [0.5, 0.5621765, 0.5385966, 0.3485822], atol=1e-6)


def test_rare_clicks_stay_calibrated_where_float32_drifts():
    """One always-on feature at a 0.1% click rate. In float32 this predicts about 1.3 times the clicks."""
    clicks = np.random.default_rng(0).random(10_000_000) < 0.001
    model = Model(
        label="click", infer=False, slices=[], learner={"alpha": 0.05, "beta": 0.1, "l1": 0, "l2": 0}
    )
    model.learn(pa.table({"click": clicks}))
    assert model.predict_one({}) == pytest.approx(clicks.mean(), rel=0.05)


def avazu_lines(real_logs):
    """The site, app, device and other columns in a namespace each, so that no feature is repeated."""
    with gzip.open(real_logs / "avazu.csv.gz", "rt") as file:
        header, *rows = (line.strip().split(",") for line in itertools.islice(file, 10_001))
    for row in (dict(zip(header, cells, strict=True)) for cells in rows):
        blocks = (
            f"|{space} " + " ".join(f"{name}={row[name]}" for name in header if name.startswith(space))
            for space in ("site", "app", "device", "C")
        )
        yield f"{2 * int(row['click']) - 1} {' '.join(blocks)}"


def rcv1_lines(real_logs):
    with gzip.open(real_logs / "rcv1.vw.gz", "rt") as file:
        return file.read().splitlines()


@pytest.mark.parametrize(
    ("lines", "flags", "spec"),
    [
        (avazu_lines, "", {}),
        (avazu_lines, "-q sa -q ad", {"crosses": [["s*", "a*"], ["a*", "d*"]]}),
        (avazu_lines, "-q ss --cubic saa", {"crosses": [["site", "site"], ["site", "app", "app"]]}),
        (avazu_lines, "--ignore C --ignore d", {"ignore": ["C", "d*"]}),
        (rcv1_lines, "", {}),
    ],
)
def test_real_rows_get_the_predictions_of_vw(real_logs, tmp_path, lines, flags, spec):
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    (log := tmp_path / "log.vw").write_text("\n".join(lines(real_logs)))
    ours = progressive(Model(spec, learner={"alpha": 0.05, "beta": 1, "l1": 0.1, "l2": 0.2}), log)
    ftrl = "--ftrl --ftrl_alpha 0.05 --ftrl_beta 1 --l1 0.1 --l2 0.2 --loss_function logistic --link logistic"
    wide = "-b 40 --sparse_weights"  # so that none of VW's features share a weight
    vw = vowpalwabbit.Workspace(f"{ftrl} {wide} {flags} --quiet -d {log} -p {tmp_path / 'vw.txt'}")
    vw.finish()
    np.testing.assert_allclose(ours, np.loadtxt(tmp_path / "vw.txt"), atol=1e-4)
