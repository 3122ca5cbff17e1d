import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from clickodds.evaluation.intervals import critical_value
from tests.evaluation.scored import blurred, draw, evaluate, make_rows, sigmoid

REPEATS = 300


@pytest.mark.parametrize(("tests", "freedom"), [(1, 31), (10, 20), (2000, 20), (100_000, 20)])
def test_critical_values_are_students(tests, freedom):
    assert critical_value(tests) == pytest.approx(stats.t.isf(0.025 / tests, freedom), rel=1e-3)


def queries_of_five(rng, queries):
    """Weighted rows. The ads of a query share most of their fate, and the models' errors."""
    margin, label = draw(rng, queries, centre=-1.5)
    p = blurred(rng, margin, 0.6, 0.3)
    weight, site = rng.choice([1.0, 4.0], queries), (margin + rng.normal(size=queries) > -1.5).astype(int)
    query = np.repeat(np.arange(queries), 5)
    label = np.where(
        rng.random(len(query)) < 0.9, label[query], rng.random(len(query)) < sigmoid(margin[query])
    )
    return label.astype(float), weight[query], p[query], site[query], query


def true_metrics(label, weight, p):
    rate = np.average(label, weights=weight)
    logloss = np.average(-np.log(np.where(label, p, 1 - p)), weights=weight)
    return {
        "logloss": logloss,
        "auc_loss": 1 - roc_auc_score(label, p, sample_weight=weight),
        "squared_error": np.average((p - label) ** 2, weights=weight),
        "normalized_entropy": logloss / stats.entropy([rate, 1 - rate]),
        "calibration": np.average(p, weights=weight) / rate,
    }


def test_intervals_cover_95_percent_with_weights_and_queries():
    rng = np.random.default_rng(1)
    label, weight, p, site, _ = queries_of_five(rng, 400_000)
    control, variant = (true_metrics(label, weight, scores) for scores in p.T)
    inside = true_metrics(label[site == 1], weight[site == 1], p[site == 1, 0])

    covered = {}

    def note(name, change, ratio):
        covered.setdefault(name, []).append(change.low <= 100 * (ratio - 1) <= change.high)

    for _ in range(REPEATS):
        label, weight, p, site, query = queries_of_five(rng, 1000)
        evaluator = evaluate(make_rows(label, weight, query=query, site=site), p)
        outcome = evaluator.summary().overall.models["v1"]
        for metric, change in outcome.changes.items():
            note(metric, change, variant[metric] / control[metric])
        note("calibration", outcome.bias, variant["calibration"])

        alone = next(s for s in evaluator.select(["control"]).summary().slices if s.values == ("1",))
        for metric in ("logloss", "normalized_entropy"):
            note(
                f"{metric} against the whole",
                alone.models["control"].changes[metric],
                inside[metric] / control[metric],
            )

        unaware = evaluate(make_rows(label, weight), p).summary().overall.models["v1"]
        note("without queries", unaware.changes["logloss"], variant["logloss"] / control["logloss"])

    rates = {name: np.mean(hits) for name, hits in covered.items()}
    assert rates.pop("without queries") < 0.8
    assert len(rates) == 7
    assert rates == pytest.approx(dict.fromkeys(rates, 0.95), abs=0.035)


def test_equally_good_models_are_rarely_marked_in_any_of_many_slices():
    rng = np.random.default_rng(2)
    marked, marked_alone = [], []
    for _ in range(REPEATS):
        margin, label = draw(rng, 12_000)
        rows = make_rows(label, site=rng.integers(0, 40, len(label)))
        slices = evaluate(rows, blurred(rng, margin, 0.4, 0.4)).summary().slices
        changes = [segment.models["v1"].changes["logloss"] for segment in slices if segment.enough_data]
        assert len(changes) > 30
        marked.append(any(change.significant for change in changes))
        marked_alone.append(any(not change.low < 0 < change.high for change in changes))
    assert np.mean(marked) < 0.06
    assert np.mean(marked_alone) > 0.7


def test_a_calibrated_model_is_rarely_marked_in_a_long_tail_of_thin_slices():
    rng = np.random.default_rng(5)
    marked = []
    for _ in range(100):
        margin, label = draw(rng, 30_000)
        slices = (
            evaluate(make_rows(label, ad=rng.zipf(1.2, len(label)) % 250), sigmoid(margin)).summary().slices
        )
        marked.append(any(s.models["control"].bias.significant for s in slices if s.enough_data))
    assert np.mean(marked) < 0.08


def test_a_loss_in_one_slice_is_marked_under_an_overall_gain():
    rng = np.random.default_rng(3)
    margin, label = draw(rng, 150_000)
    advertiser = rng.integers(0, 20, len(label))
    p = blurred(rng, margin, 0.5, np.where(advertiser == 7, 0.9, 0.3))
    summary = evaluate(make_rows(label, advertiser=advertiser), p).summary()
    assert summary.overall.verdict("v1") == "better"
    assert [segment.name for segment in summary.slices if segment.verdict("v1") == "worse"] == [
        "advertiser = 7"
    ]

    rows = {(row["slice"], row["model"]): row for row in summary.table().to_pylist()}
    assert len(rows) == 21 * 2
    planted, control = rows["advertiser = 7", "v1"], rows["advertiser = 7", "control"]
    assert planted["logloss_change"] == pytest.approx(100 * (planted["logloss"] / control["logloss"] - 1))
    assert 0 < planted["logloss_change_low"] < planted["logloss_change"] < planted["logloss_change_high"]
    assert 1 < planted["calibration_low"] < planted["calibration"] < planted["calibration_high"]
    assert (planted["logloss_verdict"], control["logloss_change"]) == ("worse", None)


def test_identical_models_do_not_differ():
    margin, label = draw(np.random.default_rng(4), 5000)
    outcome = evaluate(make_rows(label), np.repeat(sigmoid(margin), 2)).summary().overall.models["v1"]
    assert {(c.percent, c.low, c.high, c.significant) for c in outcome.changes.values()} == {(0, 0, 0, False)}


@pytest.mark.parametrize(
    "rows",
    [
        make_rows(np.zeros(5000)),
        make_rows(np.ones(5000)),
        make_rows(np.arange(5000) < 8),
        make_rows(np.arange(5000) % 2, np.where(np.arange(5000) == 1, 1e5, 1)),
        make_rows(np.arange(5000) % 2, query=np.arange(5000) // 1000),
    ],
    ids=["no clicks", "only clicks", "few clicks", "one heavy click", "few queries"],
)
def test_thin_rows_are_not_enough_data(rows):
    summary = evaluate(rows, np.tile([0.3, 0.9], len(rows))).summary()
    change = summary.overall.models["v1"].changes["logloss"]
    assert (change.low, change.high, change.significant) == (None, None, False)
    assert summary.table()["logloss_verdict"].to_pylist() == ["not enough data"] * 2
