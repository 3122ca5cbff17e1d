"""Candidates to scores: each is a variant of one spec, and many share a pass."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from clickodds.compiled import Floats
from clickodds.spec import Spec, Variant
from clickodds.tuning.held import Held
from clickodds.tuning.passes import Job, Runner, Score

PASS_BYTES = 1_000_000_000  # a pass that needs more evicts
_CANDIDATES = 15  # in a pass: with the control, two blocks of lanes
_CROSSING = 7  # in a pass whose candidates differ in their crosses, since each cross widens every row


class Judge:
    """Measures candidates on the held rows from `judged_from` to `end`, and remembers each score."""

    def __init__(self, spec: Spec, held: Held, run: Runner, judged_from: int, end: int) -> None:
        memory = replace(spec.memory, sharing="exact", limit=PASS_BYTES)
        self.spec = replace(spec, variants={}, memory=memory, trials=replace(spec.trials, bagging=None))
        self.held, self.judged_from, self.end, self._run = held, judged_from, end, run
        self.tried: dict[Variant, Score] = {}
        self.passes = 0

    def scores(self, candidates: Sequence[Variant]) -> list[Score]:
        groups = list(_in_passes([each for each in dict.fromkeys(candidates) if each not in self.tried]))
        for group, scores in zip(groups, self._learn(groups), strict=True):
            self.tried |= zip(group, scores[1:], strict=True)
        return [self.tried[candidate] for candidate in candidates]

    def predictions(self, candidate: Variant) -> Floats:
        """For each judged row, from before it was learned."""
        p = self._learn([[candidate]], keep_scores=True)[0][1].p
        assert p is not None
        return p

    def spec_of(self, candidates: Sequence[Variant]) -> Spec:
        return replace(self.spec, variants={str(at): each for at, each in enumerate(candidates)})

    def _learn(self, groups: list[list[Variant]], keep_scores: bool = False) -> list[list[Score]]:
        jobs = [Job(self.spec_of(group), self.judged_from, self.end, keep_scores) for group in groups]
        self.passes += len(jobs)
        return list(self._run(self.held, jobs)) if jobs else []


def _in_passes(candidates: list[Variant]) -> Iterator[list[Variant]]:
    size = _CROSSING if len({candidate.crosses for candidate in candidates}) > 1 else _CANDIDATES
    return (candidates[first : first + size] for first in range(0, len(candidates), size))
