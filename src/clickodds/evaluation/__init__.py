"""Streaming metrics by slice and over time, with paired intervals; and calibration."""

from clickodds.evaluation.evaluator import Evaluator
from clickodds.evaluation.summary import Change, Metrics, Outcome, Segment, Summary

__all__ = ["Change", "Evaluator", "Metrics", "Outcome", "Segment", "Summary"]
