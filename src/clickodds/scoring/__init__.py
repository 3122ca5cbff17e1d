"""The read-only side: scores, explanations and the auction."""

from clickodds.scoring.frozen import FrozenWeights
from clickodds.scoring.records import RecordScorer
from clickodds.scoring.scorer import Scorer, Scores, Weights

__all__ = ["FrozenWeights", "RecordScorer", "Scorer", "Scores", "Weights"]
