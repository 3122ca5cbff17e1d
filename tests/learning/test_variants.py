import numpy as np
import pyarrow as pa
import pytest

from clickodds import Model
from tests.learning.logs import FEATURES, model_with, scores_of, small_log

LOG = small_log(1500)
FIRST, SECOND, LATER = LOG[:700], LOG[700:1300], LOG[1300:]
PENALTIES = {"ogd": 0, "ogd-global": 0, "ogd-count": 2, "truncation": 0.03, "ftrl": 0.5}


@pytest.mark.parametrize(
    "settings",
    [
        *(
            [f"learner.rule={rule}"]
            for rule in ("ftrl", "ogd", "ogd-global", "ogd-l1", "ogd-count", "truncation", "fobos", "rda")
        ),
        ["learner.rule=truncated-gradient"],
        ["memory.weights=q2.13"],
        ["memory.rates=counts"],
        ["memory.weights=q2.13", "memory.rates=counts"],
        ["memory.admission=poisson", "memory.admit_probability=0.3"],
        ["subsample=0.4", "query=request"],
        ["trials.dropout=0.3"],
    ],
    ids=str,
)
def test_a_variant_equals_that_model_alone_and_so_does_its_copy_when_trained_on(settings):
    l1 = PENALTIES.get(model_with(*settings).spec.learner.rule, 0.001)
    shared, added = ["site", "user"], ["ad", "site"]
    variants = {f"filler{at}": {"beta": 1.0 + at} for at in range(6)} | {
        "rates": {"alpha": 0.1, "l1": l1},
        "fewer": {"drop": ["user"], "l1": l1},  # in a second block of lanes
        "crossed": {"crosses": [added]},
    }
    no_user = {name: kind for name, kind in FEATURES.items() if name != "user"}
    alone = {
        "control": model_with(*settings, crosses=[shared]),
        "rates": model_with(*settings, crosses=[shared], learner={"alpha": 0.1, "l1": l1}),
        "fewer": model_with(*settings, features=no_user, learner={"l1": l1}),
        "crossed": model_with(*settings, crosses=[shared, added]),
    }
    together = model_with(*settings, crosses=[shared], variants=variants)
    scores, result = scores_of(together, FIRST), together.result()

    def assert_close(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=1e-9, rtol=0)

    for name, model in alone.items():
        assert_close(scores[:, together.spec.models.index(name)], scores_of(model, FIRST)[:, 0])
        own = LATER.select(list(model.spec.features))
        assert_close(together.predict(LATER.select(list(FEATURES)), variant=name), model.predict(own))
        assert result.models[name].nonzero == model.result().models["control"].nonzero
        copy = together.variant(name)
        assert_close(scores_of(copy, SECOND), scores_of(model, SECOND))
        assert_close(copy.result().models["control"].logloss, model.result().models["control"].logloss)


def test_single_value_ranks_ablations_as_exact_variants_do_in_a_tenth_of_the_bytes():
    random, rows = np.random.default_rng(0), 60_000
    cells = {f"c{at}": random.integers(50, size=rows) for at in range(20)}
    spreads = random.permutation(np.geomspace(0.05, 0.6, 20))
    margin = sum(random.normal(0, s, 50)[cell] for s, cell in zip(spreads, cells.values(), strict=True))
    log = pa.table({"click": random.random(rows) < 1 / (1 + np.exp(2 - margin)), **cells})
    variants, ranks, sizes = {name: {"drop": [name]} for name in cells}, [], []
    for sharing in ("exact", "single-value"):
        model = Model(label="click", features=dict.fromkeys(cells, "category"), variants=variants)
        model.change(settings=[f"memory.sharing={sharing}"])
        result = model.learn(log)
        ranks.append(np.argsort(np.argsort([result.models[name].logloss for name in cells])))
        sizes.append(model.contents().arrays["learner.rows"].nbytes)
    assert np.corrcoef(*ranks)[0, 1] >= 0.9
    assert sizes[1] <= sizes[0] / 10
