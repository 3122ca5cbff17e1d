import signal

import numpy as np
import pyarrow as pa
import pytest

from clickodds import Model
from clickodds.compiled.arrays import used_up
from clickodds.features.encoder import Encoder
from clickodds.learning import Learner, index, table
from clickodds.learning import learner as learner_module
from clickodds.learning.index import FIRST_ROW, KeyIndex
from clickodds.logs import TableBatch
from tests.logged import RATES


def test_a_large_index_keeps_every_row_as_it_grows():
    keys = np.random.default_rng(0).integers(2**64, size=1_200_000, dtype=np.uint64)
    keys[:FIRST_ROW] = KeyIndex(FIRST_ROW).keys()
    large = KeyIndex(len(keys), keys)
    large.rows_of(keys)  # fills the front
    large = large.resized(2 * len(keys))
    np.testing.assert_array_equal(large.keys(), keys)
    np.testing.assert_array_equal(large.rows_of(keys)[FIRST_ROW:], np.arange(FIRST_ROW, len(keys)))
    assert not large.rows_of(keys[FIRST_ROW:] ^ np.uint64(1 << 20)).any()


def test_ctrl_c_while_the_table_grows_loses_nothing(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupted(array):
        yield from used_up(array)
        signal.raise_signal(signal.SIGINT)

    model, scores = Model(features={"a": "category"}, learner=RATES | {"l1": 0}), []
    for value in range(1000):
        model.learn_one({"a": value}, True)
    monkeypatch.setattr(index, "used_up", interrupted)
    with pytest.raises(KeyboardInterrupt):
        for value in range(1000, 5000):
            scores = [model.predict_one({"a": known}) for known in range(0, 1000, 250)]
            model.learn_one({"a": value}, True)
    assert [model.predict_one({"a": known}) for known in range(0, 1000, 250)] == scores


@pytest.mark.parametrize("distinct", [60_000, 9_000])
def test_growing_ahead_of_need_changes_nothing_but_the_steps(monkeypatch, distinct):
    """With fewer distinct ids, the forecast is wrong: they stop coming."""
    monkeypatch.setattr(table, "_SMALL", 1024)
    sizes, resized = [], KeyIndex.resized
    monkeypatch.setattr(KeyIndex, "resized", lambda self, size: sizes.append(size) or resized(self, size))
    ids = np.arange(60_000)
    log = pa.table({"click": ids % 7 == 0, "id": ids % distinct})
    spec = Model(label="click", features={"id": "category"}, learner=RATES).spec
    results, states, steps = [], [], []
    for share in (lambda done: None, lambda done: done / len(log)):
        learner = Learner(spec)
        for first in range(0, len(log), 500):
            part = log.slice(first, 500).to_batches()[0]
            batch = TableBatch(part, tuple(part.schema.names), 500, np.arange(500))
            rows, features = Encoder(spec, labelled=True).encode(batch).examples
            learner.learn(features, rows.label, rows.weight, rows.base)
            learner.pace(share(first + 500))
        results.append(learner.bytes)
        states.append(learner.state())
        steps.append(sizes.copy())
        sizes.clear()
    np.testing.assert_equal(*states)
    assert results[0] == results[1]
    assert len(steps[1]) < len(steps[0]) if distinct == len(log) else max(steps[1]) > max(steps[0])


def test_a_table_in_memory_tells_how_much_of_it_is_done(monkeypatch):
    shares = []
    monkeypatch.setattr(Learner, "pace", lambda self, share: shares.append(share))
    ids = np.arange(100_000)
    Model(label="click", features={"id": "category"}, learner=RATES).learn(
        pa.table({"click": ids % 2, "id": ids})
    )
    assert shares == sorted(shares) and shares[0] < 0.5 and shares[-1] == 1


def test_looking_only_in_front_changes_no_weight(monkeypatch):
    """New ids come first, and then the same ones again."""
    ids = np.arange(6000)
    log, states = pa.table({"click": ids % 7 == 0, "a": ids % 4000, "b": ids % 3000}), []
    for cached in (0, 2**30):
        monkeypatch.setattr(learner_module, "_CACHED", cached)
        model = Model(label="click", features={"a": "category", "b": "category"}, learner=RATES)
        model.learn(log, batch_rows=500)
        states.append(model.weights.state())
    np.testing.assert_equal(*states)
