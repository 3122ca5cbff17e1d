import numpy as np
import pyarrow as pa
import pytest

from clickodds import Model
from clickodds.pipeline.rates import FIXED
from tests.logged import click_rows, learned_bits


def loss(table, **spec):
    return Model(spec, label="click").learn(table).models["control"].logloss


def test_the_resolved_spec_learns_the_same_model_from_row_0():
    rows, chosen = click_rows(1500), Model(label="click")
    chosen.learn(rows)
    again = Model(chosen.spec)
    again.learn(rows)
    assert chosen.spec.resolved and learned_bits(again) == learned_bits(chosen)


def test_the_choices_do_not_depend_on_batches_or_on_rows_past_the_sample():
    random = np.random.default_rng(0)
    ads = random.zipf(1.3, 120_000) % 1000
    table = pa.table({"click": random.random(len(ads)) < 0.3 * (ads % 3 == 0), "ad": ads})
    first, second = Model(label="click"), Model(label="click")
    first.learn(table[:100_001])
    second.learn(pa.RecordBatchReader.from_batches(table.schema, table.to_batches(7_000)))
    assert first.spec == second.spec


@pytest.mark.parametrize("scale", [1, 1e4])
def test_the_chosen_rates_are_near_the_best_at_any_scale(scale):
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    table = pa.table({"click": random.random(3000) < 1 / (1 + np.exp(-2 * x)), "x": x * scale})
    grid = [{"alpha": alpha, "beta": 1, "l1": 0, "l2": 0} for alpha in np.geomspace(1e-5, 10, 13)]
    best = min(loss(table, features={"x": "value"}, learner=rates) for rates in grid)
    assert loss(table, features={"x": "value"}) < 1.01 * best


def test_a_given_rate_is_kept_and_too_few_rows_get_the_fixed_ones():
    model = Model(label="click", learner={"alpha": 0.123})
    assert "alpha" not in model.learn(click_rows()).notes[-1] and model.spec.learner.alpha == 0.123
    model = Model(label="click")
    assert "fixed" in model.learn(click_rows(100)).notes[-1]
    assert {name: getattr(model.spec.learner, name) for name in FIXED} == FIXED


@pytest.mark.parametrize(("name", "spec"), [("avazu.csv.gz", {"ignore": ["id"]}), ("ipinyou.libsvm.gz", {})])
def test_on_real_logs_they_are_within_a_percent_of_a_grid(real_logs, name, spec):
    grid = {
        f"{a} {b}": {"alpha": a, "beta": b} for a in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) for b in (0.1, 1)
    }
    searched = Model(spec, label="click", learner=FIXED, variants=grid).learn(real_logs / name)
    assert loss(real_logs / name) < 1.01 * min(model.logloss for model in searched.models.values())


@pytest.mark.parametrize(
    ("name", "label", "rows"),
    [
        ("kdd12-clicks.csv.gz", "click", 39_948),
        ("criteo-terabyte.tsv.gz", "c1", 1000),
        ("open-bandit.csv.gz", "click", 10_000),
        ("a9a.libsvm.gz", None, 32_561),
        ("lightctr.ffm.gz", None, 1000),
        ("outbrain.vw", None, 100),
        ("rcv1.vw.gz", None, 1000),
        ("houses.vw", None, 3),
    ],
)
def test_every_real_log_trains_with_no_options(real_logs, name, label, rows):
    result = Model(label=label).learn(real_logs / name)
    assert (result.rows, result.rejected) == (rows, 0)
    assert result.models["control"].normalized_entropy < (1.25 if rows > 3 else 2)
