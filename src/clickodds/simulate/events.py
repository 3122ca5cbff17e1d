"""Raw logs, as servers write them: impressions with no label, and clicks that come later."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.simulate.world import LABEL

ID, TIME = "impression_id", "time"
_SPREAD = 1.5  # of the log of a delay: one click in a hundred takes over 30 times the median


class Period(NamedTuple):
    """What both logs gain in one stretch of time."""

    impressions: pa.Table
    clicks: pa.Table


def events(
    log: Iterable[pa.RecordBatch],
    seed: int = 0,
    *,
    median_delay: float = 20.0,
    repeats: float = 0.02,
    orphans: float = 0.01,
) -> Iterator[Period]:
    """Take a labelled log in time order apart, a period for each batch. Its `time` must be a timestamp.

    Delays are log-normal, in seconds. `repeats` and `orphans` are shares of the clicks. A click that
    would come after the last impression is never logged.
    """
    random, shown = np.random.default_rng([seed, 1]), 0
    ids, times = np.zeros(0, np.int64), np.zeros(0, np.int64)  # of clicks to come, in milliseconds
    for batch in log:
        moments = batch[TIME].cast(pa.timestamp("ms", "UTC"))
        now = moments.cast(pa.int64()).to_numpy()
        rows = np.flatnonzero(batch[LABEL].to_numpy())
        again, stray = (rows[random.random(len(rows)) < share] for share in (repeats, orphans))
        delays = random.lognormal(np.log(1000 * median_delay), _SPREAD, len(rows)).astype(np.int64)
        clicked = now[rows] + delays
        ids = np.concatenate([ids, shown + rows, shown + again, -1 - shown - stray])
        times = np.concatenate([times, clicked, clicked[rows.searchsorted(again)] + 300, now[stray]])
        order = np.argsort(times, kind="stable")
        due, later = np.split(order, [times[order].searchsorted(now[-1], "right")])
        impressions = pa.table(batch.drop_columns([LABEL]))
        impressions = impressions.add_column(0, ID, pa.array(shown + np.arange(len(batch))))
        yield Period(impressions, pa.table({ID: ids[due], TIME: pa.array(times[due], moments.type)}))
        ids, times, shown = ids[later], times[later], shown + len(batch)
