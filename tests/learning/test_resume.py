from itertools import pairwise

import numpy as np
import pyarrow.csv
import pytest

import clickodds
from tests.learning.logs import Recorder, model_with, scores_of, small_log

LOG = small_log(5000)
CROSS, DROP = 'crosses=[["user", "ad"]]', 'variants.a.drop=["ad"]'
SETTINGS = [
    [DROP, "variants.b.alpha=0.1", 'variants.c.crosses=[["site", "ad"]]'],
    ["memory.sharing=single-value", DROP],
    ["learner.rule=ogd"],
    ["learner.rule=ogd-global"],
    ["learner.rule=ogd-count", "learner.l1=2"],
    ["learner.rule=truncation", "learner.l1=0.03"],
    *(
        [f"learner.rule={rule}", "learner.l1=0.0003", DROP]
        for rule in ("ogd-l1", "truncated-gradient", "fobos", "rda")
    ),
    ["memory.admission=poisson"],
    ["memory.admission=bloom", CROSS],
    ["memory.admission=bloom", "memory.admit_after=2", "memory.admit_window=500"],
    ["memory.weights=q2.13", DROP],
    ["memory.weights=q2.13", "memory.rates=counts", DROP],
    ["memory.limit=66kB", CROSS],
    ["memory.limit=66kB", CROSS, "learner.rule=rda", "learner.l1=1e-5"],
    ["memory.limit=66kB", CROSS, "memory.admission=bloom", *(f"variants.v{at}.l1={at}" for at in range(9))],
    ["subsample=0.3"],
    ["subsample=0.3", "query=request"],
    ["trials.hash_bits=6"],
    ["trials.dropout=0.3", "memory.admission=poisson"],
    ["trials.normalize=true"],
    ["trials.bagging=3"],
]


def assert_same(model, expected):
    ours, theirs = model.contents().arrays, expected.contents().arrays
    for name in (name for name in theirs if name.startswith("learner.")):
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    assert model.result().models == expected.result().models


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_cuts_batches_threads_and_saving_change_no_bit(settings, tmp_path):
    random = np.random.default_rng(SETTINGS.index(settings))
    whole, model = model_with(*settings), model_with(*settings)
    expected, scores = scores_of(whole, LOG), []
    assert whole.result().evicted or not whole.spec.memory.limit
    # The end of a call ends its last query too. The next test stops inside a call.
    starts = np.flatnonzero(np.diff(LOG["request"])) + 1
    cuts = [0, *np.sort(random.choice(starts, 3, replace=False)), len(LOG)]
    for first, end in pairwise(cuts):
        options = {"batch_rows": int(random.integers(30, 900)), "threads": int(random.integers(1, 3))}
        scores.append(scores_of(model, LOG[first:end], **options))
        model.save(tmp_path / "model.odds")
        model = clickodds.load(tmp_path / "model.odds")
    np.testing.assert_array_equal(np.concatenate(scores), expected)
    assert_same(model, whole)


class Interrupter(Recorder):
    def __init__(self, pieces):
        super().__init__()
        self.pieces = pieces

    def scored(self, piece, p, tally):
        super().scored(piece, p, tally)
        if len(self.scores) == self.pieces:
            raise KeyboardInterrupt


@pytest.mark.parametrize("seed", range(4))
def test_a_sampled_run_resumes_inside_queries_that_straddle_batches_and_files(seed, tmp_path):
    random, log, files = np.random.default_rng(seed), LOG[:240], []
    inside = np.flatnonzero(np.diff(log["request"]) == 0) + 1
    cuts = [0, *np.sort(random.choice(inside, 6, replace=False)), len(log)]
    for first, end in pairwise(cuts):
        files.append(tmp_path / f"{first}.csv")
        pyarrow.csv.write_csv(log[first:end], files[-1])
    whole, model = (model_with("subsample=0.3", "query=request") for _ in range(2))
    expected, scores, stops = scores_of(whole, log), [], 0
    while True:
        watcher = Interrupter(random.integers(1, 25))
        try:
            model.feed(files, resume=True, watcher=watcher, batch_rows=int(random.integers(1, 6)))
            break
        except KeyboardInterrupt:
            stops += 1
            model.save(tmp_path / "model.odds")
            model = clickodds.load(tmp_path / "model.odds")
        finally:
            scores += watcher.scores
    assert stops > 2
    np.testing.assert_array_equal(np.concatenate(scores), expected)
    assert_same(model, whole)
