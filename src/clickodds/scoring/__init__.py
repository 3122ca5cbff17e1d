"""The read-only side: scores, explanations and the auction."""

from clickodds.scoring.records import RecordScorer
from clickodds.scoring.scorer import Scorer, Scores, Weights

__all__ = ["RecordScorer", "Scorer", "Scores", "Weights"]
