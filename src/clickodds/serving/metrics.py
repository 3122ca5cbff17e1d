"""Each worker counts in its own memory and leaves its totals in the stage. A scrape adds them all up."""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import msgspec
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from clickodds.files import replacing
from clickodds.scoring import Usage
from clickodds.serving.stage import TOTALS, read_status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BOUNDS = [float(f"{digit}e{power}") for power in range(-5, 1) for digit in (1, 2.5, 5)]  # seconds
_BY_COLUMN = {  # in the order of `Usage.by_column`
    "cells": "Cells that were read. A context counts once.",
    "missing": "Cells that were absent, null or empty.",
    "features": "Features that were looked up.",
    "unknown": "Features for which the model has no weight.",
}

Totals = Counter[tuple[str, ...]]  # by the name of a series and its labels


class Timings:
    """Of one endpoint."""

    def __init__(self) -> None:
        self.buckets, self.seconds, self.statuses = [0] * (len(_BOUNDS) + 1), 0.0, defaultdict[int, int](int)

    def add(self, status: int, seconds: float) -> None:
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1
        self.seconds += seconds
        self.statuses[status] += 1


class Metrics:
    def __init__(self, stage: Path) -> None:
        self._stage, self._retired = stage, Totals()
        self.timings = defaultdict[str, Timings](Timings)
        self.scores, self.score_sum = 0, 0.0
        self._shared = (0, "")

    def hand_over(self, old: Usage, new: Usage) -> None:
        """Keep the counts of a model that is being replaced."""
        new.unused_fields, old.unused_fields = old.unused_fields, Counter()  # one limit on their number
        self._retired.update(_of_usage(old))

    def share(self, version: str, usage: Usage) -> None:
        state = sum(sum(timings.buckets) for timings in self.timings.values()), version
        if state == self._shared:
            return
        totals = Totals({("scores",): self.scores, ("score_sum",): self.score_sum})
        totals.update(self._retired)
        totals.update(_of_usage(usage))
        for path, timings in self.timings.items():
            totals.update({("bucket", path, str(at)): count for at, count in enumerate(timings.buckets)})
            totals.update({("requests", path, str(code)): count for code, count in timings.statuses.items()})
            totals.update({("seconds", path): timings.seconds})
        with replacing(self._stage / f"{os.getpid()}{TOTALS}", durable=False) as draft:
            draft.write_bytes(msgspec.msgpack.encode(totals))
        self._shared = state

    def scrape(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals = Totals()
        for file in self._stage.glob(f"*{TOTALS}"):  # with those of workers that have gone, so no count falls
            totals.update(msgspec.msgpack.decode(file.read_bytes()))

        def counter(name: str, about: str, series: str, *labels: str) -> Metric:
            family = CounterMetricFamily(f"clickodds_{name}", about, labels=labels)
            for key in sorted(key for key in totals if key[0] == series):
                family.add_metric(key[1:], totals[key])
            return family

        yield counter("requests", "Requests answered.", "requests", "path", "status")
        latency = HistogramMetricFamily(
            "clickodds_request_seconds", "From the headers to the reply.", labels=["path"]
        )
        for _, path in sorted(key for key in totals if key[0] == "seconds"):
            counts = accumulate(totals["bucket", path, str(at)] for at in range(len(_BOUNDS) + 1))
            latency.add_metric(
                [path], list(zip([*map(str, _BOUNDS), "+Inf"], counts, strict=True)), totals["seconds", path]
            )
        yield latency
        yield counter("scores", "Rows and candidates scored.", "scores")
        yield counter("predicted_clicks", "The sum of their scores.", "score_sum")
        for name, about in _BY_COLUMN.items():
            yield counter(f"column_{name}", about, name, "column")
        yield counter(
            "unused_fields", "Sightings of a field that the model does not know.", "unused", "field"
        )

        status = read_status(self._stage)
        version = GaugeMetricFamily("clickodds_model_info", "The version being served.", labels=["version"])
        version.add_metric([status.version], 1)
        yield version
        yield GaugeMetricFamily(
            "clickodds_model_stale", "1 if a newer model was refused.", bool(status.refusal)
        )
        yield CounterMetricFamily("clickodds_models_loaded", "Versions taken up.", status.loaded)
        yield CounterMetricFamily("clickodds_models_refused", "Versions refused.", status.refused)


def _of_usage(usage: Usage) -> Totals:
    totals = Totals({("unused", field): count for field, count in usage.unused_fields.items()})
    for column, counts in usage.by_column().items():
        totals.update({(name, column): count for name, count in zip(_BY_COLUMN, counts, strict=True)})
    return totals
