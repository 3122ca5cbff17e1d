"""All the learning of a search: one function, whose arguments and result can be pickled."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Floats
from clickodds.evaluation import Change, Evaluator
from clickodds.evaluation.comparison import saved_influences
from clickodds.evaluation.intervals import percent_change
from clickodds.learning import Learner
from clickodds.spec import Spec
from clickodds.tuning.held import Held

_MOST_PASSES = 4  # at once on one machine, since each has its own state


class Job(NamedTuple):
    """Learn the held rows up to `end`, and measure those from `judged_from`."""

    spec: Spec
    judged_from: int
    end: int
    keep_scores: bool = False


class Score(NamedTuple):
    """How one model did on a job's judged rows."""

    logloss: float
    auc: float | None
    nonzero: int
    influence: Floats | None  # of each group of queries on the loss. None with too few clicks
    p: Floats | None  # for each judged row, if the job keeps scores

    def against(self, reference: Score) -> Change:
        """The change in log loss, with a paired interval. The two may come from different jobs."""
        ratio = self.logloss / reference.logloss
        if self.influence is None or reference.influence is None:
            return Change(100 * (ratio - 1))
        return Change(*percent_change(ratio, self.influence - reference.influence))


type Runner = Callable[[Held, Sequence[Job]], Iterable[list[Score]]]  # `learn` for each job, in order


def learn(held: Held, job: Job) -> list[Score]:
    """One pass. Every model of the job's spec scores each row and then learns it."""
    learner, evaluator, kept = Learner(job.spec), Evaluator(job.spec.models), []
    for rows, features in held.examples(job.spec, 0, job.judged_from):
        learner.learn(features, rows.label, rows.weight, rows.base)
    for rows, features in held.examples(job.spec, job.judged_from, job.end):
        evaluator.update(rows, p := learner.learn(features, rows.label, rows.weight, rows.base))
        kept += [p] * job.keep_scores
    whole = evaluator.summary().overall
    influences = saved_influences([whole], len(whole.models))["logloss"][0] if whole.enough_data else None
    return [
        Score(
            outcome.logloss or np.nan,
            outcome.auc,
            learner.nonzero(model),
            None if influences is None else influences[model],
            np.concatenate([p[:, model] for p in kept]) if kept else None,
        )
        for model, outcome in enumerate(whole.models.values())
    ]


def runner_on(ray: str | None, threads: int) -> Runner:
    if ray is None:
        return partial(_on_threads, min(threads, _MOST_PASSES))
    from clickodds.cluster import connect

    return connect(ray).runner(learn)


def _on_threads(threads: int, held: Held, jobs: Sequence[Job]) -> list[list[Score]]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(partial(learn, held), jobs))
