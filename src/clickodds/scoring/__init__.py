"""The read-only side: scores, explanations and the auction."""

from clickodds.scoring.auction import Ranking, run_auction
from clickodds.scoring.explanation import Explanation, Importance
from clickodds.scoring.frozen import FrozenWeights
from clickodds.scoring.records import RecordScorer
from clickodds.scoring.scorer import Scorer, Scores, Weights
from clickodds.scoring.usage import Usage

__all__ = [
    "Explanation",
    "FrozenWeights",
    "Importance",
    "Ranking",
    "RecordScorer",
    "Scorer",
    "Scores",
    "Usage",
    "Weights",
    "run_auction",
]
