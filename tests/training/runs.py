"""Logs to train on, and ways to stop and compare runs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from clickodds.model import Watcher
from clickodds.store import read_file
from clickodds.training.following import follow, read_status
from tests.serving_fixture import wait_for

SPEC = {
    "label": "click",
    "slices": ["site"],
    "features": {"site": "category", "ad": "category"},
    "learner": {"alpha": 0.1, "beta": 1.0, "l1": 0.01, "l2": 0.0},
}


def log_text(rows, seed=0, bad_every=0, header=True):
    random = np.random.default_rng(seed)
    sites, ads = random.integers(8, size=rows), random.integers(300, size=rows)
    clicks = random.random(rows) < 0.1 + 0.05 * sites
    lines = [f"{seed}-{row},{clicks[row]:d},s{sites[row]},a{ads[row]}\n" for row in range(rows)]
    if bad_every:
        lines[bad_every - 1 :: bad_every] = ["x,0,too,many,cells\n"] * (rows // bad_every)
    return "id,click,site,ad\n" * header + "".join(lines)


def land(path, text):
    """As a careful writer does it."""
    (path := Path(path)).parent.mkdir(exist_ok=True)
    (draft := path.with_name(f".{path.name}")).write_text(text)
    draft.rename(path)


def raw_logs(parts, rows=3000, bad_every=0, sides=("shown", "clicked"), lift=0.0):
    """Each part is `rows` seconds of impressions, one a second, and the clicks that came in that time.

    A click takes up to two minutes. From the first of these parts on, site s0 is clicked `lift` more often.
    """
    start = 1_700_000_000
    for part in parts:
        lines = {"shown": [], "clicked": []}
        for source in range(max(part - 1, 0), part + 1):
            random, ids = np.random.default_rng(source), np.arange(source * rows, (source + 1) * rows)
            sites, ads, delays = (random.integers(most, size=rows) for most in (8, 300, 120))
            clicked = random.random(rows) < 0.1 + 0.05 * sites + lift * (sites == 0) * (source >= parts[0])
            came = clicked & ((ids + delays) // rows == part)
            lines["clicked"] += zip((ids + delays)[came].tolist(), ids[came].tolist(), strict=True)
        lines["clicked"] = ["id,at\n", *(f"{id},{start + at}\n" for at, id in sorted(lines["clicked"]))]
        lines["shown"] = ["id,at,site,ad\n"] + [
            f"{id},{'' if bad_every and id % bad_every == 9 else start + id},s{site},a{ad}\n"
            for id, site, ad in zip(ids.tolist(), sites.tolist(), ads.tolist(), strict=True)
        ]
        for side in sides:
            land(f"{side}/{part}.csv", "".join(lines[side]))


def caught_up(data="logs", out="run", **options):
    """Follow until there is nothing more, and give the status."""
    follow(data, out, **{"spec": SPEC, "resume": True, "settle": 0, "until_idle": 0} | options)
    return read_status(out)


@contextmanager
def following(data="logs", out="run", **options):
    """A follower on another thread. Gives a function that waits until its status meets a condition."""

    def until(condition):
        def met():
            assert not running.done(), running.result()
            return Path(out, "status.json").exists() and condition(status := read_status(out)) and status

        return wait_for(met, 300)

    with ThreadPoolExecutor(1) as pool:
        stop = threading.Event()
        running = pool.submit(follow, data, out, **{"spec": SPEC, "settle": 0, "stop": stop} | options)
        try:
            yield until
        finally:
            stop.set()
        running.result()


class Crash(Exception):
    """Stands for a kill: nothing is saved on the way out."""


class Stopper(Watcher):
    def __init__(self, after_rows=np.inf, error=Crash):
        self.after_rows, self.error, self.notes = after_rows, error, []

    def noted(self, sentence):
        self.notes.append(sentence)

    def scored(self, piece, p, tally):
        if tally.journal.rows >= self.after_rows:
            raise self.error


def assert_same_model(one, other):
    """The weights and the metrics, bit for bit."""
    one, other = read_file(one), read_file(other)
    assert one.texts["spec"] == other.texts["spec"]
    for contents in (one, other):
        contents.arrays.pop("follow.pending", None)
    assert one.arrays.keys() == other.arrays.keys()
    for name, array in one.arrays.items():
        assert array.tobytes() == other.arrays[name].tobytes(), name
