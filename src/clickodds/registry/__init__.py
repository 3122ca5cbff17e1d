"""Published models: a folder of numbered versions, and the gate that a new one must pass."""

from clickodds.registry.consumption import check_models, consumers, report_use, survey_registry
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
    "check_models",
    "consumers",
    "is_registry",
    "live_export",
    "publish",
    "report_use",
    "survey_registry",
]
