"""The HTTP server. See docs/serving.md."""

from clickodds.serving.server import serve

__all__ = ["serve"]
