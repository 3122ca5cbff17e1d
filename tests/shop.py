"""A small simulated log in which each column's effect is known, and one country's can be spoiled."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from clickodds import Model

COUNTRIES = np.array(["us", "de", "fr", "jp", "nz"])
FEATURES = {"country": "category", "device": "category", "ad": "category"}
RATES = {"alpha": 0.1, "beta": 1, "l1": 0, "l2": 0}

_ADS = np.random.default_rng(0).normal(0, 0.9, 40)


def shop(rows, seed, *, shift=0.0, spoiled=None, truth=False):
    """`shift` moves every log-odds. In the `spoiled` country, devices have the opposite of their real effect."""
    random = np.random.default_rng(seed)
    country = random.choice(COUNTRIES, rows, p=[0.44, 0.25, 0.15, 0.15, 0.01])
    device, ad = random.integers(2, size=rows), random.integers(len(_ADS), size=rows)
    by_device = (device - 0.5) * np.where(country == spoiled, -1.6, 1.6)
    p = 1 / (1 + np.exp(2 - shift - _ADS[ad] - by_device - 0.3 * (country == "us")))
    columns = {"click": (random.random(rows) < p).astype(int), "country": country, "device": device, "ad": ad}
    return pa.table(columns | ({"true_p": p} if truth else {}))


def trained(data, **keys):
    model = Model({"label": "click", "features": FEATURES, "learner": RATES, "slices": ["country"]} | keys)
    model.feed(data)
    return model


def saved(table, path):
    pyarrow.csv.write_csv(table, path)
    return path
