"""The rules that FTRL is measured against. η = α/(β + √n), and soft(v, a) = sign(v)·max(|v| - a, 0).

ogd                 w -= η·g
ogd-global          w -= g·α/√t
ogd-l1              w -= η·(g + λ·sign w), at every step
ogd-count           ogd, once the feature has been seen more than λ times
truncation          ogd; every K steps, w = 0 where |w| ≤ λ
truncated-gradient  ogd; every K steps, w = soft(w, η·K·λ) where |w| ≤ θ
fobos               w = soft(w - η·g, η·λ), at every step
rda                 G += g; w = -η·soft(G, t·λ)

A weight also shrinks while its feature is absent. That is worked out whenever it is read, from the
step at which it was stored. A row is that step (or the count), and then w (or G) and n for each variant.
"""

import math
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Array, Bytes, Floats, helper, kernel
from clickodds.compiled.memory import signed
from clickodds.learning.index import ABSENT
from clickodds.learning.rule import Lesson, fetch_ahead, sigmoid

NAMES = ("ogd", "ogd-global", "ogd-l1", "ogd-count", "truncation", "truncated-gradient", "fobos", "rda")
OGD, GLOBAL, SUBGRADIENT, COUNT, TRUNCATION, TRUNCATED_GRADIENT, FOBOS, RDA = range(len(NAMES))


class Method(NamedTuple):
    rule: int
    period: int  # K
    threshold: float  # θ


@helper
def _soft(value: float, amount: float) -> float:
    return value - min(max(value, -amount), amount)


@helper
def _rate(method: Method, settings: Floats, variant: int, n: float, step: int) -> float:
    divisor = math.sqrt(max(step, 1)) if method.rule == GLOBAL else settings[1, variant] + math.sqrt(n)
    return float(settings[0, variant] / divisor)


@helper
def _swing(w: float, stride: float, steps: int) -> float:
    """`steps` of w -= stride·sign w: it walks to 0, overshoots, and then jumps to and fro."""
    if w == 0 or stride == 0:
        return w
    walked = min(float(steps), np.ceil(abs(w) / stride))
    left = abs(w) - walked * stride
    return float(np.sign(w) * (left + stride if left < 0 and (steps - walked) % 2 else left))


@helper
def _weight(method: Method, settings: Floats, variant: int, row: Floats, step: int) -> float:
    """The weight after `step` examples."""
    w, penalty, stored_at = row[1 + 2 * variant], settings[2, variant], signed(row[0])
    if method.rule in (OGD, GLOBAL, COUNT):
        return float(w)
    rate = _rate(method, settings, variant, row[2 + 2 * variant], step)
    if method.rule == RDA:
        return -rate * _soft(w, step * penalty)
    if method.rule == SUBGRADIENT:
        return _swing(w, rate * penalty, step - stored_at)
    if method.rule == FOBOS:
        return _soft(w, rate * penalty * (step - stored_at))
    truncations = step // method.period - stored_at // method.period
    if method.rule == TRUNCATION:
        return 0.0 if truncations and abs(w) <= penalty else w
    return _soft(w, rate * penalty * method.period * truncations) if abs(w) <= method.threshold else w


@kernel
def learn_rival(
    state: Bytes,
    table: Floats,
    lesson: Lesson,
    method: Method,
    settings: Floats,
    uses: Floats,
    weights: Floats,
    p: Array,
) -> None:
    """`table` is `state` as float64."""
    (offsets, _, values, columns), step = lesson.features, lesson.step
    for example in range(len(p)):
        start, end, weight = offsets[example], offsets[example + 1], lesson.weight[example]
        fetch_ahead(state, lesson.rows, start, end, offsets[len(p)])
        for variant in range(p.shape[1]):
            margin, penalty = lesson.base[example], settings[2, variant]
            for i in range(start, end):
                weights[i - start] = _weight(method, settings, variant, table[lesson.rows[i]], step)
                margin += weights[i - start] * values[i] * uses[columns[i], variant]
            p[example, variant] = sigmoid(margin)
            error = weight * (p[example, variant] - lesson.label[example])
            for i in range(start, end if weight else start):
                row, w = table[lesson.rows[i]], weights[i - start]
                if lesson.rows[i] == ABSENT or (method.rule == COUNT and row[0] + 1 <= penalty):
                    continue
                gradient = error * values[i] * uses[columns[i], variant]
                row[2 + 2 * variant] += gradient * gradient
                if method.rule == RDA:
                    row[1 + 2 * variant] += gradient
                    continue
                if method.rule == SUBGRADIENT:
                    gradient += penalty * np.sign(w)
                row[1 + 2 * variant] = (
                    w - _rate(method, settings, variant, row[2 + 2 * variant], step + 1) * gradient
                )
        for i in range(start, end if weight else start):
            if lesson.rows[i] != ABSENT:
                # This step's shrinking is left to the next read, except where it is part of the gradient.
                row = table[lesson.rows[i]]
                row[0] = row[0] + 1 if method.rule == COUNT else step + (method.rule == SUBGRADIENT)
        step += weight > 0


@kernel
def read_rival(
    table: Floats,
    rows: Array,
    method: Method,
    settings: Floats,
    variant: int,
    step: int,
    weights: Floats,
    etas: Floats,
) -> None:
    for i in range(len(rows)):
        weights[i] = _weight(method, settings, variant, table[rows[i]], step)
        if len(etas):
            etas[i] = _rate(method, settings, variant, table[rows[i], 2 + 2 * variant], step)
