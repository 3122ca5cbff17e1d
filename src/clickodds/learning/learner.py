"""Examples in, predictions out, and the state that changes between them."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from clickodds.compiled import Array, Floats, Ints, Keys, empty
from clickodds.compiled.arrays import moved
from clickodds.features.examples import Examples, Features
from clickodds.features.grid import Grid
from clickodds.features.trials import with_dropout
from clickodds.learning.admission import Admission, assign_rows
from clickodds.learning.baselines import set_starting_weights
from clickodds.learning.codes import CodeRows, Owed
from clickodds.learning.index import FIRST_ROW, INTERCEPT_ROW, probe
from clickodds.learning.rule import SPARE_ROWS, Lesson
from clickodds.learning.rules import make_rule
from clickodds.learning.table import Table
from clickodds.spec import Layout, Spec, parse_size

NO_RATES = np.empty(0)
_RUN = 1 << 16  # rows that are read at once
_CACHED = 1 << 20  # keys, up to which a look-up that fails is quick
_FAINT = 0.01  # a weight that is added when ranking features, so that of two zeros the better known stays


class Found(NamedTuple):
    """The state rows of most of some features, as they were looked up ahead of learning."""

    features: Features
    grid: Grid | None  # has the keys, if the features lack them
    rows: Array
    absent: Ints  # the place and key of each of the others
    owed: Owed | None
    most_new: int  # rows that learning them may ask room for
    evicted: int  # an eviction renumbers the rows


class Learner:
    """The weights of every variant of a resolved spec. Models are numbered as in `spec.models`."""

    def __init__(self, spec: Spec, state: dict[str, Array] | None = None) -> None:
        self.spec, self.rule = spec, make_rule(spec, Layout(spec))
        filters = {name.removeprefix("filter."): array for name, array in (state or {}).items()}
        self.admission = Admission(spec, filters)
        limit = spec.memory.limit and parse_size(spec.memory.limit)
        self.table = Table(
            self.rule.dtype.itemsize, limit - self.admission.most_bytes if isinstance(limit, int) else None
        )
        self._codes = CodeRows()
        self._mostly_new = False  # whether the last examples' features were
        self.steps = 0  # examples learned
        if state:
            self.steps, self.table.evicted, capacity = state["counts"].tolist()
            self.table.fill(state["keys"], state["rows"], capacity)
        elif spec.baseline or spec.start_rate != 0.5:
            set_starting_weights(self.table, self.rule)

    def state(self) -> dict[str, Array]:
        counts = np.array([self.steps, self.table.evicted, self.table.index.capacity])
        filters = {f"filter.{name}": array for name, array in self.admission.state().items()}
        return {"keys": self.table.index.keys(), "rows": self.table.rows, "counts": counts, **filters}

    def __reduce__(self) -> tuple[Any, ...]:
        return Learner, (self.spec, self.state())

    @property
    def bytes(self) -> int:
        return self.table.bytes + self.admission.gate.words.nbytes

    def look_ahead(self, examples: Examples) -> Found | None:
        """Do most of the looking up that `learn` needs. Any thread may call this while another learns."""
        if self.spec.trials.dropout:  # which learns from other rows
            return None
        if isinstance(examples, Grid) and not self.rule.reads_keys:
            return self._look_up(examples.outline, examples)
        return self._look_up(examples.features)

    def _look_up(self, features: Features, grid: Grid | None = None) -> Found:
        evicted, index = self.table.current()
        start, end = features.offsets[[0, -1]].tolist()
        rows, absent = empty(end + SPARE_ROWS, np.uint32), empty(2 * (end - start), np.int64).reshape(-1, 2)
        if grid:
            count, owed = self._codes.look_up(index, evicted, grid, rows, absent)
        else:
            lookup = index.front_only if self._mostly_new else index.lookup
            count, owed = probe(lookup, features.keys, rows, start, end, absent), None
        most_new = count + int(np.diff(features.offsets).max(initial=0))
        absent = absent[:count] if 2 * count > len(absent) else moved(absent[:count])
        return Found(features, grid, rows, absent, owed, most_new, evicted)

    def learn_examples(self, examples: Examples, found: Found | None) -> Floats:
        """What was `found` ahead is of no use if rows have been left out since."""
        if not found or found.features.offsets is not examples.outline.offsets:
            found = self.look_ahead(examples)
        rows, features = examples.rows, found.features if found else examples.features
        return self.learn(features, rows.label, rows.weight, rows.base, found)

    def learn(
        self, features: Features, label: Floats, weight: Floats, base: Floats, found: Found | None = None
    ) -> Floats:
        """Each model's prediction for each example, from before it learned that example.

        What was `found` ahead comes with its own `features`.
        """
        if dropout := self.spec.trials.dropout:
            features = with_dropout(features, weight, dropout, self.spec.seed, self.steps)
            weights = np.column_stack([np.zeros(len(weight)), weight]).ravel()
            p = np.ascontiguousarray(self._learn(features, label.repeat(2), weights, base.repeat(2))[::2])
        else:
            p = self._learn(features, label, weight, base, found)
        if self.spec.trials.bagging:
            margins = np.log(p[:, 1:] / (1 - p[:, 1:])).mean(axis=1)
            p = np.column_stack([p, 1 / (1 + np.exp(-margins))])
        return p

    def _learn(
        self, features: Features, label: Floats, weight: Floats, base: Floats, found: Found | None = None
    ) -> Floats:
        table, first, count = self.table, 0, len(label)
        p = np.empty((count, self.rule.variants))
        found = found or self._look_up(features)
        table.check_memory(found.most_new)
        half_new = table.index.size + (features.offsets[-1] - features.offsets[0]) // 2
        while True:
            if found.evicted != table.evicted:
                features = features._replace(keys=found.grid.features.keys) if found.grid else features
                found = self._look_up(features)
            index, rows = table.index, found.rows
            done, index.size, steps = assign_rows(
                index.buckets,
                index.size,
                index.capacity,
                self.admission.gate,
                features.offsets,
                weight,
                self.steps,
                rows,
                found.absent[bisect_left(found.absent[:, 0], features.offsets[0]) if first else 0 :],
            )
            if found.owed and first + done == count:
                found.owed.settle(rows, found.absent)
            self.rule.learn(
                table.state, Lesson(features, rows, label, weight, base, self.steps), p[first : first + done]
            )
            self.steps, first = steps, first + done
            if first == count:
                self._mostly_new = index.size > max(half_new, _CACHED)
                return p
            del index
            features, label, weight, base = (
                features.between(done, len(label)),
                label[done:],
                weight[done:],
                base[done:],
            )
            self.admission.roll()
            table.make_room(int(features.offsets[1] - features.offsets[0]), self._importance)

    def pace(self, share: float | None) -> None:
        """That `share` of a pass is done."""
        self.table.pace(share)

    def read(self, keys: Keys, model: int, weights: Floats, rates: Floats = NO_RATES) -> None:
        """Write the weight of each key, and its learning rate unless `rates` is empty. Changes nothing."""
        self._read(self.table.index.rows_of(keys), model, weights, rates)

    def _read(self, rows: Array, model: int, weights: Floats, rates: Floats) -> None:
        if model < self.rule.variants:
            return self.rule.read(self.table.state, rows, model, self.steps, weights, rates)
        weights[: len(rows)] = rates[: len(rows)] = (
            0  # the ensemble: a mean of margins is the margin of the mean weights
        )
        own = np.empty((2, len(rows)))
        for variant in range(1, model):
            self._read(rows, variant, *own)
            weights[: len(rows)] += own[0] / (model - 1)
            rates[: len(rows)] += own[1, : len(rates)] / (model - 1)
        return None

    def weights(self, model: int, *, rates: bool = False) -> tuple[Floats, Floats]:
        """The weight of each feature in the order of `keys()`, and its learning rate if asked."""
        rows = np.arange(FIRST_ROW - 1, self.table.index.size, dtype=np.uint32)
        rows[0] = INTERCEPT_ROW
        weights, etas = np.empty(len(rows)), np.empty(len(rows) if rates else 0)
        self._read(rows, model, weights, etas)
        return weights, etas

    def nonzero(self, model: int) -> int:
        weights, count = np.empty(_RUN), 0
        for start in range(INTERCEPT_ROW, self.table.index.size, _RUN):
            rows = np.arange(start, min(start + _RUN, self.table.index.size), dtype=np.uint32)
            rows = rows if start > FIRST_ROW else np.delete(rows, np.s_[1 : FIRST_ROW - 1])
            self._read(rows, model, weights, NO_RATES)
            count += int(np.count_nonzero(weights[: len(rows)]))
        return count

    def keys(self) -> Keys:
        """Of every feature, the intercept first."""
        keys = self.table.index.keys()
        keys[FIRST_ROW - 1] = keys[INTERCEPT_ROW]
        return keys[FIRST_ROW - 1 :]

    def changed(self, spec: Spec) -> Learner:
        """The same weights under other rates, penalties, features or limit."""
        learner = Learner(spec, self.state())
        learner.rule.adopt(learner.table.rows, self.rule, self.steps)
        return learner

    def widen(self, spec: Spec) -> None:
        """Go on in place, under a spec that only has more columns."""
        old, self.spec, self.rule = self.rule, spec, make_rule(spec, Layout(spec))
        self.rule.adopt(self.table.rows, old, self.steps)

    def extract(self, variant: int, spec: Spec) -> Learner:
        """One variant as a learner of its own, for the `spec` that describes it alone."""
        state = self.state()
        rows = self.rule.extract(self.table.rows, variant, make_rule(spec, Layout(spec)))
        used = np.count_nonzero(rows, axis=1) > 0
        used[:FIRST_ROW] = True
        return Learner(spec, state | {"keys": state["keys"][used], "rows": rows[used]})

    def _importance(self, rows: Array) -> Floats:
        """About how far the loss would move without a feature: its weight times the evidence for it, √n."""
        importance, (weights, rates) = np.zeros(len(rows)), np.empty((2, len(rows)))
        for variant in range(self.rule.variants):
            self._read(rows, variant, weights, rates)
            alpha, beta = self.rule.rates[:2, variant]
            evidence = 1 if self.spec.learner.rule == "ogd-global" else alpha / rates - beta
            importance = np.maximum(importance, (np.abs(weights) + _FAINT) * evidence)
        return importance
