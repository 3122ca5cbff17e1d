"""Training into a run's folder."""

from clickodds.training.run import train
from clickodds.training.session import Run

__all__ = ["Run", "train"]
