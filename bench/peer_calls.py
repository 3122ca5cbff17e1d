"""The peers' Python calls. Each function is a process, which imports nothing that the peer does not need."""

import json
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from bench import peers
from bench.peers import FEW_ROWS

_FEW_CALLS = 9


class Clock(dict[str, float]):
    """Seconds by name. A call on few rows is the median of several, after one that warms it."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.rows = rows

    def time(self, name: str, call: Callable[[], Any], *, repeat: bool = True) -> Any:
        seconds, outcomes = [], []
        for _ in range(1 + _FEW_CALLS if repeat and self.rows <= FEW_ROWS else 1):
            began = time.perf_counter()
            outcomes.append(call())  # and kept, since letting one go takes time too
            seconds.append(time.perf_counter() - began)
        self[name] = median(seconds[-_FEW_CALLS:])
        return outcomes[-1]

    def check(self, rows: float) -> None:
        if rows != self.rows:
            raise RuntimeError(f"It took {rows:,} rows of {self.rows:,}.")


def vw(rows: str, log: str, *flags: str) -> str:
    """The seconds to learn a log and to score it. It leaves `model.vw`."""
    from vowpalwabbit import Workspace

    clock = Clock(int(rows))
    words = [*peers.vw_ftrl(rows=clock.rows), *flags, "--quiet", "-d", log]
    learner = clock.time("learn", lambda: Workspace(arg_list=words))
    clock.check(learner.get_weighted_examples())
    learner.save("model.vw")
    # Without -d, the log waits for `run_parser`, so the model is loaded before the clock starts.
    scoring = ["-t", "-i", "model.vw", "--quiet", "-p", "scores.txt", log]
    ready = [Workspace(arg_list=scoring) for _ in range(1 + _FEW_CALLS if clock.rows <= FEW_ROWS else 1)]
    scorers = iter(ready)
    clock.time("predict", lambda: next(scorers).run_parser())
    clock.check(ready[0].get_weighted_examples())
    return json.dumps(clock)


def datatable(use: str, rows: str, log: str) -> str:
    """The seconds of each call. With `use` as "command" it only learns and saves; otherwise it scores too."""
    import datatable as dt

    def read() -> Any:
        return _read(log) if objects is None else dt.Frame(objects)

    objects, clock = object_frame(log) if log.endswith(".parquet") else None, Clock(int(rows))
    frame = clock.time("read", read, repeat=use != "command")
    clock.check(frame.nrows)
    learner = clock.time("fit", lambda: _fitted(frame), repeat=use != "command")
    clock["learn"] = clock["read"] + clock["fit"]
    if objects is not None:  # the estimator is given that very frame
        clock["fit"] = clock["learn"]
    if use == "command":
        learner.model.to_jay("model.jay")  # three times as fast as pickling, though it cannot be loaded
    else:
        clock.time("predict", lambda: learner.predict(read()[:, 1:]))
        Path("model.pickle").write_bytes(pickle.dumps(learner))
    return json.dumps(clock)


def datatable_predict(model: str, log: str) -> None:
    with Path(model).open("rb") as file:
        pickle.load(file).predict(_read(log)[:, 1:])[:, -1].to_csv("scores.csv", header=True)


def _read(log: str) -> Any:
    import datatable as dt

    if Path(log).is_dir():
        return dt.rbind(dt.iread(sorted(map(str, Path(log).iterdir())), sep="\t", header=True), force=True)
    return dt.fread(log, sep="\t" if log.endswith(".tsv") else ",", header=True)


def object_frame(parquet: str) -> Any:
    """A Criteo-shaped log in pandas, with each id a Python string."""
    import pandas as pd
    import pyarrow.parquet as pq

    file = pq.ParquetFile(parquet)
    columns = {name: file.read([name])[0].to_numpy() for name in file.schema.names}
    return pd.DataFrame(
        {name: pd.Series(cells, dtype=cells.dtype) for name, cells in columns.items()}, copy=False
    )


def _fitted(frame: Any) -> Any:
    from datatable.models import Ftrl

    alpha, beta, l1, l2 = peers.RATES.values()
    bins = 1 << peers.bits(frame.nrows)
    learner = Ftrl(alpha=alpha, beta=beta, lambda1=l1, lambda2=l2, nbins=bins, model_type="binomial")
    learner.fit(frame[:, 1:], frame[:, "click"])
    return learner
