"""Why a row has its score, and which features matter most over many."""

import msgspec
import numpy as np

from clickodds.compiled import Floats, Keys
from clickodds.features.examples import Features
from clickodds.scoring.naming import Names
from clickodds.scoring.scorer import Scorer


class Contribution(msgspec.Struct, frozen=True):
    column: str  # or a cross, or the intercept
    value: str
    x: float
    weight: float
    contribution: float  # weight × x
    uncertainty: float | None  # η × x²


class Explanation(msgspec.Struct, frozen=True):
    p_click: float  # the sigmoid of the margin, and then calibrated
    margin: float  # the base plus every contribution
    base: float
    uncertainty: float | None  # the sum of the features'. None from an export that was made without it
    features: list[Contribution]  # the largest first


class Influence(msgspec.Struct, frozen=True):
    column: str
    value: str
    weight: float
    share: float  # of the rows, that have it
    importance: float  # the mean over all rows of |weight × x|


class Importance(msgspec.Struct, frozen=True):
    rows: int
    columns: dict[
        str, float
    ]  # the importance of all the features of each column and cross, the largest first
    features: list[Influence]


def explain_row(scorer: Scorer, row: Features, base: Floats, parts: Keys | None, names: Names) -> Explanation:
    """`row` holds one row, from offset 0."""
    has_rates, count = scorer.has_rates, row.offsets[1]
    weights, rates = scorer.read(row, has_rates)
    keys, values, columns = row.keys[:count], row.values[:count].astype(float), row.columns[:count]
    products = weights * values
    spreads = (rates * values**2).tolist() if has_rates else [None] * count
    features = [
        Contribution(
            scorer.names[columns[i]],
            names(int(columns[i]), int(keys[i])),
            float(values[i]),
            float(weights[i]),
            float(products[i]),
            spreads[i],
        )
        for i in np.argsort(-np.abs(products), kind="stable").tolist()
        if scorer.uses[columns[i]]
    ]
    p, spread = scorer.score(row, base, parts, has_rates)
    margin = float(base[0] + products.sum())
    return Explanation(float(p[0]), margin, float(base[0]), float(spread[0]) if has_rates else None, features)
