import copy
import pickle
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clickodds.errors import InputError, ModelFileError
from clickodds.evaluation import Evaluator, Summary
from tests.evaluation.scored import blurred, draw, evaluate, make_rows

COUNT = 40_000
MODELS, SLICINGS = ["control", "v1", "v2"], [("ad",), ("site", "ad")]


@pytest.fixture(scope="module", params=["by hour", "by row"])
def log(request):
    """Enough rows to pool and evict values, and to coarsen the timeline and the histograms."""
    rng = np.random.default_rng(1)
    margin, label = draw(rng, COUNT)
    rows = make_rows(
        np.where(rng.random(COUNT) < 0.1, 0.25, label),
        rng.choice([0, 0.3, 1, 1.7], COUNT, p=[0.01, 0.33, 0.33, 0.33]),
        query=np.cumsum(rng.random(COUNT) < 0.3),
        time=np.arange(COUNT) * 100.0 + rng.normal(0, 5000, COUNT) if request.param == "by hour" else None,
        ad=rng.zipf(1.3, COUNT),
        site=rng.integers(0, 3, COUNT),
    )
    p = blurred(rng, margin, 0.5, 0.4, 0.3)
    return rows, p, evaluate(rows, p, SLICINGS)


def feed(evaluator, rows, p, start, stop):
    evaluator.update(rows.take(np.arange(start, stop)), p[start:stop])


def saved(evaluator):
    return {name: array.tobytes() for name, array in evaluator.state().items()}


@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, COUNT), max_size=6))
def test_batches_saves_and_summaries_change_no_bit(log, cuts):
    rows, p, whole = log
    evaluator, edges = Evaluator(MODELS, SLICINGS), [0, *sorted(cuts), COUNT]
    for start, stop in pairwise(edges):
        evaluator.summary()
        state, evaluator = evaluator.state(), Evaluator(MODELS, SLICINGS)
        evaluator.restore(state)
        feed(evaluator, rows, p, start, stop)
    assert evaluator.summary() == whole.summary()
    assert saved(evaluator) == saved(whole)


def test_rows_one_at_a_time(log):
    rows, p, _ = log
    together, apart = Evaluator(MODELS, SLICINGS), Evaluator(MODELS, SLICINGS)
    feed(together, rows, p, 0, 1500)
    for row in range(1500):
        feed(apart, rows, p, row, row + 1)
    assert saved(apart) == saved(together)


def test_pickle_deepcopy_and_json(log):
    for evaluator in (Evaluator(MODELS, SLICINGS), log[2]):
        summary = evaluator.summary()
        assert pickle.loads(pickle.dumps(evaluator)).summary() == summary
        assert copy.deepcopy(evaluator).summary() == summary
        assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary) == summary


def test_a_selection_is_as_if_the_other_models_had_never_been_there(log):
    rows, p, whole = log
    assert saved(whole.select(["v2", "control"])) == saved(
        evaluate(rows, p[:, [2, 0]], SLICINGS, ["v2", "control"])
    )
    with pytest.raises(InputError, match="Did you mean 'control'"):
        whole.select(["contrl"])


def test_selections_that_go_on_apart_join_to_the_same_bits(log):
    rows, p, whole = log
    start = Evaluator(MODELS, SLICINGS)
    feed(start, rows, p, 0, 9000)
    first, rest = start.select(MODELS[:1]), start.select(MODELS[1:])
    feed(first, rows, p[:, :1], 9000, COUNT)
    with pytest.raises(InputError, match="same rows"):
        Evaluator.join([first, rest])
    feed(rest, rows, p[:, 1:], 9000, COUNT)
    assert saved(Evaluator.join([first, rest])) == saved(whole)


def test_a_state_for_other_slices_is_refused(log):
    with pytest.raises(ModelFileError, match="saved metrics"):
        Evaluator(MODELS, [("site",)]).restore(log[2].state())


def test_the_digest_tells_rows_apart_but_not_scores():
    def digest(label, weight=None, score=0.5):
        return evaluate(make_rows(label, weight), np.full(len(label), score)).summary().digest

    assert digest([0, 1, 0]) == digest([0, 1, 0], score=0.1) == digest([0, 1, 1, 0], [1, 0, 1, 1])
    assert (
        len({digest([0, 1, 0]), digest([1, 0, 0]), digest([0, 1, 0], [1, 1, 2]), digest([0, 1, 0, 0])}) == 4
    )
