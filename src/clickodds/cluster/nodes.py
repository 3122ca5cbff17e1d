"""The machines of a cluster, and making sure that they run the same code on the same files."""

import hashlib
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from clickodds.errors import ClickoddsError, InputError
from clickodds.logs import Source

ATTEMPTS = 10  # at one piece of work. Beyond these, it is the work that kills its workers


class ClusterError(ClickoddsError):
    """A cluster cannot be reached, or cannot do the work."""


class Node(NamedTuple):
    id: str
    name: str
    cpus: int

    def placement(self) -> NodeAffinitySchedulingStrategy:
        """Here or nowhere: given a mere preference, Ray may put two actors that claim no CPU on one node."""
        return NodeAffinitySchedulingStrategy(self.id, soft=False)


def working_nodes() -> list[Node]:
    """Those that are alive and have CPUs. A head that was started with none is left alone."""
    nodes = [
        Node(node["NodeID"], node["NodeManagerHostname"], int(node["Resources"]["CPU"]))
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    if not nodes:
        raise ClusterError("The Ray cluster has no node with a CPU. Add one with `ray start --address`.")
    return nodes


def result_of(reference: Any) -> Any:
    """What a task or an actor gave. An error about the user's input is raised as it would be here."""
    try:
        return ray.get(reference)
    except RayTaskError as error:
        if isinstance(error.cause, ClickoddsError):
            raise error.cause from None
        raise
    except RayError as error:
        raise ClusterError(f"Ray gave up on some of the work: {error}") from error


def on_each(nodes: Sequence[Node], function: Callable[[], Any]) -> dict[Node, Any]:
    """What `function` gives on each node, however busy it is. One that has just died is left out."""
    task = ray.remote(num_cpus=0)(function)
    asked = {node: task.options(scheduling_strategy=node.placement()).remote() for node in nodes}
    answers = {}
    for node, answer in asked.items():
        with suppress(ClusterError):
            answers[node] = result_of(answer)
    return answers


@cache
def release() -> str:
    """A digest of the sources, since two checkouts can differ under one version number."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def check_installed(nodes: Sequence[Node]) -> None:
    def installed() -> str:  # nested, so that it is sent as code and runs where clickodds is missing
        try:
            from clickodds.cluster.nodes import release
        except ImportError as error:
            return f"none that works: {error}"
        return release()

    for node, theirs in on_each(nodes, installed).items():
        check_release(node.name, theirs, release())


def check_release(node: str, theirs: str, drivers: str) -> None:
    if theirs != drivers:
        raise ClusterError(
            f"The node {node} has another clickodds ({theirs}) than the driver ({drivers}). "
            "Install the same release on every node."
        )


def check_readable(source: Source) -> None:
    """On a worker: whether the file is the one of which the driver took the fingerprint."""
    assert source.digest is not None
    try:
        if source.digest() == source.fingerprint:
            return
        problem = "it finds other contents there than the driver did"
    except OSError as error:
        problem = error.strerror or str(error)
    raise InputError(
        f"{source.name} cannot be read by the node {socket.gethostname()}: {problem}. "
        "Every node needs the same files at the same path: use a shared folder or an object store."
    )
