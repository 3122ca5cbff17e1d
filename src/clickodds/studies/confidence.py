"""Sections 6 and 7: how far a score can be trusted, and how it is corrected."""

import numpy as np
import pyarrow as pa

from clickodds import Model
from clickodds.compiled import Array, Floats
from clickodds.model import recalibrate
from clickodds.studies.findings import CHANGE, TEXT, Cell, Finding, Plot, Series
from clickodds.studies.lab import Lab, rank_correlation

_BOOTSTRAP = 32
_RANKS, _SCORE_BINS = 20, 10
_THINNED = 0.1


def uncertainty(lab: Lab) -> Finding:
    random = np.random.default_rng(lab.seed)
    unseen = random.choice(list(lab.features), round(len(lab.features) / 10), replace=False).tolist()
    truth = lab.model(ignore=unseen)
    truth.feed(lab.table)
    true_p, (earlier, later) = truth.predict(lab.table), lab.cut(0.8)
    rows = len(earlier)
    earlier = _with(earlier, "click", (random.random(rows) < true_p[:rows]).astype(float))

    def learn(weight: Array) -> Model:
        model = lab.model()
        model.feed(_with(earlier, "weight", weight), threads=1)
        return model

    def resampled(draw: np.random.Generator) -> Floats:
        return _logit(learn(draw.poisson(1, rows)).predict(later, threads=1))

    model = learn(np.ones(rows))
    error = np.abs(_logit(model.predict(later)) - _logit(true_p[rows:]))
    scores = {
        "Uncertainty score": model.uncertainty(later),
        f"Bootstrap of {_BOOTSTRAP} models": np.std(lab.each(resampled, random.spawn(_BOOTSTRAP)), axis=0),
    }
    table: list[list[Cell]] = []
    plots, ranks = [], (100 * (np.arange(_RANKS) + 0.5) / _RANKS).tolist()
    for (name, score), paper in zip(scores.items(), ("0.05 to 0.53", "about the same"), strict=True):
        bins = np.array_split(error[np.argsort(score, kind="stable")], _RANKS)
        low, median, high = np.array([np.quantile(each, [0.25, 0.5, 0.75]) for each in bins]).T.tolist()
        table.append([name, median[0], median[-1], rank_correlation(score, error), paper])
        series = [Series("Median", ranks, median), Series("Upper quartile", ranks, high, "dashes")]
        plots.append(
            Plot(
                f"{name}: percentile",
                "Error in log-odds",
                [*series, Series("Lower quartile", ranks, low, "dashes")],
            )
        )
    return Finding(
        "Uncertainty",
        "A model of the real labels, less a tenth of the columns, is taken as the truth, and new labels are drawn "
        "from it. FTRL learns the first 80% of those. On the rest, its error in log-odds is set against its "
        "uncertainty score, and against the spread of models that each learn a resample.",
        "The median error rose from 0.05 to 0.53 with the score, which did about as well as the bootstrap (§6).",
        {
            "Ranked by": TEXT,
            "Median error, lowest 5%": "{:.2f}",
            "Highest 5%": "{:.2f}",
            "Rank correlation": "{:.2f}",
            "Paper": TEXT,
        },
        table,
        plots,
    )


def calibration(lab: Lab) -> Finding:
    early, middle, late = lab.cut(0.5, 0.75)
    click, weight = (early[name].to_numpy() for name in ("click", "weight"))
    kept = click + (1 - click) * _THINNED
    faults = {
        "As learned": (lab.model(), early),
        "Rate 10 times too high": (lab.model(f"learner.alpha={10 * lab.rates['alpha']}"), early),
        "Non-clicks thinned to a tenth": (
            lab.model(),
            _with(_with(early, "click", click / kept), "weight", weight * kept),
        ),
    }

    def corrected(fault: str) -> dict[str, Floats]:
        model, rows = faults[fault]
        model.feed(rows, threads=1)
        models = {"none": model, "power": recalibrate(model, middle, method="power")}
        models["isotonic"] = recalibrate(model, middle, method="isotonic")
        return {method: each.predict(late, threads=1) for method, each in models.items()}

    table: list[list[Cell]] = []
    plots, weight = [], late["weight"].to_numpy()
    clicks, tenths = weight * late["click"].to_numpy(), list(np.arange(1.0, _SCORE_BINS + 1))
    for fault, scores in zip(faults, lab.each(corrected, faults), strict=True):
        # Bins of equal clicks, since the lowest tenth of the rows may hold none.
        order = np.argsort(scores["none"], kind="stable")
        bins = np.minimum(
            _SCORE_BINS * np.cumsum(clicks[order]) // max(clicks.sum(), 1e-300), _SCORE_BINS - 1
        ).astype(int)
        real, series = np.bincount(bins, clicks[order], _SCORE_BINS), []
        for (method, p), outcome in zip(scores.items(), lab.judge(list(scores.values()), late), strict=True):
            ratios = (np.bincount(bins, (weight * p)[order], _SCORE_BINS)[real > 0] / real[real > 0]).tolist()
            ends = [ratios[0], ratios[-1]] if ratios else [None, None]
            table.append([fault, method, outcome.changes.get("logloss"), outcome.calibration, *ends])
            series.append(Series(method, tenths[: len(ratios)], ratios))
        plots.append(Plot(f"{fault}: tenth of the clicks, by score", "Predicted over real clicks", series))
    return Finding(
        "The two calibrators",
        "Three models, two of them spoiled on purpose, learn the first half of the log. γ·p^κ and an isotonic "
        "curve are fitted on the next quarter and judged on the last. The ratios are predicted over real "
        "clicks: on all rows, and on the lowest and highest scores that hold a tenth of the clicks.",
        "Isotonic regression did better than the power curve at both ends of the range (§7).",
        {
            "Model": TEXT,
            "Calibrator": TEXT,
            "Log loss": CHANGE,
            "All": "{:.2f}",
            "Lowest": "{:.2f}",
            "Highest": "{:.2f}",
        },
        table,
        plots[1:],
    )


def _with(table: pa.Table, name: str, values: Array) -> pa.Table:
    return table.drop([name]).append_column(name, [values])


def _logit(p: Floats) -> Floats:
    return np.log(p / (1 - p))
