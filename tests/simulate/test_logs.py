from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from clickodds import simulate
from clickodds.errors import InputError

SHAPES = [simulate.search_ads, simulate.criteo]


def frame(shape, rows, **options):
    log = shape(rows, truth=True, **options).read_pandas()
    return log.assign(margin=np.log(log.true_p / (1 - log.true_p)))


@pytest.fixture(scope="module")
def ads():
    log = frame(simulate.search_ads, 200_000, rows_per_hour=1000)
    return log.assign(at_top=log.margin - np.array(simulate.POSITION_EFFECTS)[log.position - 1])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_seed_fixes_the_log_and_a_short_log_starts_a_longer_one(shape):
    long = shape(60_000, seed=3).read_all()
    long.validate(full=True)
    assert len(long) == 60_000
    assert "true_p" not in long.column_names
    assert shape(1000, seed=3, truth=True).read_all().drop_columns("true_p").equals(long.slice(0, 1000))
    assert not shape(1000, seed=4).read_all().equals(long.slice(0, 1000))
    assert shape(0).read_all().equals(long.slice(0, 0))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rate", [0.002, 0.3])
def test_clicks_follow_the_true_probability_at_the_wanted_rate(shape, rate):
    slow = {"rows_per_hour": 100} if shape is simulate.search_ads else {}
    log = frame(shape, 90_000, click_rate=rate, **slow)
    assert log.true_p.mean() == pytest.approx(rate, rel=0.04)
    for _, fifth in log.groupby(pd.qcut(log.true_p, 5)):
        assert abs((fifth.click - fifth.true_p).sum()) < 4 * np.sqrt(fifth.true_p.sum())


def test_a_request_is_adjacent_rows_of_different_ads_in_order(ads):
    assert ads.request_id.is_monotonic_increasing
    assert ads.time.is_monotonic_increasing
    assert (ads.groupby("request_id").cumcount() + 1 == ads.position).all()
    assert not ads.duplicated(["request_id", "ad"]).any()
    assert ads.groupby("request_id")[["time", "query_text", "country"]].nunique().max().max() == 1


def test_better_and_richer_ads_sit_higher(ads):
    means = ads.groupby("position")[["at_top", "bid"]].mean()
    assert (means.diff().dropna() < 0).all().all()


def test_ads_have_a_long_tail(ads):
    counts = ads.ad.value_counts()
    assert (counts == 1).mean() > 0.5
    assert counts.iloc[:100].sum() > 0.25 * len(ads)


def interaction(log, first, second):
    """The variance of the margin that a pair of columns explains beyond the sum of their own effects."""
    rest = log.at_top
    for column in [first, second] * 5:
        rest = rest - rest.groupby(log[column]).transform("mean")
    return rest.groupby([log[first], log[second]]).transform("mean").var()


def test_planted_crosses_matter_and_others_do_not(ads):
    for cross in simulate.PLANTED_CROSSES:
        assert interaction(ads, *cross) > 0.04
    for cross in [("country", "match_type"), ("topic", "device")]:
        assert interaction(ads, *cross) < 0.004


@pytest.mark.parametrize("column", simulate.USELESS_COLUMNS)
def test_useless_columns_explain_nothing(ads, column):
    assert ads.groupby(column).margin.transform("mean").var() < 0.001


def test_traffic_and_clicks_have_a_daily_cycle(ads):
    hours = ads.groupby(ads.time.dt.hour).margin
    assert hours.size()[12] > 2 * hours.size()[0]
    assert hours.mean()[20] - hours.mean()[8] == pytest.approx(0.3, abs=0.1)


def test_drift_moves_an_advertiser_from_day_to_day():
    def swing(drift):
        log = frame(simulate.search_ads, 45_000, drift=drift, rows_per_hour=130).query(
            "advertiser == 'adv000'"
        )
        return log.groupby(log.time.dt.date).margin.mean().iloc[:-1].std()

    assert swing(1.0) > 4 * swing(0.0)


def test_seeds_share_a_world_but_no_request():
    first, second = (frame(simulate.search_ads, 40_000, seed=seed) for seed in (1, 2))
    common = first.ad.value_counts().index[:50]
    assert first.groupby("ad").margin.mean()[common].corr(second.groupby("ad").margin.mean()[common]) > 0.9
    assert not set(first.request_id) & set(second.request_id)


def test_the_log_begins_at_the_start():
    start = datetime(2031, 7, 1, 9, 30)
    assert simulate.search_ads(1, start=start).read_all()["time"][0].as_py() == start.replace(tzinfo=UTC)


def test_criteo_rows_have_its_shape():
    log = simulate.criteo(20_000).read_pandas()
    assert list(log) == ["click", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    assert log.I2.min() < 0
    assert log.notna().sum(axis=1).mean() - 1 == pytest.approx(34, abs=0.5)
    assert log.filter(like="C").stack().dropna().str.fullmatch("[0-9a-f]{8}").all()
    assert log.C9.nunique() == 3
    assert log.C3.nunique() > 5000


@pytest.mark.parametrize(
    "options", [{"seed": -1}, {"click_rate": 0}, {"click_rate": 5}, {"drift": np.nan}, {"rows_per_hour": 0}]
)
def test_impossible_settings_are_refused_at_once(options):
    with pytest.raises(InputError):
        simulate.search_ads(10, **options)
