import math

import numpy as np
import pyarrow as pa
import pytest

from tests.learning import references
from tests.learning.logs import FEATURES, RATES, as_rows, model_with, scores_of, small_log

LOG, LATER = small_log(1500), small_log(100, seed=1).select(list(FEATURES))


def logit(p):
    return np.log(p / (1 - p))


def test_hashing_shares_so_many_slots_and_loses_nothing_when_they_are_plenty():
    plain, few, plenty = model_with(), model_with("trials.hash_bits=4"), model_with("trials.hash_bits=40")
    np.testing.assert_array_equal(scores_of(plenty, LOG), scores_of(plain, LOG))
    result = few.learn(LOG)
    assert result.features == 2**4 + 1
    assert result.models["control"].logloss > plain.result().models["control"].logloss


def test_normalisation_learns_each_row_at_unit_length():
    reference, expected = references.Ftrl(**RATES), []
    for row, label, weight in as_rows(LOG):
        length = math.hypot(*row.values())
        expected.append(reference.learn({name: x / length for name, x in row.items()}, label, weight))
    np.testing.assert_allclose(scores_of(model_with("trials.normalize=true"), LOG)[:, 0], expected, atol=2e-6)


def test_dropout_hides_its_share_of_features_and_predicts_from_scaled_weights():
    ids = pa.table({"id": np.arange(10_000)})
    log = ids.append_column("click", [np.arange(len(ids)) % 2])
    effects = []
    for rate in (0, 0.3):
        model = model_with(f"trials.dropout={rate}", features={"id": "category"}, weight=None)
        model.feed(log)
        effects.append(logit(model.predict(ids)) - logit(model.predict_one({"id": "unseen"})))
    learned = effects[1] != 0
    assert learned.mean() == pytest.approx(0.7, abs=0.015)
    np.testing.assert_allclose(effects[1][learned], 0.7 * effects[0][learned], rtol=1e-6)


def test_bagging_scores_with_the_mean_log_odds_of_models_that_each_lack_some_columns():
    model = model_with("trials.bagging=5", "trials.bag_share=0.5")
    scores = scores_of(model, LOG)
    bags = [variant.drop for variant in model.spec.variants.values()]
    assert {len(dropped) for dropped in bags} == {2} and len(set(bags)) > 1
    alone = [model_with(ignore=dropped) for dropped in bags]
    margins = [logit(scores_of(each, LOG)[:, 0]) for each in alone]
    np.testing.assert_allclose(logit(scores[:, -1]), np.mean(margins, axis=0), atol=1e-9)
    margins = [logit(each.predict(LATER)) for each in alone]
    np.testing.assert_allclose(logit(model.predict(LATER)), np.mean(margins, axis=0), atol=1e-9)


@pytest.mark.parametrize("trial", ["hash_bits=5", "dropout=0.3", "normalize=true", "bagging=3"])
def test_one_row_at_a_time_gives_what_a_table_gives(trial):
    batch, single = model_with(f"trials.{trial}"), model_with(f"trials.{trial}")
    expected = scores_of(batch, LOG[:200])[:, -1]
    scores = [
        single.learn_one({name: row[name] for name in FEATURES}, row["click"], row["w"])
        for row in LOG[:200].to_pylist()
    ]
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    np.testing.assert_allclose(
        list(map(single.predict_one, LATER.to_pylist())), batch.predict(LATER), atol=1e-6
    )
