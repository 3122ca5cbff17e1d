"""Simulated rows with a known click rate, for the tests of metrics and of the report."""

import numpy as np
import pyarrow as pa

from clickodds.evaluation import Evaluator
from clickodds.features.examples import Rows, Slicing


def sigmoid(margin):
    return 1 / (1 + np.exp(-margin))


def make_rows(label, weight=None, *, query=None, time=None, **columns):
    count = len(label)
    slices = {}
    for name, cells in columns.items():
        codes = np.unique(cells, return_inverse=True)[1]
        slices[name] = Slicing(codes.astype(np.uint64) + np.uint64(1), pa.array(cells))
    return Rows(
        line=np.arange(count),
        label=np.asarray(label, float),
        weight=np.ones(count) if weight is None else np.asarray(weight, float),
        base=np.zeros(count),
        query=None if query is None else np.asarray(query, np.uint64),
        time=time,
        slices=slices,
    )


def draw(rng, count, centre=-2.0):
    """True margins, and labels drawn from them."""
    margin = rng.normal(centre, 1, count)
    return margin, rng.random(count) < sigmoid(margin)


def blurred(rng, margin, *noises):
    """The scores of models that see the true margin through more or less noise."""
    return sigmoid(np.stack([margin + noise * rng.normal(size=len(margin)) for noise in noises], 1))


def evaluate(rows, p, slicings=None, models=None):
    p = np.reshape(p, (len(rows), -1))
    models = models or ["control", *(f"v{at}" for at in range(1, p.shape[1]))]
    evaluator = Evaluator(models, [(name,) for name in rows.slices] if slicings is None else slicings)
    evaluator.update(rows, p)
    return evaluator
