import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from clickodds.errors import InputError
from clickodds.evaluation import Evaluator, Metrics
from tests.evaluation.scored import blurred, draw, evaluate, make_rows, sigmoid


def reference(label, weight, p):
    """scikit-learn's metrics, with each row split into its clicked and its unclicked part."""
    y, p = np.repeat([1, 0], len(label)), np.tile(p, 2)
    weight = np.concatenate([weight * label, weight * (1 - label)])
    logloss = log_loss(y, p, sample_weight=weight)
    rate = np.average(y, weights=weight)
    return Metrics(
        logloss=logloss,
        auc=roc_auc_score(y, p, sample_weight=weight),
        squared_error=brier_score_loss(y, p, sample_weight=weight),
        normalized_entropy=logloss / log_loss(y, np.full(len(y), rate), sample_weight=weight),
        calibration=np.average(p, weights=weight) / rate,
    )


def assert_close(ours, theirs, auc_within):
    for name in ("logloss", "squared_error", "normalized_entropy", "calibration"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-9)
    assert ours.auc == pytest.approx(theirs.auc, abs=auc_within)


@pytest.mark.parametrize("models", [1, 2, 7])
def test_sliced_weighted_metrics_agree_with_scikit_learn(models):
    rng = np.random.default_rng(1)
    margin, _ = draw(rng, 30_000)
    shown = rng.integers(1, 4, len(margin))
    label, weight = (
        rng.binomial(shown, sigmoid(margin)) / shown,
        shown * rng.choice([0, 0.5, 1, 10], len(shown)),
    )
    cells = {"site": rng.choice(["a", "b", "c"], len(shown)), "position": rng.choice(["1", "2"], len(shown))}
    p = blurred(rng, margin, *np.linspace(0.2, 1, models))
    evaluator = evaluate(make_rows(label, weight, **cells), p, [("site",), ("site", "position")])
    summary, last = evaluator.summary(), evaluator.models[-1]

    assert evaluator.rows == np.count_nonzero(weight)
    assert evaluator.logloss == pytest.approx(reference(label, weight, p[:, 0]).logloss)
    assert_close(evaluator.overall()[last], reference(label, weight, p[:, -1]), auc_within=1e-5)
    assert len(summary.slices) == 3 + 6
    for segment in summary.slices:
        inside = np.all(
            [cells[c] == value for c, value in zip(segment.columns, segment.values, strict=True)], 0
        )
        assert segment.rows == np.count_nonzero(weight[inside])
        assert segment.clicks == pytest.approx(weight[inside] @ label[inside])
        assert_close(segment.models[last], reference(label[inside], weight[inside], p[inside, -1]), 1e-3)


def scores_that_settle(margin):
    """As a learner's do: from one half down to a narrow band."""
    return sigmoid((-7 + 0.002 * margin) * (1 - np.exp(-np.arange(len(margin)) / 500)))


@pytest.mark.parametrize(
    ("centre", "score"),
    [
        (-2, sigmoid),
        (-9, sigmoid),
        (-2, lambda margin: 0.3 + 1e-9 * margin),
        (-2, lambda margin: 1 - 1e-8 * sigmoid(-margin)),
        (-7, scores_that_settle),
        (-2, lambda margin: sigmoid(60 * (margin + 2))),
        (-2, lambda margin: np.round(sigmoid(margin), 1)),
    ],
    ids=["usual", "rare clicks", "narrow", "near one", "settling", "extreme", "tied"],
)
def test_overall_auc_is_within_1e_4_of_exact(centre, score):
    margin, label = draw(np.random.default_rng(2), 200_000, centre)
    p = score(margin)
    assert evaluate(make_rows(label), p).overall()["control"].auc == pytest.approx(
        roc_auc_score(label, p), abs=1e-4
    )


def test_a_slice_whose_scores_are_too_close_to_rank_has_no_auc():
    margin, label = draw(np.random.default_rng(3), 5000)
    summary = evaluate(make_rows(label, site=np.zeros(5000)), 0.3 + 1e-9 * margin).summary()
    assert summary.overall.models["control"].auc > 0.7
    assert summary.slices[0].models["control"].auc is None
    assert summary.auc_influence == {}


def test_undefined_metrics_are_none():
    assert Evaluator(["m"], [("site",)]).overall() == {"m": Metrics(None, None, None, None, None)}
    assert Evaluator(["m"]).logloss is None
    unclicked = evaluate(make_rows([0, 0]), [0.5, 0.5]).overall()["control"]
    assert unclicked == Metrics(pytest.approx(np.log(2)), None, 0.25, None, None)
    clicked = evaluate(make_rows([1, 1], [0.1, 0.7]), [0.5, 0.5]).overall()["control"]
    assert (clicked.auc, clicked.normalized_entropy, clicked.calibration) == (None, None, 0.5)


def test_certain_scores_cost_what_scikit_learn_charges():
    label, p = np.array([1, 0, 1, 0, 0]), np.array([0.0, 1.0, 1.0, 0.0, -0.0])
    metrics = evaluate(make_rows(label), p).overall()["control"]
    assert (metrics.logloss, metrics.auc) == pytest.approx((log_loss(label, p), roc_auc_score(label, p)))


@pytest.mark.parametrize("score", [np.nan, -0.1, 1.5, np.inf])
def test_a_score_that_is_no_probability_is_refused_before_anything_is_counted(score):
    evaluator = Evaluator(["a", "b"])
    with pytest.raises(InputError, match=r"'b' gave .* not a probability"):
        evaluator.update(make_rows([0, 1]), np.array([[0.5, 0.5], [0.5, score]]))
    assert evaluator.rows == 0


def test_reliability_bins_hold_every_row_and_show_a_distortion():
    margin, label = draw(np.random.default_rng(4), 100_000)
    p = sigmoid(margin) / 2
    bins = evaluate(make_rows(label), p).summary().reliability["control"]
    assert [point.weight for point in bins] == pytest.approx([5000] * 20, rel=0.01)
    assert sum(point.weight * point.observed for point in bins) == pytest.approx(label.sum())
    assert sum(point.weight * point.predicted for point in bins) == pytest.approx(p.sum(), rel=1e-4)
    assert [point.observed / point.predicted for point in bins[10:]] == pytest.approx([2] * 10, rel=0.1)
