"""The same work on a Ray cluster: tasks read and encode, and actors share out the variants."""

from importlib.util import find_spec

from clickodds.errors import ClickoddsError

if not find_spec("ray"):
    raise ClickoddsError("Ray is not installed. Get it, on Python 3.14, with: pip install 'clickodds[ray]'")

from clickodds.cluster.connection import Cluster, connect
from clickodds.cluster.nodes import ClusterError

__all__ = ["Cluster", "ClusterError", "connect"]
