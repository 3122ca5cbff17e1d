"""The rules in plain, eager Python: every weight is visited at every step. A row is a dict of values."""

import math
from collections import defaultdict

INTERCEPT = "(intercept)"


def sigmoid(margin):
    return 1 / (1 + math.exp(-margin))


def sign(value):
    return (value > 0) - (value < 0)


def soft(value, amount):
    return sign(value) * max(abs(value) - amount, 0)


class Rival:
    def __init__(self, rule, alpha, beta, l1=0.0, period=10, threshold=math.inf):
        self.rule, self.alpha, self.beta, self.l1 = rule, alpha, beta, l1
        self.period, self.threshold, self.t = period, threshold, 0
        self.w, self.n, self.gradients, self.seen = (defaultdict(float) for _ in range(4))

    def rate(self, name):
        if self.rule == "ogd-global":
            return self.alpha / math.sqrt(self.t)
        return self.alpha / (self.beta + math.sqrt(self.n[name]))

    def predict(self, row):
        return sigmoid(sum(self.w[name] * x for name, x in {INTERCEPT: 1, **row}.items()))

    def learn(self, row, label, weight):
        p, row = self.predict(row), {INTERCEPT: 1, **row}
        if weight:
            self.t += 1
            for name in list(self.w):
                self.seen[name] += name in row
                if self.rule != "ogd-count" or self.seen[name] > self.l1:
                    self.w[name] = self._step(name, weight * (p - label) * row.get(name, 0))
        return p

    def _step(self, name, g):
        self.n[name] += g * g
        self.gradients[name] += g
        rate, truncating = self.rate(name), self.t % self.period == 0
        w = self.w[name] - rate * g
        if self.rule == "rda":
            return -rate * soft(self.gradients[name], self.t * self.l1)
        if self.rule == "ogd-l1":
            return w - rate * self.l1 * sign(self.w[name])
        if self.rule == "fobos":
            return soft(w, rate * self.l1)
        if self.rule == "truncation" and truncating and abs(w) <= self.l1:
            return 0.0
        if self.rule == "truncated-gradient" and truncating and abs(w) <= self.threshold:
            return soft(w, rate * self.period * self.l1)
        return w


class Ftrl:
    """With `counts`, n comes from the clicked and unclicked weight that a feature has seen."""

    def __init__(self, alpha, beta, l1, l2, counts=False):
        self.alpha, self.beta, self.l1, self.l2, self.counts = alpha, beta, l1, l2, counts
        self.z, self.n, self.clicked, self.unclicked = (defaultdict(float) for _ in range(4))

    def weight(self, name):
        return -soft(self.z[name], self.l1) / ((self.beta + math.sqrt(self.n[name])) / self.alpha + self.l2)

    def predict(self, row):
        return sigmoid(sum(self.weight(name) * x for name, x in {INTERCEPT: 1, **row}.items()))

    def move(self, name, gradient, n):
        self.z[name] += gradient - self.weight(name) * (math.sqrt(n) - math.sqrt(self.n[name])) / self.alpha
        self.n[name] = n

    def learn(self, row, label, weight):
        p = self.predict(row)
        for name, x in {INTERCEPT: 1, **row}.items():
            g = weight * (p - label) * x
            (self.clicked if label else self.unclicked)[name] += weight * x * x
            above, below = self.clicked[name] + 1, self.unclicked[name] + 1
            self.move(name, g, above * below / (above + below) - 0.5 if self.counts else self.n[name] + g * g)
        return p


class SingleValue(Ftrl):
    """Features are named (column, value), and `dropped` has the columns that each variant lacks."""

    def learn_all(self, row, label, weight, dropped):
        views = [{name: x for name, x in row.items() if name[0] not in lacking} for lacking in dropped]
        scores = [self.predict(view) for view in views]
        for name, x in {INTERCEPT: 1, **row}.items():
            users = [p for p, view in zip(scores, views, strict=True) if name in view or name == INTERCEPT]
            steps = [weight * (p - label) * x for p in users]
            self.move(name, sum(steps) / len(steps), self.n[name] + sum(g * g for g in steps) / len(steps))
        return scores
