"""The two fits of McMahan et al. (2013, section 7), and the shrinking of thin parts.

`sums` is one part's [bin, sum], scaled so that a click is about one click's worth of evidence.
"""

from collections.abc import Callable

import numpy as np

from clickodds.compiled import Floats
from clickodds.evaluation.calibration_counts import CLICKS, NOISE, PREDICTED, WEIGHT, Span
from clickodds.evaluation.calibration_curves import Calibrator
from clickodds.evaluation.calibration_report import Method

_EXPONENTS = 0.1, 5.0  # κ stays positive, so that scores keep their order
_CORNER_CLICKS = 20  # the least evidence behind a corner of an isotonic curve

# How many clicks the whole's curve counts for in a part: for its level, as the parts' spread suggests.
_LEVEL_CLICKS = 2, 1000
_SHAPE_CLICKS = 200


def mean_scores(sums: Floats) -> Floats:
    """Each bin's mean score. An empty bin gets one that is harmless under a logarithm."""
    weight = sums[..., WEIGHT]
    scores: Floats = (sums[..., PREDICTED] / np.where(weight > 0, weight, 1)).clip(1e-15, 1 - 1e-15)
    return scores


def evidence(span: Span) -> Floats:
    """The sums, rescaled to be as noisy as unweighted rows, whatever the unit of the weights."""
    p, clicks = mean_scores(span.sums), span.sums[..., CLICKS]
    unweighted_noise = (clicks * (1 - p) ** 2 + (span.sums[..., WEIGHT] - clicks) * p**2).sum()
    noise = span.sums[..., NOISE].sum()
    return span.sums * (unweighted_noise / noise if noise else 1.0)


def fit_power(sums: Floats) -> Floats:
    """The Poisson regression clicks ~ weight · γ · p^κ.

    For any κ, γ is what makes the totals match, which leaves Newton's method one unknown.
    A unit-normal prior around κ = 1 decides it only where the scores hardly vary.
    """
    sums = sums[sums[:, WEIGHT] > 0]
    log_p, weight, clicks = np.log(mean_scores(sums)), sums[:, WEIGHT], sums[:, CLICKS]
    kappa, total = 1.0, clicks.sum()
    for _ in range(30):
        expected = weight * np.exp(kappa * log_p)
        expected *= total / expected.sum()
        centred = log_p - expected @ log_p / total
        step = float((clicks @ centred + 1 - kappa) / (expected @ centred**2 + 1))
        kappa = min(max(kappa + min(max(step, -0.25), 0.25), _EXPONENTS[0]), _EXPONENTS[1])
        if abs(step) < 1e-9:
            break
    return np.array([[total / (weight @ np.exp(kappa * log_p)), kappa]])


def fit_isotonic(sums: Floats) -> Floats:
    """Pool adjacent violators, then join the pools' centres: a flat step would make ties."""
    pools: list[Floats] = []
    for pool in _thick_bins(sums):
        while pools and pools[-1][CLICKS] / pools[-1][WEIGHT] >= pool[CLICKS] / pool[WEIGHT] * (1 - 1e-6):
            pool = pool + pools.pop()
        pools.append(pool)
    pooled = np.array(pools)
    corners = np.column_stack([mean_scores(pooled), pooled[:, CLICKS] / pooled[:, WEIGHT]])
    return np.vstack([[0, 0], corners[(corners[:, 1] > 0) & (corners[:, 1] < 1)], [1, 1]])


def _thick_bins(sums: Floats) -> Floats:
    """Neighbours joined until each has enough clicks to expect, since one lucky row would make a corner."""
    sums = sums[sums[:, WEIGHT] > 0]
    rate = Calibrator.of([fit_power(sums)]).apply(mean_scores(sums))
    information = sums[:, WEIGHT] * rate * (1 - rate)
    least = max(_CORNER_CLICKS, np.sqrt(information.sum()))
    ends, held = [0], 0.0
    for end, more in enumerate(information.tolist(), 1):
        held += more
        if held >= least:
            ends.append(end)
            held = 0.0
    return np.add.reduceat(sums, ends[:-1] or [0])  # what is left over joins the last


FITS: dict[Method, Callable[[Floats], Floats]] = {"power": fit_power, "isotonic": fit_isotonic}


def fit_span(span: Span, method: Method, by: str | None) -> Calibrator:
    """A curve for the whole, and one for each part that could expect a click.

    A part is fitted on its own rows and on made-up ones that follow the whole's curve, at a level between
    the whole's and its own. A thick part outweighs them, and a thin one does not.
    """
    fit, sums = FITS[method], evidence(span)
    whole = sums.sum(axis=0)
    curves = [fit(whole)]
    overall = Calibrator.of(curves)
    rates = overall.apply(mean_scores(sums).ravel()).reshape(sums.shape[:2])
    expected, clicks = (sums[..., WEIGHT] * rates).sum(axis=1), sums[..., CLICKS].sum(axis=1)
    parts = 1 + np.flatnonzero(expected[1:] >= 1)
    if not len(parts):
        return Calibrator.of(curves, by)

    level_clicks = _level_clicks(clicks[parts], expected[parts])
    made_up_clicks = max(level_clicks, _SHAPE_CLICKS)
    made_up, rate = whole * made_up_clicks / whole[:, CLICKS].sum(), overall.apply(mean_scores(whole))
    for part in parts:
        level = (clicks[part] + level_clicks) / (expected[part] + level_clicks)
        level += (
            (1 - level) * level_clicks / made_up_clicks
        )  # with the part's own rows, this comes to `level`
        made_up[:, CLICKS] = made_up[:, WEIGHT] * np.minimum(level * rate, (1 + rate) / 2)
        curves.append(fit(sums[part] + made_up))
    return Calibrator.of(curves, by, span.keys[parts])


def _level_clicks(clicks: Floats, expected: Floats) -> float:
    """Empirical Bayes: the inverse of how much the parts' levels vary beyond Poisson noise."""
    variance = (((clicks - expected) ** 2 / expected).sum() - len(clicks)) / expected.sum()
    least, most = _LEVEL_CLICKS
    return float(max(1 / max(variance, 1 / most), least))
