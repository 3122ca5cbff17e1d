"""Keys to state rows, and the update rules."""

from clickodds.learning.learner import NO_RATES, Learner

__all__ = ["NO_RATES", "Learner"]
