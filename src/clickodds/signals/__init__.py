"""The catalogue of signals that models may use, who uses which, and whether a new one earns its place."""

from clickodds.signals.catalogue import Catalogue, Signal, read_catalogue
from clickodds.signals.checks import Consumer, Finding, SignalError, allowed_columns, check, enforce
from clickodds.signals.usage import Usage, survey

__all__ = [
    "Catalogue",
    "Consumer",
    "Finding",
    "Signal",
    "SignalError",
    "Usage",
    "allowed_columns",
    "check",
    "enforce",
    "read_catalogue",
    "survey",
]
