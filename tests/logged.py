"""Small logs, and ways to see what the package makes of them."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

import clickodds
from clickodds.features.encoder import Encoder
from clickodds.features.plan import Plan
from clickodds.features.records import RecordEncoder
from clickodds.logs import ReadOptions, find_sources
from clickodds.model import Watcher

RATES = {"alpha": 0.2, "beta": 0.5, "l1": 0.1, "l2": 0.2}
KINDS = {"site": "category", "ad": "category", "views": "number", "quality": "value"}
KINDS |= {"text": "words", "tags": "list", "at": "time"}
SPEC = {"label": "click", "time": "at", "time_format": "iso", "slices": ["site"], "features": KINDS}
SPEC |= {"learner": RATES, "crosses": [["site", "ad"], ["tags", "tags"]]}


def click_rows(count=600, seed=0):
    """Dicts with a column of each kind, some cells missing, and clicks that depend on the site."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        site = str(random.choice(["news", "New York", "a|b", "café", "NA"]))
        row = {
            "site": site,
            "ad": int(random.zipf(1.5) % 500),
            "views": int(random.geometric(0.01)),
            "quality": round(random.normal(), 3),
            "text": " ".join(random.choice(["Cheap", "red", "shoes,", "hats"], 3)),
            "tags": "|".join(random.choice(["x", "y", "z"], 2)),
        }
        row |= {name: None for name in row if name != "site" and random.random() < 0.1}
        at = str(np.datetime64("2024-03-01T00:00:00") + np.timedelta64(1000 * number, "s"))
        rows.append({"click": int(random.random() < (0.5 if site == "news" else 0.1)), **row, "at": at})
    return rows


def encode(data, *, keep=(), **spec):
    """A small log as one encoded batch."""
    (source,) = find_sources(pa.table(data) if isinstance(data, dict) else data, ReadOptions())
    (chunk,) = source.chunks()
    labelled = "label" in spec or not isinstance(data, dict | list)
    return Encoder(clickodds.read_spec(spec), labelled=labelled, keep=keep).encode(chunk.decode(None))


def rows_of(features):
    """Each row as the value of each key, but for the intercept."""
    offsets, keys, values, _ = (part.tolist() for part in features)
    rows = [dict(zip(keys[a:b], values[a:b], strict=True)) for a, b in pairwise(offsets)]
    assert [len(row) for row in rows] == np.diff(offsets).tolist(), "a key is repeated"
    assert [row.pop(1) for row in rows] == [1] * len(rows)
    return rows


def encode_dicts(rows, **spec):
    """`rows_of`, by the way in for single rows."""
    encoder = RecordEncoder(Plan(clickodds.read_spec(spec), labelled=False))
    return rows_of(encoder.encode(rows).own_features())


def features_of(cells, kind, **spec):
    """Of one column, called c."""
    return rows_of(encode({"c": cells}, features={"c": kind}, **spec).examples.features)


def progressive(model, data, **options):
    """Each row's score from before it was learned."""
    scores = []

    class Collector(Watcher):
        def scored(self, piece, p, tally):
            scores.extend(p[:, 0])

    model.learn(data, watcher=Collector(), **options)
    return np.array(scores)


def learned_bits(model):
    """The weights' state and the metrics, to compare exactly."""
    state = {name: array.tobytes() for name, array in model.contents().arrays.items()}
    result = model.result()
    return {name: state[name] for name in ("learner.keys", "learner.rows")}, result.models, result.rows
