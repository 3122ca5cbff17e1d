import numpy as np
import pytest

from clickodds import SpecError
from tests.learning import references
from tests.learning.logs import as_rows, model_with, scores_of, small_log

LOG, LATER = small_log(700), small_log(200, seed=1).drop(["request"])
RIVALS = [
    {"rule": "ogd"},
    {"rule": "ogd-global", "alpha": 1.0},
    {"rule": "ogd-l1", "l1": 0.002137},  # a round one would bring a weight to within rounding of 0,
    {"rule": "ogd-count", "l1": 3.0},
    {"rule": "truncation", "l1": 0.08, "period": 7},
    {"rule": "truncation", "l1": 0.05, "period": 1},
    {"rule": "truncated-gradient", "l1": 0.002, "period": 7},
    {"rule": "truncated-gradient", "l1": 0.004, "period": 3, "threshold": 0.15},
    {"rule": "fobos", "l1": 0.002},
    {"rule": "rda", "l1": 0.002},
]


def assert_agrees(model, reference, tolerance):
    expected = [reference.learn(*row) for row in as_rows(LOG)]
    np.testing.assert_allclose(scores_of(model, LOG, batch_rows=97)[:, 0], expected, atol=tolerance, rtol=0)
    expected = [reference.predict(features) for features, _, _ in as_rows(LATER)]
    np.testing.assert_allclose(model.predict(LATER), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("learner", RIVALS, ids=str)
def test_a_lazy_rule_agrees_with_one_that_shrinks_every_weight_at_every_step(learner):
    model, reference = model_with(learner=learner), references.Rival(**{"alpha": 0.3, "beta": 0.5} | learner)
    assert_agrees(model, reference, 1e-9)
    result = model.result()
    assert result.models["control"].nonzero == sum(w != 0 for w in reference.w.values())
    if learner["rule"] not in ("ogd", "ogd-global", "ogd-l1"):
        assert result.models["control"].nonzero < 0.95 * result.features


@pytest.mark.parametrize("rates", ["gradients", "counts"])
def test_ftrl_in_lanes_agrees_with_the_reference(rates):
    variants = {f"v{at}": {"alpha": 0.1 * (at + 1)} for at in range(9)}
    model = model_with(f"memory.rates={rates}", learner={"l1": 0.2, "l2": 0.5}, variants=variants)
    assert_agrees(model, references.Ftrl(0.3, 0.5, 0.2, 0.5, counts=rates == "counts"), 2e-6)


def test_single_value_stores_the_mean_of_its_variants_steps():
    dropped = [[], *[["site"], ["ad", "size"], ["user"]] * 23]
    variants = {f"v{at}": {"drop": columns} for at, columns in enumerate(dropped[1:])}
    model = model_with("memory.sharing=single-value", learner={"l1": 0.1}, variants=variants)
    reference = references.SingleValue(0.3, 0.5, 0.1, 0.0)
    expected = [reference.learn_all(*row, dropped) for row in as_rows(LOG)]
    np.testing.assert_allclose(scores_of(model, LOG), expected, atol=2e-6, rtol=0)

    views = [{name: x for name, x in row.items() if name[0] != "site"} for row, _, _ in as_rows(LATER)]
    for scores in (model.predict(LATER, variant="v0"), model.variant("v0").predict(LATER)):
        np.testing.assert_allclose(scores, list(map(reference.predict, views)), atol=2e-6, rtol=0)


@pytest.mark.parametrize("learner", RIVALS, ids=str)
def test_a_new_rate_moves_no_weight(learner):
    model = model_with(learner=learner)
    model.feed(LOG)
    before = model.predict(LATER)
    model.change(settings=["learner.alpha=0.05", "learner.beta=2"])
    np.testing.assert_allclose(model.predict(LATER), before, atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["learner.rule=rda", "memory.weights=q2.13"], "state of FTRL"),
        (["learner.rule=fobos", "memory.rates=counts"], "state of FTRL"),
        (["learner.rule=ogd", "memory.sharing=single-value"], "state of FTRL"),
        (["learner.rule=ogd", "learner.l1=1"], "no l1 penalty"),
        (["learner.rule=rda", "variants.a.l2=1"], "no l2 penalty"),
        (["memory.sharing=single-value", "memory.weights=q2.13"], "no other codec"),
        (["memory.sharing=single-value", "variants.a.alpha=0.1"], "share those"),
        (["trials.hash_bits=10", 'variants.a.drop=["ad"]'], "folds columns together"),
        (["trials.normalize=true", "trials.bagging=3"], "scales a row"),
        (["memory.limit=1kB"], "66kB or more"),
    ],
)
def test_a_combination_that_is_not_built_is_refused_with_the_reason(settings, reason):
    with pytest.raises(SpecError, match=reason):
        model_with(*settings)
