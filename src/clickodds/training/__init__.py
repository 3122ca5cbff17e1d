"""Training into a run's folder."""

from clickodds.training.run import train

__all__ = ["train"]
