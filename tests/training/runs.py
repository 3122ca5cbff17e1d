"""Logs to train on, and ways to stop and compare runs."""

import numpy as np

from clickodds.model import Watcher
from clickodds.store import read_file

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
    assert one.arrays.keys() == other.arrays.keys()
    for name, array in one.arrays.items():
        assert array.tobytes() == other.arrays[name].tobytes(), name
