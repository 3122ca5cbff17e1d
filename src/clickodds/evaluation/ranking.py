"""AUC from histograms of scores, and the histogram that keeps a whole run's AUC close to exact."""

import numpy as np

from clickodds.compiled import Array, Floats, Ints, helper, kernel
from clickodds.compiled.memory import address_of, prefetch
from clickodds.evaluation.terms import CLICKS, GOLDEN, HALF, WEIGHT, score_code

MOST_BINS = 1 << 14
_PLACES = 2 * MOST_BINS
_BIN = np.dtype([("code", np.int64), ("weight", np.float64), ("clicks", np.float64)])
_MOST_TIED = 0.25  # the share of pairs in one bin beyond which a coarse histogram says little of their order


class ScoreHistogram:
    """One model's weight and clicks by score, in at most `MOST_BINS` bins.

    Only bins that hold a row exist, and each starts as a single score. When there are too many, neighbours
    merge. So the bins are as fine as the range of the scores allows, and an outlier costs only its own bin.
    """

    def __init__(self) -> None:
        self.table = np.zeros(_PLACES, _BIN)  # open addressing; a place of weight 0 is free
        self.shift = 0  # the low bits that are dropped from each score's code
        self.used = 0

    def add(self, p: Floats, model: int, label: Floats, weight: Floats) -> None:
        row = 0
        while True:
            row, self.used = _count(p, model, label, weight, row, self.table, self.shift, self.used)
            if row == len(label):
                return
            self._coarsen()

    def bins(self) -> tuple[Floats, Floats]:
        """In rising order, the score at the middle of each bin and its [weight, clicks]."""
        codes, counts = self._sorted()
        codes = np.minimum((codes << self.shift) + (1 << self.shift >> 1), 2 * HALF)
        distance = np.minimum(codes, 2 * HALF - codes).view(np.float64)
        return np.where(codes <= HALF, distance, 1 - distance), counts

    def auc(self) -> float:
        return areas(self._sorted()[1][None, :, None], most_tied=np.inf).item()

    def is_sound(self) -> bool:
        return bool(0 <= self.shift < 64 and np.count_nonzero(self.table["weight"]) == self.used <= MOST_BINS)

    def _sorted(self) -> tuple[Ints, Floats]:
        held = self.table["weight"].nonzero()[0]
        held = held[np.argsort(self.table["code"][held])]
        return self.table["code"][held], np.stack(
            [self.table[part][held] for part in ("weight", "clicks")], 1
        )

    def _coarsen(self) -> None:
        codes, counts = self._sorted()
        # Neighbours merge once their highest differing bit is dropped. Free a quarter of the bins or more.
        differences = codes[1:] ^ codes[:-1]
        dropped = int(np.partition(differences, MOST_BINS // 4)[MOST_BINS // 4]).bit_length()
        codes >>= dropped
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self.shift += dropped
        self.used = len(starts)
        self.table = np.zeros(_PLACES, _BIN)
        _refill(self.table, codes[starts], np.add.reduceat(counts, starts))


def areas(counts: Floats, most_tied: float = _MOST_TIED) -> Floats:
    """[segment, model] AUC from [segment, bin, model, (weight, clicks)]. NaN with one class or many ties."""
    out = np.empty((len(counts), counts.shape[2]))
    _areas(np.ascontiguousarray(counts), most_tied, out)
    return out


def area_influence(counts: Floats) -> Floats:
    """How far each group moves the log of 1 - AUC, from one model's [group, bin, (weight, clicks)].

    This is DeLong's method, with groups in place of rows.
    """
    clicked, unclicked = counts[..., CLICKS], counts[..., WEIGHT] - counts[..., CLICKS]
    with np.errstate(all="ignore"):
        clicked, unclicked = clicked / clicked.sum(), unclicked / unclicked.sum()
        by_bin = clicked.sum(0), unclicked.sum(0)
        clicked_below, unclicked_below = (np.cumsum(share) - share / 2 for share in by_bin)
        loss = 1 - areas(counts.sum(0)[None, :, None]).item()
        moved = (clicked * (1 - unclicked_below - loss) + unclicked * (clicked_below - loss)).sum(1)
        influence: Floats = moved / loss
    return influence


@helper
def _place_of(table: Array, code: int) -> int:
    """Neighbouring bins try neighbouring places first, which keeps the busy ones together in the cache."""
    place = code & (_PLACES - 1)
    while table[place].code != code and table[place].weight != 0.0:
        place = (place + (np.int64(np.uint64(code) * GOLDEN >> np.uint64(40)) | 1)) & (_PLACES - 1)  # type: ignore[assignment]
    return place


@kernel
def _count(
    p: Floats, model: int, label: Floats, weight: Floats, start: int, table: Array, shift: int, used: int
) -> tuple[int, int]:
    """Count rows from `start` until one needs a bin too many. Returns that row, and the bins in use."""
    for row in range(start, len(label)):
        ahead = score_code(p[min(row + 24, len(label) - 1), model]) >> shift
        prefetch(address_of(table) + (ahead & (_PLACES - 1)) * table.itemsize)
        code = score_code(p[row, model]) >> shift
        found = table[_place_of(table, code)]
        if found.weight == 0.0:
            if used == MOST_BINS:
                return row, used
            found.code = code
            used += 1
        found.weight += weight[row]
        found.clicks += weight[row] * label[row]
    return len(label), used


@kernel
def _refill(table: Array, codes: Ints, counts: Floats) -> None:
    for index in range(len(codes)):
        found = table[_place_of(table, codes[index])]
        found.code, found.weight, found.clicks = codes[index], counts[index, WEIGHT], counts[index, CLICKS]


@kernel
def _areas(counts: Floats, most_tied: float, out: Floats) -> None:
    for index, model in np.ndindex(out.shape):
        clicks = below = ordered = tied = 0.0
        for place in range(counts.shape[1]):
            clicked = counts[index, place, model, CLICKS]
            unclicked = counts[index, place, model, WEIGHT] - clicked
            ordered += clicked * below
            tied += clicked * unclicked
            clicks += clicked
            below += unclicked
        pairs = clicks * below
        known = pairs > 0.0 and tied <= most_tied * pairs
        out[index, model] = min((ordered + tied / 2) / pairs, 1.0) if known else np.nan
