"""The experiments of McMahan et al. (2013), on a simulated log or on yours. Built on the public API alone."""

from clickodds.studies.findings import Finding, Study
from clickodds.studies.running import STUDIES, study

__all__ = ["STUDIES", "Finding", "Study", "study"]
