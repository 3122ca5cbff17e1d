"""Section 3: the update rules, and their learning rates."""

from itertools import product

import numpy as np

from clickodds.compiled import Floats
from clickodds.studies.findings import CHANGE, COUNT, TEXT, Cell, Finding, Plot, Series
from clickodds.studies.lab import LOSSES, Lab, auc_loss

_RULES = {
    "ftrl": "",
    "rda": "+3% non-zeros, +0.6% AucLoss",
    "fobos": "+38% non-zeros, +0.0% AucLoss",
    "ogd-count": "+216% non-zeros, +0.0% AucLoss",
    "truncated-gradient": "",
    "truncation": "",
    "ogd-l1": "almost never exactly zero",
}
_PULLS = np.array([0, 0.1, 0.3, 0.7, 1.2, 2, 4, 10])  # FTRL's l1: about the clicks that a weight is owed
_COUNTS = (0, 1, 3, 10, 25, 60, 150, 500)
_THRESHOLDS = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1])  # in alphas
_SHRINKS = np.array(
    [0, 0.3, 1, 2.5, 6, 15, 40, 120]
)  # over the whole log, for rules that shrink at each step
_ALPHA_STEPS = (0.75, 1.3, 2.2)
_SPARED = 0.5  # percent of AucLoss that the FTRL model to be matched gives up for its size


def sizes(lab: Lab) -> Finding:
    curves = dict(zip(_RULES, lab.each(lambda rule: _curve(lab, rule), _RULES), strict=True))
    least = curves["ftrl"][1][-1]
    curves = {rule: (size, 100 * (loss / least - 1)) for rule, (size, loss) in curves.items()}
    own_size = _size_at(*curves["ftrl"], _SPARED) or 1
    own_loss = float(np.interp(np.log(own_size), np.log(curves["ftrl"][0]), curves["ftrl"][1]))

    rows: list[list[Cell]] = []
    for rule, (size, loss) in curves.items():
        needed = _size_at(size, loss, own_loss)
        reaches = own_size * 1.001 >= size[0]
        at_size = float(np.interp(np.log(own_size), np.log(size), loss)) - own_loss if reaches else None
        rows.append(
            [rule, needed or "never", needed and 100 * (needed / own_size - 1), at_size, _RULES[rule]]
        )
    series = [Series(rule, size.tolist(), loss.tolist()) for rule, (size, loss) in curves.items()]
    return Finding(
        "Size against loss",
        f"Each rule learns at 3 rates and 8 penalties, and its best models make its curve. The table sets each "
        f"against the smallest FTRL model within {_SPARED}% of FTRL's best AucLoss, reading between the points.",
        "FTRL-Proximal gave the smallest models for their accuracy (§3).",
        {
            "Rule": TEXT,
            "Non-zeros to match": COUNT,
            "Against FTRL": "{:+.0f}%",
            "AucLoss at FTRL's size": CHANGE,
            "Paper": TEXT,
        },
        rows,
        [Plot("Non-zero weights", "AucLoss, % above FTRL's best", series, log_x=True, top=6)],
    )


def _curve(lab: Lab, rule: str) -> tuple[Floats, Floats]:
    """The sizes, rising, and losses of the models that no other beats in both."""
    alpha, scale = lab.rates["alpha"], np.sqrt(lab.table["weight"].to_numpy().mean())
    per_step = scale / len(lab.table)
    special = {"ftrl": scale * _PULLS, "rda": per_step * _PULLS, "ogd-count": _COUNTS}
    penalties = (special | {"truncation": alpha * _THRESHOLDS}).get(rule, per_step * _SHRINKS)
    learners = [
        {"rule": rule, "alpha": alpha * step, "beta": lab.rates["beta"], "l1": l1, "l2": 0}
        for step, l1 in product(_ALPHA_STEPS, penalties)
    ]
    result = lab.grid(learners).learn(lab.table, threads=1)
    points = np.array(
        sorted((each.nonzero or 1, auc_loss(result, name)) for name, each in result.models.items())
    )
    best = np.diff(np.minimum.accumulate(points[:, 1]), prepend=np.inf) < 0
    return points[best, 0], points[best, 1]


def _size_at(size: Floats, loss: Floats, wanted: float) -> float | None:
    return float(np.exp(np.interp(-wanted, -loss, np.log(size)))) if loss[-1] <= wanted else None


def rates(lab: Lab) -> Finding:
    alpha, beta = lab.rates["alpha"], lab.rates["beta"]
    grids = {
        "ogd-global": ("One global rate", alpha * np.geomspace(0.25, 360, 22)),
        "ogd": ("Per-coordinate rates", alpha * np.geomspace(1 / 8, 8, 13)),
    }
    models = [
        lab.grid([{"rule": rule, "alpha": min(each, 1e6), "beta": beta, "l1": 0, "l2": 0} for each in alphas])
        for rule, (_, alphas) in grids.items()
    ]
    shared, own = runs = lab.each(lab.run, models)
    least = min(auc_loss(shared.result, name) for name in shared.result.models)
    series = [
        Series(
            title,
            alphas.tolist(),
            [100 * (auc_loss(run.result, name) / least - 1) for name in run.result.models],
        )
        for (title, alphas), run in zip(grids.values(), runs, strict=True)
    ]
    return Finding(
        "Per-coordinate against global rates",
        "Gradient descent with the rate α/√t for every feature, and with α/(β + √n) for each. Each has its best α.",
        "Per-coordinate rates cut AucLoss by 11.2%, where 1% is large (§3).",
        {"Rates": TEXT, "Best α": "{:.2g}", **LOSSES, "Paper": TEXT},
        [
            [series[0].name, shared.alpha, None, None, ""],
            [series[1].name, own.alpha, *lab.losses([own], shared)[0], "-11.2% AucLoss"],
        ],
        [Plot("α", "AucLoss, % against the best global rate", series, log_x=True, top=20)],
    )
