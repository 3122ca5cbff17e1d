"""Variants divided among actors, behind the face of one learner.

The driver keeps the state as it last gathered it, and every lesson since. From those two, a lost actor is
brought back to the bit on another node. A state too large for the driver's memory is kept in a file.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import ray
from ray.exceptions import ActorUnschedulableError, OutOfMemoryError, RayActorError

from clickodds.cluster.nodes import ATTEMPTS, ClusterError, Node, result_of
from clickodds.cluster.parcels import Parcel, pack, unpack
from clickodds.compiled import Array, Bytes, Floats
from clickodds.features.examples import Examples, Features
from clickodds.learning import Learner
from clickodds.learning.index import FIRST_ROW
from clickodds.learning.shares import Share, blank_learner, outline_of
from clickodds.spec import Spec

_RUN_BYTES = 2**25  # of state that is moved at once
# The state is gathered, and the lessons are let go, when they outweigh it this many times.
_LESSONS_PER_STATE, _FEWEST_LESSON_BYTES = 4, 2**28


class ShareActor:
    def begin(self, share: Share, outline: dict[str, Array]) -> None:
        self._learner = share.learner(outline)

    def fill(self, start: int, rows: Bytes) -> None:
        self._learner.table.rows[start : start + len(rows)] = rows

    def learn(self, lesson: Parcel) -> Floats:
        return self._learner._learn(*unpack(lesson))

    def outline(self) -> dict[str, Array]:
        return outline_of(self._learner)

    def rows(self, start: int, end: int) -> Bytes:
        return self._learner.table.rows[start:end]


_Actor: Any = ray.remote(num_cpus=0)(ShareActor)  # with a CPU, it could starve the tasks that it waits for


class DividedLearner(Learner):
    """Whatever reads its state gathers that first."""

    def __init__(
        self, whole: Learner, count: int, nodes: Callable[[], list[Node]], note: Callable[[str], None]
    ) -> None:
        self._nodes, self._note = nodes, note
        self._divide(whole, count)

    def _divide(self, whole: Learner, count: int) -> None:
        self._whole, self.spec, self.rule, self.steps = whole, whole.spec, whole.rule, whole.steps
        edges = [whole.rule.variants * share // count for share in range(count + 1)]
        self._shares = [Share(whole.spec, first, end) for first, end in pairwise(edges)]
        self._actors: dict[Share, tuple[Node, Any]] = {}  # each has learned all of the lessons, and no more
        self._lessons: list[Any] = []
        self._lesson_bytes = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.gathered(), name)

    def gathered(self) -> Learner:
        """An ordinary learner, as it would be had it learned everything itself."""
        if self._lessons:
            outline = self._ask(self._shares[:1], lambda actor: actor.outline.remote())[0]
            whole = blank_learner(self.spec, self.rule, outline)
            for start, rows in _runs(whole.table.rows):
                parts = self._ask(self._shares, lambda actor: actor.rows.remote(start, start + len(rows)))  # noqa: B023
                for share, part in zip(self._shares, parts, strict=True):
                    share.put(part, rows, start)
            self._whole, self._lessons, self._lesson_bytes = whole, [], 0
        return self._whole

    def widen(self, spec: Spec) -> None:
        self.gathered().widen(spec)
        self.close()
        self._divide(self._whole, len(self._shares))

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.popitem()[1][1])

    def look_ahead(self, examples: Examples) -> None:
        """Nothing: each actor has its own index."""

    def pace(self, share: float | None) -> None:
        """Nothing, for the same reason."""

    def _learn(
        self, features: Features, label: Floats, weight: Floats, base: Floats, found: object = None
    ) -> Floats:
        if self._lesson_bytes > max(_FEWEST_LESSON_BYTES, _LESSONS_PER_STATE * self._whole.bytes):
            self.gathered()
        lesson = ray.put(parcel := pack((features, label, weight, base)))
        p = np.hstack(self._ask(self._shares, lambda actor: actor.learn.remote(lesson)))
        self._lessons.append(lesson)
        self._lesson_bytes += parcel.size
        self.steps += int(np.count_nonzero(weight > 0))
        return p

    def _ask(self, shares: list[Share], question: Callable[[Any], Any]) -> list[Any]:
        """The answer of each share's actor. One that is lost is replaced, and its successor is asked."""
        answers: dict[Share, Any] = {}
        try:
            for _ in range(ATTEMPTS):
                waiting = [share for share in shares if share not in answers]
                for share in [share for share in waiting if self._start(share)]:
                    with self._surviving(share):
                        self._restore(share)
                asked = {
                    share: question(self._actors[share][1]) for share in waiting if share in self._actors
                }
                for share, answer in asked.items():
                    with self._surviving(share):
                        answers[share] = result_of(answer)
                if len(answers) == len(shares):
                    return [answers[share] for share in shares]
            raise ClusterError(f"Learners were lost {ATTEMPTS} times in a row. Do their nodes lack memory?")
        except BaseException:
            self.close()  # some may have learned a lesson that the others have not
            raise

    def _start(self, share: Share) -> bool:
        """Give a share an actor, on the node that has the fewest, if it has none."""
        if share in self._actors:
            return False
        taken = Counter(node for node, _ in self._actors.values())
        node = min(self._nodes(), key=taken.__getitem__)
        actor = _Actor.options(scheduling_strategy=node.placement()).remote()
        self._actors[share] = node, actor
        return True

    def _restore(self, share: Share) -> None:
        actor = self._actors[share][1]
        result_of(actor.begin.remote(share, outline_of(self._whole)))
        for start, rows in _runs(self._whole.table.rows):
            result_of(actor.fill.remote(start, share.take(rows, start)))
        for lesson in self._lessons:
            result_of(actor.learn.remote(lesson))

    @contextmanager
    def _surviving(self, share: Share) -> Iterator[None]:
        try:
            yield
        except ClusterError as error:
            if not isinstance(error.__cause__, RayActorError | ActorUnschedulableError | OutOfMemoryError):
                raise
            node, actor = self._actors.pop(share)
            ray.kill(actor)  # it may only be out of reach
            self._note(f"A learner on {node.name} was lost. Another takes its place, and no row is lost.")


def _runs(rows: Bytes) -> Iterator[tuple[int, Bytes]]:
    step = max(_RUN_BYTES // rows.shape[1], FIRST_ROW)
    return ((start, rows[start : start + step]) for start in range(0, len(rows), step))
