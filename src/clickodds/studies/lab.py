"""What the experiments share: a log, a plain FTRL model of it, and ways to set other models against that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clickodds import Model, Result, read_spec
from clickodds.compiled import Floats
from clickodds.evaluation import Outcome
from clickodds.model import Watcher, compare
from clickodds.studies.findings import CHANGE, Cell
from clickodds.studies.logs import ROLES, Log

LOSSES = {"AucLoss": CHANGE, "Log loss": CHANGE}  # the columns that `Lab.losses` fills

_STEPS = (1, 0.35, 0.5, 0.7, 1.4, 2, 4, 10)  # of alpha, in tuning it


class Learned(NamedTuple):
    result: Result
    p: Floats  # each row's score from before it was learned
    alpha: float


class _Scores(Watcher):
    def __init__(self) -> None:
        self.parts: list[Floats] = []

    def scored(self, piece: Any, p: Floats, tally: Any) -> None:
        self.parts.append(p)


class Lab:
    def __init__(self, log: Log, pool: Executor, seed: int) -> None:
        self.table, self.features, self.names, self._pool, self.seed = *log, pool, seed
        self.rates: dict[str, Any] = {}
        chooser = self.model()
        chooser.feed(self.table[:100_000])
        self.rates = {name: getattr(chooser.spec.learner, name) for name in ("alpha", "beta", "l1", "l2")}
        self.control = self.tuned()
        self.rates["alpha"] = self.control.alpha

    def each[Item, Done](self, work: Callable[[Item], Done], items: Iterable[Item]) -> list[Done]:
        return list(self._pool.map(work, items))

    def model(self, *settings: str, **keys: Any) -> Model:
        plain = {"features": self.features, "slices": [], "seed": self.seed, "learner": self.rates}
        return Model(read_spec(ROLES | plain | {"calibration": {"method": "none"}} | keys, settings))

    def grid(self, learners: Sequence[Mapping[str, Any]], *settings: str) -> Model:
        """A model for each of `learners`, which differ only in rates and penalties."""
        own = [{name: rate for name, rate in learner.items() if name != "rule"} for learner in learners]
        variants = {f"v{at}": rates for at, rates in enumerate(own[1:])}
        return self.model(*settings, learner=learners[0], variants=variants)

    def run(self, model: Model) -> Learned:
        """Learn the log. The scores are those of the variant with the best AUC, or of the ensemble."""
        result, spec = model.learn(self.table, watcher=(scores := _Scores()), threads=1), model.spec
        best = spec.main if spec.trials.bagging else min(spec.models, key=lambda name: auc_loss(result, name))
        p = np.concatenate([part[:, spec.models.index(best)] for part in scores.parts])
        return Learned(result, p, spec.rates_of(spec.learners.get(best, spec.learners["control"]))["alpha"])

    def tuned(self, *settings: str) -> Learned:
        """FTRL at the best of eight learning rates."""
        alphas = [float(f"{self.rates['alpha'] * step:.2g}") for step in _STEPS]
        return self.run(self.grid([self.rates | {"alpha": alpha} for alpha in alphas], *settings))

    def judge(self, scores: Sequence[Floats], rows: pa.Table | None = None) -> list[Outcome]:
        """The metrics of each set of scores, with its changes against the first."""
        columns = {f"p{at}": p for at, p in enumerate(scores)}
        columns |= {name: (self.table if rows is None else rows)[name] for name in ROLES.values()}
        settings = [f"{role}={name}" for role, name in ROLES.items() if role != "base"]
        result = compare(
            {}, pa.table(columns), scores=list(columns)[: len(scores)], slices=[], settings=settings
        )
        return list(result.record.summary.overall.models.values())

    def losses(self, runs: Sequence[Learned], control: Learned | None = None) -> list[list[Cell]]:
        """For each run, the cells of `LOSSES`."""
        return list(map(losses_of, self.judge([run.p for run in (control or self.control, *runs)])[1:]))

    def cut(self, *shares: float) -> list[pa.Table]:
        """The log in parts that end at these shares of its rows, and the rest."""
        ends = [0, *(int(share * len(self.table)) for share in shares), len(self.table)]
        return [self.table[first:end] for first, end in pairwise(ends)]


def losses_of(outcome: Outcome) -> list[Cell]:
    return [outcome.changes.get("auc_loss"), outcome.changes.get("logloss")]


def auc_loss(result: Result, name: str) -> float:
    return max(1 - (result.models[name].auc or 0), 1e-12)


def rank_correlation(first: Floats, second: Floats) -> float | None:
    """Spearman's. Equal values share the mean of their ranks."""
    ranks = []
    for values in (first, second):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        ranks.append((np.cumsum(counts) - counts / 2)[places])
    return float(np.corrcoef(ranks[0], ranks[1]).item(1))
