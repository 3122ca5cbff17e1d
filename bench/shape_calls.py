"""Our side of the shapes, where it is not a command: Python calls, each function a process, and HTTP."""

import http.client
import json
import resource
import sys
import time
import tomllib
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from bench.estimator import SGD
from bench.peer_calls import Clock, object_frame
from bench.peers import FEW_ROWS
from bench.shape_logs import MADE, first_rows

_BODY, _MOST_ROWS = 1 << 20, 1000  # bytes and rows in a request
_BODIES, _SECONDS = 10, 1.5


def time_model(rows: str, log: str, spec: str, warm: str) -> str:
    """The seconds of each call, and by how many bytes beyond its state learning raised the process's peak."""
    from clickodds import Model, read_spec

    def learned(data: Any) -> tuple[Model, Any]:
        result = (model := Model(settings)).learn(data)
        # A small log works this out only when asked, and VW always does.
        _ = result.models["control"].logloss
        return model, result

    first, data = (object_frame(path) if path.endswith(".parquet") else path for path in (warm, log))
    clock, settings = Clock(int(rows)), read_spec(spec)
    learned(first)[0].predict(first)
    before = psutil.Process().memory_info().rss
    model, result = clock.time("learn", lambda: learned(data))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    clock["beyond"] = peak - before - result.state_bytes
    clock.check(result.rows)
    clock.check(len(clock.time("predict", lambda: model.predict(data))))
    return json.dumps(clock)


def time_estimator(given: str, rows: str, log: str, spec: str, warm: str) -> str:
    """One epoch in order, as the peers make it. A matrix is given to scikit-learn's SGDClassifier too."""
    from pyarrow import csv
    from sklearn.linear_model import SGDClassifier

    from clickodds.sklearn import FTRLClassifier

    def read(path: str, rows: int) -> tuple[Any, Any]:
        if given != "table":
            return MADE[given].matrix(rows)
        if path.endswith(".parquet"):
            return (frame := object_frame(path)), frame.pop("click").to_numpy()
        return (table := csv.read_csv(path)).drop_columns("click"), table["click"].to_numpy()

    clock, settings = Clock(int(rows)), tomllib.loads(Path(spec).read_text())
    settings.pop("label", None)
    learners = {"fit": FTRLClassifier(spec=settings, shuffle=False)}
    if given != "table":
        learners["SGDClassifier"] = SGDClassifier(**SGD, shuffle=False)
    first, whole = read(warm, FEW_ROWS), read(log, clock.rows)
    for name, learner in learners.items():
        learner.fit(*first)
        clock.time(name, partial(learner.fit, *whole))
    return json.dumps(clock)


def post_rows(port: int, log: Path, scores: Path) -> tuple[float, int]:
    """Rows a second on one connection, and the rows in a request. The replies must be the command's `scores`."""
    size = min(_BODY // len(json.dumps(first_rows(log, 1))), _MOST_ROWS)
    rows = first_rows(log, size * _BODIES)
    bodies = [json.dumps({"rows": rows[at : at + size]}).encode() for at in range(0, len(rows), size)]

    def post(body: bytes) -> bytes:
        connection.request("POST", "/v1/predict", body)
        if (reply := connection.getresponse()).status != 200:
            raise RuntimeError(f"The server answered {reply.status}: {reply.read()!r}")
        return reply.read()

    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        replies = [p for body in bodies for p in json.loads(post(body))["p_click"]]
        np.testing.assert_allclose(replies, np.loadtxt(scores, skiprows=1, max_rows=len(rows)), atol=1e-5)
        began, rounds = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < _SECONDS:
            for body in bodies:
                post(body)
            rounds += 1
    return rounds * len(rows) / seconds, size
