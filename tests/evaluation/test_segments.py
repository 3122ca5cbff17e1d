from collections import Counter

import numpy as np
import pytest

from clickodds.evaluation.slots import MOST_VALUES
from tests.evaluation.scored import evaluate, make_rows


def summarise(count, weight=None, **parts):
    return evaluate(make_rows(np.arange(count) % 5 == 0, weight, **parts), np.full(count, 0.2)).summary()


def test_a_column_of_many_values_keeps_its_largest_and_pools_the_rest():
    ads = np.random.default_rng(1).zipf(1.2, 200_000)
    *kept, pool = summarise(len(ads), ad=ads).slices
    assert len(kept) == MOST_VALUES
    assert (pool.pooled, pool.name) == (True, "ad: all other values")
    assert pool.rows + sum(segment.rows for segment in kept) == len(ads)
    assert {str(ad) for ad, _ in Counter(ads.tolist()).most_common(100)} <= {s.values[0] for s in kept}
    for segment in kept:  # exactly its rows from the one that it names
        assert segment.rows == np.count_nonzero(ads[segment.tracked_from :] == int(segment.values[0]))


def test_a_large_value_that_comes_late_is_tracked_and_says_since_when():
    rng = np.random.default_rng(2)
    ads = rng.integers(0, 2000, 200_000)
    ads[150_000::5] = -1
    largest = summarise(len(ads), ad=ads).slices[0]
    assert largest.values == ("-1",)
    assert 150_000 < largest.tracked_from < 152_000


def test_size_is_by_weight():
    weight = np.where(np.arange(5000) == 4000, 1000.0, 1.0)
    largest = summarise(5000, weight, ad=np.arange(5000)).slices[0]
    assert (largest.values, largest.weight) == (("4000",), 1000)


def test_pairs_keep_their_order():
    rows = make_rows([0, 1, 1], a=[1, 2, 2], b=[2, 1, 1])
    slices = evaluate(rows, [0.5] * 3, [("a", "b")]).summary().slices
    assert [(segment.name, segment.rows) for segment in slices] == [("a = 2, b = 1", 2), ("a = 1, b = 2", 1)]


def test_hours_come_in_order_whatever_the_order_of_the_rows():
    time = np.array([7200, 3599.9, np.nan, -1, 3600, 1e300, 7201, -np.inf])
    summary = summarise(len(time), time=time)
    assert (summary.period, summary.period_unit) == (1, "hours")
    assert [(period.name, period.start, period.rows) for period in summary.timeline] == [
        ("1969-12-31 23:00", -3600, 1),
        ("1970-01-01 00:00", 0, 1),
        ("1970-01-01 01:00", 3600, 1),
        ("1970-01-01 02:00", 7200, 2),
        ("no time", None, 3),
    ]
    assert summary.timeline_table()["rows"].to_pylist() == [1, 1, 1, 2, 3]


@pytest.mark.parametrize(("days", "hours_a_period"), [(10, 1), (30, 3), (200, 24), (40_000, 6144)])
def test_a_long_timeline_coarsens_and_loses_no_row(days, hours_a_period):
    time = 1.7e9 + np.random.default_rng(3).uniform(0, days * 86400, 20_000)
    time[::100] = np.nan
    summary = summarise(len(time), time=time)
    assert summary.period == hours_a_period
    starts = time[~np.isnan(time)] // (3600 * hours_a_period) * (3600 * hours_a_period)
    assert {period.start: period.rows for period in summary.timeline} == Counter(starts.tolist()) | {
        None: 200
    }


def test_without_times_the_timeline_counts_rows():
    summary = summarise(100_100)
    assert (summary.period, summary.period_unit) == (2000, "rows")
    assert [period.rows for period in summary.timeline] == [2000] * 50 + [100]
    assert summary.timeline[-1].name == "rows 100,001 to 100,100"
