"""What the rest of the package asks of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray

from clickodds.cluster import starting, tasks
from clickodds.cluster.learners import DividedLearner
from clickodds.cluster.nodes import ClusterError, Node, check_installed, result_of, working_nodes
from clickodds.cluster.parcels import Shared
from clickodds.cluster.reading import ClusterReader
from clickodds.learning.shares import FEWEST_VARIANTS, what_variants_share
from clickodds.pipeline.reading import Reader, Visit
from clickodds.pipeline.threads import Workers
from clickodds.pipeline.trainer import Trainer


class Cluster:
    """The Ray cluster that this process has joined."""

    def __init__(self) -> None:
        self.address = "auto"
        self._checked: set[Node] = set()

    def nodes(self) -> list[Node]:
        """Those that can work now, each known to have this release."""
        nodes = working_nodes()
        check_installed([node for node in nodes if node not in self._checked])
        self._checked.update(nodes)
        return nodes

    def reader(
        self, visits: Sequence[Visit], workers: Workers, number: int, batch_rows: int | None
    ) -> Reader:
        """No other process can open a pipe or a table in memory, so a pass with one of those is read here."""
        if any(visit.source.size is None for visit in visits):
            return Reader(visits, workers, number, batch_rows)
        return ClusterReader(self.nodes(), visits, workers, number, batch_rows)

    @contextmanager
    def dividing(self, trainer: Trainer, note: Callable[[str], None]) -> Iterator[None]:
        """Inside this, the trainer's variants learn on different nodes if they can."""
        variants = len(trainer.spec.learners)
        count = min(len(self.nodes()), variants // FEWEST_VARIANTS)
        if count > 1 and (shared := what_variants_share(trainer.spec)):
            note(f"The variants stay together on this machine: {shared}.")
        if count < 2 or shared:
            yield
            return
        note(f"The {variants:,} models are divided among {count:,} nodes.")
        trainer.learner = divided = DividedLearner(trainer.learner, count, self.nodes, note)
        try:
            yield
        finally:
            try:
                trainer.learner = divided.gathered()
            finally:
                divided.close()

    def runner[Argument, Job, Outcome](
        self, function: Callable[[Argument, Job], Outcome]
    ) -> Callable[[Argument, Sequence[Job]], list[Outcome]]:
        """Runs `function(argument, job)` for each job as a task. An argument is sent once to each node."""
        self.nodes()
        sent: dict[int, tuple[Argument, Any]] = {}  # holding an argument keeps its id from being reused

        def run(argument: Argument, jobs: Sequence[Job]) -> list[Outcome]:
            if id(argument) not in sent:
                sent[id(argument)] = argument, ray.put(Shared.of((function, argument)))
            return [
                result_of(task) for task in [tasks.call.remote(sent[id(argument)][1], job) for job in jobs]
            ]

        return run


_cluster = Cluster()


def connect(address: str) -> Cluster:
    """Join the cluster at HOST:PORT, or start one for "local". The process stays joined until it ends.

    "auto" is the cluster that this process has joined already, or else the one that runs on this machine.
    """
    if not ray.is_initialized():
        starting.start_local() if address == "local" else starting.join(address)
        _cluster.address = address
    elif address not in ("auto", _cluster.address, joined := ray.get_runtime_context().gcs_address):
        raise ClusterError(
            f"This process has joined the Ray cluster at {joined}, so it cannot use {address!r}. "
            'Give "auto" for that cluster, or call ray.shutdown() first.'
        )
    return _cluster
