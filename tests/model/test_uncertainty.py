import math

import numpy as np
import pytest

from clickodds import Model, simulate
from tests import reference
from tests.logged import RATES


def test_it_is_the_sum_of_each_features_rate_times_its_square():
    random = np.random.default_rng(0)
    rows = [{"click": n % 3 == 0, "ad": int(random.zipf(1.5)), "x": n % 5 / 2} for n in range(300)]
    model = Model(label="click", features={"ad": "category", "x": "value"}, learner=RATES)
    model.learn(rows)
    paper = reference.Ftrl(**RATES)
    for row in rows:
        paper.learn({row["ad"]: 1, "x": row["x"]}, row["click"])

    def rate(feature):
        return paper.alpha / (paper.beta + math.sqrt(paper.n[feature]))

    new = [{"ad": ad, "x": x} for ad, x in ((1, 0.0), (2, -3.0), (-7, 0.5))]  # the last ad is unseen
    expected = [rate(None) + rate(row["ad"]) + rate("x") * row["x"] ** 2 for row in new]
    assert model.uncertainty(new) == pytest.approx(expected, rel=1e-5)


def test_the_error_against_the_true_rate_rises_with_it():
    log = simulate.search_ads(120_000, truth=True, click_rate=0.2).read_all()
    crosses = [["topic", "advertiser"], ["device", "match_type"]]
    model = Model(label="click", ignore=["true_p"], crosses=crosses, learner=RATES | {"alpha": 0.1})
    model.learn(log[:100_000])
    p, truth = model.predict(later := log[100_000:]), later["true_p"].to_numpy()
    errors = np.abs(np.log(p / (1 - p)) - np.log(truth / (1 - truth)))
    medians = [np.median(fifth) for fifth in np.array_split(errors[model.uncertainty(later).argsort()], 5)]
    assert medians == sorted(medians) and medians[-1] > 1.5 * medians[0], medians
