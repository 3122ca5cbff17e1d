import numpy as np
import pyarrow as pa
import pytest

from clickodds import Model
from tests.shop import RATES, shop

MONDAY = np.datetime64("2025-03-03T00:00:00")


def timed(seed, first_day, days):
    seconds = np.linspace(first_day, first_day + days, 10_000, endpoint=False) * 86_400
    return shop(10_000, seed, shift=-1).append_column("at", pa.array(MONDAY + seconds.astype("m8[s]")))


def learned(log, **keys):
    model = Model(label="click", learner=RATES, **keys)
    model.feed(log)
    return model


@pytest.mark.parametrize("keys", [{}, {"time": "at"}])
def test_a_model_of_one_day_is_calibrated_on_the_next(keys):
    model = learned(timed(1, 0, 1), **keys)
    assert model.spec.time == "at" and "at" not in model.spec.features
    assert model.evaluate(timed(2, 1, 1)).models["control"].calibration == pytest.approx(1, abs=0.15)


def test_a_time_gives_features_if_it_spans_a_week_or_is_asked_for():
    assert learned(timed(1, 0, 7)).spec.features["at"] == "time"
    for keys in ({"features": {"at": "time"}, "infer": True}, {"crosses": [["at", "ad"]]}):
        spec = learned(timed(1, 0, 1), **keys).spec
        assert spec.features["at"] == "time" and spec.time == "at"
