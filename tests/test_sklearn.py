import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import clickodds
from clickodds.sklearn import FTRLClassifier

RATES = {"alpha": 0.3, "beta": 1.0, "l1": 0.1, "l2": 0.2}
ONLINE = "a row of weight 2 is one step, and two rows are two"


@parametrize_with_checks(
    [FTRLClassifier()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": ONLINE,
        "check_sample_weight_equivalence_on_sparse_data": ONLINE,
    },
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def problem(rows=2000, width=30):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width)).round(2) * (random.random((rows, width)) < 0.3)
    return X, (random.random(rows) < 1 / (1 + np.exp(1 - X @ random.normal(size=width)))).astype(int)


def mixed_frame(rows=3000):
    random = np.random.default_rng(0)
    site, views = random.choice(["a", "b", None], rows), random.geometric(0.01, rows)
    frame = pd.DataFrame({"id": np.arange(rows), "site": site, "views": views})
    return frame, np.where(random.random(rows) < np.where(site == "a", 0.6, 0.1), "yes", "no")


@pytest.mark.parametrize("spec", [{}, {"crosses": [["_", "_"]]}])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
def test_a_matrix_learns_as_its_libsvm_text(tmp_path, form, spec):
    X, y = problem()
    dump_svmlight_file(X, y, log := str(tmp_path / "log.libsvm"))
    model = clickodds.Model(spec, learner=RATES)
    model.learn(log)
    fitted = FTRLClassifier(**RATES, shuffle=False, spec=spec).fit(form(X), y)
    np.testing.assert_allclose(fitted.predict_proba(form(X))[:, 1], model.predict(log), atol=1e-6)
    np.testing.assert_allclose(fitted.model_.predict(log), model.predict(log), atol=1e-6)


def test_indices_may_be_huge_or_repeated_and_nan_is_no_feature():
    wide = sparse.csr_array(([1.0, 2.0, np.nan, 1.0], [2**33, 2**33, 7, 5], [0, 3, 4]), shape=(2, 2**34))
    fitted = FTRLClassifier(**RATES, shuffle=False).fit(wide, [1, 0])
    model = clickodds.Model(learner=RATES)
    model.learn_one({"_": {str(2**33): 3}}, 1)
    model.learn_one({"_": {"5": 1}}, 0)
    assert fitted.predict_proba(wide)[0, 1] == pytest.approx(model.predict_one({"_": {str(2**33): 3}}))


KEYED = {"memory": {"limit": "1GB"}}  # which no test reaches, but which needs keys


def untidy(X, repeats):
    """The same matrix with its rows backwards, some zeros stored, and perhaps each entry in two halves."""
    rows, columns = (
        np.repeat(places, 1 + repeats) for places in np.nonzero((X != 0) | (np.arange(X.shape[1]) == 3))
    )
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    columns = columns[np.lexsort((-columns, rows))]
    return sparse.csr_matrix((X[rows, columns] / (1 + repeats), columns, starts), X.shape)


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, partial(untidy, repeats=False), partial(untidy, repeats=True)]
)
@pytest.mark.parametrize("values", [np.asarray, lambda X: np.sign(abs(X)), lambda X: X + 3.005])
def test_state_by_column_learns_the_bits_that_keys_do(monkeypatch, form, values):
    monkeypatch.setattr("clickodds.sklearn.matrices._BATCH", 3000)
    (X, y), weight = problem(600, 40), np.arange(600) % 3
    X, spec = values(X), {"start_rate": 0.2, "negatives_kept": 0.5}
    quick, keyed, dense = (
        FTRLClassifier(**RATES, random_state=0, spec=spec | more).fit(given, y, sample_weight=weight)
        for more, given in (({}, form(X)), (KEYED, form(X)), ({}, X))
    )
    np.testing.assert_array_equal(quick.coef_, keyed.coef_)
    np.testing.assert_allclose(quick.coef_, dense.coef_, atol=1e-9)
    assert quick.model_.rows == keyed.model_.rows == 400
    expected = keyed.predict_proba(X)
    np.testing.assert_allclose(quick.predict_proba(form(X)), expected, atol=1e-9)
    np.testing.assert_allclose(quick.predict_proba(form(X[:1])), expected[:1], atol=1e-9)


@pytest.mark.parametrize(("part", "bad"), [("indices", -1), ("indices", 30), ("data", np.inf)])
def test_a_fault_in_a_later_batch_names_its_row_and_changes_nothing(monkeypatch, part, bad):
    monkeypatch.setattr("clickodds.sklearn.matrices._BATCH", 300)
    X, y = problem(200)
    fitted = FTRLClassifier(**RATES).fit(X := sparse.csr_array(X), y)
    before = fitted.coef_
    getattr(X, part)[X.indptr[150]] = bad
    for use in (
        fitted.predict_proba,
        lambda X: fitted.partial_fit(X, y),
        lambda X: FTRLClassifier(**RATES).fit(X, y),
    ):
        with pytest.raises(clickodds.InputError, match="Row 150 of X"):
            use(X)
    np.testing.assert_array_equal(fitted.coef_, before)


def test_partial_fit_in_parts_is_one_pass_even_through_a_pickle():
    X, y = problem()
    parts = FTRLClassifier(**RATES).partial_fit(X[:1], y[:1], classes=[0, 1])
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(X[1:], y[1:])
    np.testing.assert_array_equal(parts.coef_, FTRLClassifier(**RATES, shuffle=False).fit(X, y).coef_)


def test_coefficients_give_the_decision_and_l1_makes_them_zero():
    X, y = problem()
    fitted = FTRLClassifier(alpha=0.3, l1=30).fit(X, y)
    np.testing.assert_allclose(
        fitted.decision_function(X), X @ fitted.coef_[0] + fitted.intercept_, atol=1e-5
    )
    assert 0 < np.count_nonzero(fitted.coef_) < X.shape[1]


def test_fit_shuffles_sorted_rows_and_epochs_reach_the_batch_optimum():
    X, y = problem()
    X, y = X[y.argsort()], np.sort(y)
    best = log_loss(y, LogisticRegression(alpha=1e-3).fit(X, y).predict_proba(X))
    once, often = (FTRLClassifier(epochs=n, random_state=0).fit(X, y).predict_proba(X) for n in (1, 20))
    assert log_loss(y, often) < min(log_loss(y, once), 1.01 * best)
    assert log_loss(y, once) < 1.1 * best


def test_weights_move_the_rate():
    X, y = np.zeros((4000, 1)), np.arange(4000) % 2
    fitted = FTRLClassifier(random_state=0).fit(X, y, sample_weight=np.where(y, 1, 9))
    assert fitted.predict_proba(X[:1])[0, 1] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("cell", "weight"), [(np.inf, 1), (-1e20, 1), (1, -1), (1, np.nan), (1, 1e30)])
def test_a_poisonous_value_is_refused_before_anything_is_learned(cell, weight):
    X, y = problem(100)
    fitted = FTRLClassifier().fit(X, y)
    before, weights = fitted.coef_, np.ones(len(y))
    X[-1, 0], weights[-1] = cell, weight
    with pytest.raises(clickodds.InputError):
        fitted.partial_fit(X, y, sample_weight=weights)
    np.testing.assert_array_equal(fitted.coef_, before)


def test_frames_are_inferred_and_bind_by_name():
    frame, y = mixed_frame()
    fitted = FTRLClassifier(random_state=0).fit(frame, y)
    assert fitted.model_.spec.features == {"site": "category", "views": "number"}
    assert list(frame) == list(fitted.feature_names_in_) == ["id", "site", "views"]
    p = fitted.predict_proba(frame[["views", "site"]])
    assert p[frame.site == "a", 1].mean() == pytest.approx(0.6, abs=0.06)
    assert set(fitted.predict(frame)) == {"yes", "no"}
    polars = pl.from_pandas(frame)
    np.testing.assert_array_equal(FTRLClassifier(random_state=0).fit(polars, y).predict_proba(polars), p)
    with pytest.raises(ValueError, match="fitted on a frame"):
        fitted.predict(np.zeros((1, 3)))


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        lambda frame: frame.astype({"site": object}),
        lambda frame: pa.concat_tables(map(pa.table, (frame[:9], frame[9:]))),
    ],
)
def test_a_shuffled_frame_learns_as_one_that_was_shuffled_before(form):
    frame, y = mixed_frame(500)
    order, weight = np.random.RandomState(3).permutation(len(y)), 1 + np.arange(len(y)) % 3
    shuffled = FTRLClassifier(**RATES, random_state=3).fit(form(frame), y, weight)
    ordered = FTRLClassifier(**RATES, shuffle=False).fit(frame.take(order), y[order], weight[order])
    np.testing.assert_array_equal(shuffled.predict_proba(frame), ordered.predict_proba(frame))


def test_a_grid_search_on_a_frame_finds_the_rate_that_learns():
    search = GridSearchCV(FTRLClassifier(epochs=2), {"alpha": [1e-5, 0.2]}, scoring="neg_log_loss", cv=2)
    assert search.fit(*mixed_frame(1000)).best_params_ == {"alpha": 0.2}
