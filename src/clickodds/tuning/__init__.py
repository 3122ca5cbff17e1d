"""Searching for a better spec: rates, penalties, columns and crosses."""

from clickodds.tuning.findings import Tuning
from clickodds.tuning.search import tune

__all__ = ["Tuning", "tune"]
