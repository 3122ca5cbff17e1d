"""`Model`, the Python face of everything beneath it."""

from clickodds.model.model import Model, load
from clickodds.model.passes import Reading, Watcher
from clickodds.model.result import Result

__all__ = ["Model", "Reading", "Result", "Watcher", "load"]
