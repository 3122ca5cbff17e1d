"""A small log of every kind of row, and ways to watch a model learn it."""

import numpy as np
import pyarrow as pa

from clickodds import Model, read_spec
from clickodds.model import Watcher

RATES = {"alpha": 0.3, "beta": 0.5, "l1": 0.0, "l2": 0.0}
FEATURES = {"site": "category", "ad": "category", "user": "category", "size": "value"}


def small_log(rows, seed=0):
    """Some values are common and some return only after long gaps. A few rows weigh 0."""
    random = np.random.default_rng(seed)
    site, ad, user = random.integers(4, size=rows), random.zipf(1.5, rows) % 60, random.zipf(1.1, rows)
    size = random.choice([-1.5, 0.25, 0.5, 2.0], rows)
    margin = -1.5 + 0.5 * site + np.sin(ad) + 0.3 * size + 0.8 * (site % 2 == ad % 2)
    return pa.table(
        {
            "click": (random.random(rows) < 1 / (1 + np.exp(1 - margin))).astype(int),
            "w": random.choice([0, 0.5, 1, 3], rows, p=[0.03, 0.1, 0.8, 0.07]),
            "request": np.cumsum(random.random(rows) < 0.3),
            **{"site": site, "ad": ad, "user": user, "size": size},
        }
    )


def model_with(*settings, learner=None, **keys):
    base = {"label": "click", "weight": "w", "features": FEATURES, "slices": []}
    return Model(read_spec(base | {"learner": RATES | (learner or {})} | keys, settings))


def as_rows(log):
    """Each row's features, label and weight, as the references take them."""
    for row in log.to_pylist():
        features = {(name, row[name]): 1 for name in ("site", "ad", "user")} | {("size", ""): row["size"]}
        yield features, row["click"], row["w"]


class Recorder(Watcher):
    def __init__(self):
        self.scores, self.weights, self.lines, self.notes = [], [], [], []

    def noted(self, sentence):
        self.notes.append(sentence)

    def scored(self, piece, p, tally):
        if piece.encoded:
            self.scores.append(p.copy())
            self.weights.append(piece.encoded.examples.rows.weight)
            self.lines.append(piece.place.number + piece.encoded.examples.rows.line)


def scores_of(model, log, **options):
    """Each model's score for each row, from before the row was learned."""
    model.feed(log, watcher=(recorder := Recorder()), **options)
    return np.concatenate(recorder.scores)
