import threading

from clickodds import Model
from clickodds.logs import sources
from tests.shop import RATES, saved, shop


def test_a_log_of_one_batch_starts_no_thread_unless_they_are_asked_for(tmp_path, monkeypatch):
    log, started, start = saved(shop(500, 1), tmp_path / "log.csv"), [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    model = Model(label="click", learner=RATES)
    model.learn(log)
    alone = model.predict(log)
    assert not started
    assert (model.predict(log, threads=2) == alone).all() and started


def test_only_logs_that_are_known_to_be_short_are_brief():
    def brief(*logs):
        return sources.is_brief(sources.Source(name, size, iter) for name, size in logs)

    assert brief(("a.csv", 2**20)) and brief(("a.csv.gz", 2**16))
    assert not brief(*[("a.csv", 2**20)] * 3) and not brief(("a.parquet", 2**20)) and not brief(("-", None))
