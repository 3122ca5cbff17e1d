from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import clickodds
from clickodds import simulate
from clickodds.errors import MemoryShortError
from clickodds.learning import table
from tests.learning.logs import RATES, Recorder, model_with, scores_of, small_log

ONE_ID = {"features": {"id": "category"}, "weight": None}


def log_of(ids, seed=0):
    return pa.table({"click": np.random.default_rng(seed).integers(2, size=len(ids)), "id": ids})


def admitted(model, ids):
    """An id that the model lacks is scored by the intercept alone."""
    return model.predict(pa.table({"id": ids})) != model.predict_one({"id": "unseen"})


@pytest.mark.parametrize("after", [1, 2, 4])
def test_bloom_admits_a_few_features_early_and_none_late(after):
    ids = np.random.default_rng(1).integers(40_000, size=40_000 * after)
    model = model_with("memory.admission=bloom", f"memory.admit_after={after}", **ONE_ID)
    model.feed(log_of(ids))
    values, counts = map(np.array, zip(*Counter(ids.tolist()).items(), strict=True))
    inside = admitted(model, values)
    assert inside[counts > after].all()
    assert inside[counts <= after].mean() < 0.04 * after


def test_bloom_remembers_a_whole_window_as_it_rolls_and_then_forgets():
    window, ids = 4000, np.arange(60_000)
    near, far = ids[window::7] - window + 1, ids[: 2 * window : 7] + 2
    stream = np.insert(ids, np.arange(window, len(ids), 7), near)
    model = model_with("memory.admission=bloom", f"memory.admit_window={window}", **ONE_ID)
    model.feed(log_of(np.append(stream, far)))
    assert admitted(model, near).all()
    assert admitted(model, far).mean() < 0.1
    assert model.contents().arrays["learner.filter.words"].nbytes <= 3 * window


@pytest.mark.parametrize("sightings", [1, 5])
def test_poisson_admits_with_the_same_chance_at_each_sighting(sightings):
    model = model_with("memory.admission=poisson", "memory.admit_probability=0.1", **ONE_ID)
    features = model.learn(log_of(np.tile(np.arange(20_000), sightings))).features
    assert features / 20_000 == pytest.approx(1 - 0.9**sightings, abs=0.012)


@pytest.mark.parametrize("click", [0, 1])
@pytest.mark.parametrize("units", [0.1, 0.5, 2.3])
def test_rounding_to_q2_13_is_unbiased_even_for_steps_below_its_resolution(units, click):
    """Each id gets one step, of so many units of 2^-13."""
    ids, weights = pa.table({"id": np.arange(20_000)}), {}
    for form in ("float", "q2.13"):
        learner = {"alpha": 2 * units / 2**13, "beta": 1.0}
        model = model_with(f"memory.weights={form}", learner=learner, **ONE_ID)
        rows = len(ids)
        model.feed(ids.append_column("click", [[click] * rows]))
        p = np.append(model.predict(ids), model.predict_one({"id": "unseen"}))
        margins = np.log(p / (1 - p))
        weights[form] = (margins[:-1] - margins[-1]) * 2**13
    np.testing.assert_allclose(weights["q2.13"], weights["q2.13"].round(), atol=1e-6)
    assert np.abs(weights["q2.13"] - weights["float"]).max() < 1
    assert abs(weights["float"].mean()) > units / 5
    assert weights["q2.13"].mean() == pytest.approx(weights["float"].mean(), abs=4 * 0.5 / len(ids) ** 0.5)


def test_q2_13_takes_16_bits_and_leaves_room_for_a_low_click_rate():
    log = simulate.search_ads(150_000, click_rate=0.002).read_all().select(["click", "device"])
    variants = {f"v{at}": {"beta": 0.2 * (at + 1)} for at in range(15)}
    memory = {"weights": "q2.13", "rates": "counts"}
    model = clickodds.Model(label="click", learner=RATES, memory=memory, variants=variants)
    model.feed(log)
    assert model.predict_one({"device": "unseen"}) < 0.018  # which is a margin of -4
    assert model.evaluate(log).models["v14"].calibration == pytest.approx(1, abs=0.15)
    assert model.contents().arrays["learner.rows"].shape[1] == 16 * 2 + 8


@pytest.mark.parametrize(
    "settings",
    [[], ["memory.admission=bloom"], ["variants.a.l1=1", "memory.weights=q2.13"], ["learner.rule=fobos"]],
    ids=str,
)
def test_a_run_stays_inside_a_quarter_of_its_need_and_says_what_it_evicted(settings):
    log, settings = small_log(60_000), [*settings, 'crosses=[["user", "ad"], ["user", "site"]]']
    free = model_with(*settings).learn(log)
    limit = free.state_bytes // 4
    model, recorder = model_with(*settings, f"memory.limit={limit}"), Recorder()
    for first in range(0, len(log), 3000):
        result = model.learn(log[first : first + 3000], watcher=recorder)
        assert result.state_bytes <= limit
    assert result.evicted > 0
    assert sum("memory.limit" in note for note in recorder.notes) == 1
    assert result.models["control"].logloss < 1.005 * free.models["control"].logloss


def test_eviction_takes_the_features_with_least_behind_them():
    common = np.arange(100)
    ids = np.append(np.tile(common, 30), np.arange(1000, 21_000))
    model = model_with("memory.limit=100kB", **ONE_ID)
    result = model.learn(pa.table({"click": ids % 2, "id": ids}))
    assert admitted(model, common).all()
    assert result.evicted + result.features == 1 + len(set(ids))


def test_with_no_limit_and_memory_short_train_saves_and_names_the_setting(monkeypatch, tmp_path):
    variants = {f"v{at}": {"beta": 1.0 + at} for at in range(15)}
    spec, log = model_with(variants=variants, **ONE_ID).spec, log_of(np.arange(120_000))
    with monkeypatch.context() as patch:
        patch.setattr(table, "free_memory", lambda: 10_000_000)
        with pytest.raises(MemoryShortError, match=r"Set memory\.limit"):
            clickodds.train(log, tmp_path, spec=spec, batch_rows=10_000)
    assert 0 < clickodds.load(tmp_path).result().rows < len(log)

    resumed = clickodds.train(log, tmp_path, resume=True).model
    whole = clickodds.Model(spec)
    scores_of(whole, log)
    assert resumed.result().models == whole.result().models
