"""Starting a private Ray, or joining a cluster. Every departure from Ray's defaults is here."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, worker

from clickodds.cluster.nodes import ClusterError

_PATIENCE = 5  # seconds for the head's port to answer
_HELLO, _SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"  # how gRPC opens, and the type of its answer


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes that are started inside this listen on loopback alone, and report nothing to anyone."""
    settings = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    settings |= {"RAY_agent_register_timeout_ms": "120000", "RAY_raylet_start_wait_time_s": "120"}  # if busy
    with (
        patch.dict(os.environ, settings),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with no dashboard and no reports, this server asks the cloud's metadata service where it is.
        patch.object(node.Node, "start_api_server"),
    ):
        yield


def start_local() -> None:
    with private_nodes():
        _init("local", include_dashboard=False, num_gpus=0, resources={"TPU": 0})


def join(address: str) -> None:
    if address != "auto":
        _knock(address)
    with patch.object(ray_constants, "NUM_REDIS_GET_RETRIES", 1):  # the usual 20 take minutes
        _init(address)


def _knock(address: str) -> None:
    """Ray takes most of a minute to give up on a port that is closed, or is another's, such as its dashboard's."""
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not parts.hostname or not parts.port:
            raise ValueError(address)
        with socket.create_connection((parts.hostname, parts.port), _PATIENCE) as head:
            head.sendall(_HELLO)
            encrypted = os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true")
            if not encrypted and head.recv(9)[3:4] != _SETTINGS:
                raise OSError("something else listens there")
    except ValueError:
        raise ClusterError(
            f"{address!r} is not the address of a Ray cluster. Give local, auto, or the HOST:PORT that "
            "`ray start --head` printed, and run this on one of the cluster's machines."
        ) from None
    except OSError as error:
        raise ClusterError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None


def _announce(data: dict[str, Any], ignore_prefix: bool) -> None:
    """Ray would tell of a lost node at length, and on standard output, where scores or JSON may be going."""
    print("Ray:", "".join(data["lines"]).partition("\n")[0].partition(". ")[0], file=sys.stderr)


def _init(address: str, **options: Any) -> None:
    worker.print_to_stdstream = _announce
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except Exception as error:  # a node that fails to start raises nothing narrower
        raise ClusterError(f"Ray cannot be used at {address}: {error}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler exits without a checkpoint
