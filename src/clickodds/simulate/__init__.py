"""Seeded click logs whose true click probabilities are known.

>>> table = search_ads(10_000, seed=1, truth=True).read_all()
>>> write(criteo(1_000_000), "clicks.vw.gz")
"""

from clickodds.simulate.display import criteo
from clickodds.simulate.search import (
    PLANTED_CROSSES,
    POSITION_EFFECTS,
    USELESS_COLUMNS,
    search_ads,
)
from clickodds.simulate.writing import write

__all__ = ["PLANTED_CROSSES", "POSITION_EFFECTS", "USELESS_COLUMNS", "criteo", "search_ads", "write"]
