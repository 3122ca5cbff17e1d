import numpy as np
import pyarrow as pa
import pytest

from clickodds import InputError, Model, simulate
from clickodds.pipeline import queries
from tests.learning.logs import Recorder, model_with, small_log


def weights_given(model, log, **options):
    """The weight at which each row was learned: 0 if it was not."""
    model.feed(log, watcher=(recorder := Recorder()), **options)
    weights = np.zeros(len(log))
    weights[np.concatenate(recorder.lines)] = np.concatenate(recorder.weights)
    return weights


@pytest.mark.parametrize(("rows", "batch_rows"), [(6000, None), (600, 2)])
def test_a_query_is_kept_whole_and_weighs_more_only_if_it_has_no_click(rows, batch_rows):
    log = small_log(rows)
    model = model_with("subsample=0.25", "query=request", weight=None)
    weights, unclicked = weights_given(model, log, batch_rows=batch_rows), []
    request, click = log["request"].to_numpy(), log["click"].to_numpy()
    for query in np.unique(request):
        (weight,) = set(weights[request == query])
        assert weight in ([1] if click[request == query].any() else [0, 4])
        unclicked += [weight] * int(weight != 1)
    assert np.mean(unclicked) == pytest.approx(1, abs=3 * (3 / len(unclicked)) ** 0.5)
    assert model.result().skipped == np.count_nonzero(weights == 0)


def test_rows_that_lack_a_query_id_are_drawn_one_by_one():
    log = small_log(8000)
    lacking = np.arange(len(log)) // 10 % 2 == 0
    log = log.drop(["request"]).append_column("request", pa.array(log["request"].to_numpy(), mask=lacking))
    weights = [
        weights_given(model_with("subsample=0.25", "query=request", weight=None), log, batch_rows=size)
        for size in (None, 333)
    ]
    np.testing.assert_array_equal(*weights)
    drawn = weights[0][lacking & (log["click"].to_numpy() == 0)]
    assert set(drawn) == {0, 4}
    assert drawn.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("by_query", [True, False])
def test_keeping_a_tenth_leaves_calibration_within_noise_of_1(by_query):
    names = ["click", "topic", "position", "advertiser", *["request_id"] * by_query]
    log = simulate.search_ads(700_000, seed=3, rows_per_hour=1e9).read_all().select(names)
    model = Model(label="click", query="request_id" if by_query else None, subsample=0.1)
    result = model.learn(log[:600_000])
    assert result.rows < 0.35 * 600_000
    assert result.record.summary.overall.weight == pytest.approx(600_000, rel=0.03)
    bias = result.record.summary.overall.models["control"].bias
    assert bias.low < 0 < bias.high < 4
    # On unsampled rows. The last weights have a noise of their own, which no interval above includes.
    assert model.evaluate(log[600_000:]).models["control"].calibration == pytest.approx(1, abs=0.06)


def test_a_column_that_never_changes_is_refused_as_a_query_id(monkeypatch):
    monkeypatch.setattr(queries, "MAX_QUERY_ROWS", 500)
    log = pa.table({"click": [0] * 900, "request": [7] * 900, "id": range(900)})
    model = model_with("subsample=0.5", "query=request", weight=None, features={"id": "category"})
    with pytest.raises(InputError, match="not a query's id"):
        model.learn(log, batch_rows=100)
