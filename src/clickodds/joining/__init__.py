"""Impressions and the clicks that follow them, to labelled rows."""

from clickodds.joining.batch import join
from clickodds.joining.report import JoinReport
from clickodds.joining.settings import JoinSettings

__all__ = ["JoinReport", "JoinSettings", "join"]
