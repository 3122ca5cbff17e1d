"""`Model`, the Python face of everything beneath it."""

from clickodds.model.calibrating import recalibrate
from clickodds.model.comparing import LearnedRowsError, compare
from clickodds.model.model import Model, load
from clickodds.model.passes import Reading, Watcher
from clickodds.model.result import Result

__all__ = ["LearnedRowsError", "Model", "Reading", "Result", "Watcher", "compare", "load", "recalibrate"]
