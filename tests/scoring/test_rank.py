"""Ranking gives each candidate the score of its whole row, and the auction follows its rules."""

from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickodds import ClickoddsError, InputError, Model
from clickodds.scoring import run_auction
from tests.logged import KINDS, SPEC, click_rows, learned_bits

ROWS = [{name: row[name] for name in KINDS} for row in click_rows(40, seed=1)]
TIMELESS = {"time": None, "features": {name: kind for name, kind in KINDS.items() if kind != "time"}}
SPECS = {
    "every kind": {},
    "no time": TIMELESS | {"ignore": ["at"]},
    "wide crosses": {"crosses": [["site", "ad", "text"], ["tags", "quality"]], "cross_only": ["ad"]},
    "calibrated": {"calibration": {"method": "power", "by": "site"}},
    "normalised": {"trials": {"normalize": True}},
    "variants": {"variants": {"bare": {"drop": ["ad"]}}},
}


def trained(**keys):
    model = Model(SPEC | keys)
    model.feed(click_rows())
    model.calibrate()
    return model


def split(row, columns):
    return {name: cell for name, cell in row.items() if name not in columns}, {
        name: row[name] for name in columns
    }


@pytest.fixture(scope="module")
def model():
    return trained(**SPECS["no time"])


@pytest.mark.parametrize("keys", SPECS.values(), ids=SPECS)
def test_however_the_columns_are_divided_each_candidate_scores_as_its_whole_row(keys, tmp_path):
    model = trained(**keys)
    scorers = model, model.export(tmp_path / "export.odds", uncertainty=True)
    for columns in (["ad"], ["site"], ["ad", "tags", "quality"], ["text", "at"], list(KINDS), []):
        context, ads = split(ROWS[0], columns)[0], [split(row, columns)[1] for row in ROWS]
        whole = [context | ad for ad in ads]
        p, uncertainty = model.predict(whole), model.uncertainty(whole)
        for scorer in scorers * 2:  # the second time takes the quick way
            ranking = scorer.rank(context, ads)
            np.testing.assert_allclose(ranking.p_click, p, atol=1e-6)
            np.testing.assert_allclose(ranking.uncertainty, uncertainty, rtol=1e-6)


def test_candidates_may_differ_in_their_keys_and_override_the_context(model):
    context = split(ROWS[0], ["ad"])[0]
    model.rank(context, [{"ad": 1}])
    for ads in (
        [{"ad": 1}, {"ad": 2, "site": "news"}, {}],
        [{"ad": 1}, MappingProxyType({"ad": np.int64(2)})],
        [{"site": "news"}, {"ad": 2}],
    ):
        expected = [model.predict_one(context | dict(ad)) for ad in ads]
        np.testing.assert_allclose(model.rank(context, ads).p_click, expected, atol=1e-12)
    assert model.rank(context, [], []).order.tolist() == []


@pytest.mark.parametrize(
    ("context", "ads", "message"),
    [
        ({"site": "news"}, [{"ad": 1}, {"ad": [1]}], r"candidates\[1\]\.ad: several values"),
        ({"site": "news", "views": "many"}, [{"ad": 1}], r"context\.views: not a finite number"),
        ({}, [{"ad": 1}], r"context\.site: absent"),
        ({"site": "news"}, [{"ad": 1}, 7], r"candidates\[1\]: A row maps"),
    ],
)
def test_a_fault_is_named_by_its_place(model, context, ads, message):
    with pytest.raises(InputError, match=message):
        model.rank(context, ads)


def test_many_threads_score_at_once_and_change_nothing(model):
    def work(number):
        context = split(ROWS[number % len(ROWS)], ["ad"])[0]
        ranking = model.rank(context, [{"ad": number * ad} for ad in range(number % 300)])
        return ranking.p_click.tolist(), model.predict_one(context | {"ad": f"new {number}"})

    before, alone = learned_bits(model), list(map(work, range(600)))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(600))) == alone
    assert learned_bits(model) == before


def test_an_auction_worked_by_hand():
    p, bids = (
        np.array([0.1, 0.02, 0.05, 0.5]),
        [1.0, 4.0, 3.0, 0.2],
    )  # worth 0.1, 0.08, 0.15, and under the reserve
    ranking = run_auction(p, None, bids, reserve=0.5)
    assert ranking.order.tolist() == [2, 0, 1]
    assert ranking.costs == pytest.approx([0.1 / 0.05, 0.08 / 0.1, 0.5])
    assert run_auction(p, None, bids, slots=1, reserve=0.5).costs == pytest.approx([2.0])
    assert run_auction(p, None, slots=2).order.tolist() == [3, 0]


@given(
    st.lists(
        st.tuples(st.floats(1e-9, 0.999), st.floats(0, 3), st.floats(0.01, 100) | st.just(0.0)), min_size=1
    ),
    st.integers(0, 5),
    st.floats(0, 2),
    st.sampled_from([0, 0.5, 100]),
)
def test_a_winner_pays_the_least_bid_that_keeps_its_place(ads, slots, reserve, exploration):
    p, uncertainty, bids = map(np.array, zip(*ads, strict=True))

    def auction(bids):
        return run_auction(p, uncertainty, bids, slots, reserve, exploration)

    _, _, order, costs = auction(bids)
    assert len(order) == min(slots, np.count_nonzero(bids >= reserve))
    for place, (winner, cost) in enumerate(zip(order, costs, strict=True)):
        assert reserve <= cost <= bids[winner]
        above, below = (np.where(np.arange(len(p)) == winner, cost * by, bids) for by in (1.001, 0.999))
        if cost > 1e-100:
            assert winner in auction(above).order[: place + 1]
            assert winner not in auction(below).order[: place + 1]


def test_exploration_favours_the_uncertain_and_leaves_the_scores_alone(model, tmp_path):
    context, ads = split(ROWS[0], ["ad"])[0], [{"ad": ad} for ad in (1, 2, 3, "new")]
    plain, exploring = (model.rank(context, ads, [2, 2, 2, 1], exploration=amount) for amount in (0, 50))
    assert exploring.order[0] == 3 == plain.uncertainty.argmax() != plain.order[0]
    assert exploring.p_click.tolist() == plain.p_click.tolist()
    small = model.export(tmp_path / "small.odds")
    assert small.rank(context, ads).uncertainty is None
    with pytest.raises(ClickoddsError, match="--uncertainty"):
        small.rank(context, ads, exploration=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bids": [1]}, "each of the 2"),
        ({"bids": [1, np.nan]}, r"bids\[1\]"),
        ({"bids": [-1, 1]}, r"bids\[0\]"),
        ({"bids": [1, "high"]}, "numbers"),
        ({"slots": -1}, "slots"),
        ({"reserve": 1}, "needs bids"),
        ({"exploration": np.inf}, "exploration"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        run_auction(np.array([0.1, 0.2]), np.ones(2), **settings)
