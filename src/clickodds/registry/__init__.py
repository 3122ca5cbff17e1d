"""Published models: a folder of numbered versions, and the gate that a new one must pass."""

from clickodds.registry.folder import Registry, is_registry, live_export
from clickodds.registry.gate import Gate, Refused
from clickodds.registry.publishing import publish
from clickodds.registry.records import Check, Event, Verdict, Version

__all__ = [
    "Check",
    "Event",
    "Gate",
    "Refused",
    "Registry",
    "Verdict",
    "Version",
    "is_registry",
    "live_export",
    "publish",
]
