"""Corrections that make predicted clicks match real ones."""

from clickodds.evaluation.calibration_report import CalibrationReport, Reliability, ReliabilityBin

__all__ = ["CalibrationReport", "Reliability", "ReliabilityBin"]
