"""Ordering scored ads and pricing their clicks: the generalised second-price auction."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from clickodds.compiled import Floats, Ints
from clickodds.errors import ClickoddsError, InputError
from clickodds.scoring.scorer import NO_UNCERTAINTY

MAX_EXPLORATION, MAX_BID = 100, 1e15

_MOST_BONUS = 500  # so that no product overflows


class Ranking(NamedTuple):
    p_click: Floats  # for each candidate, in the order given
    uncertainty: Floats | None  # likewise. None from an export that was made without it
    order: Ints  # the places of the winning candidates, best first
    costs: Floats | None  # what a click costs each winner. None with no bids


def run_auction(
    p: Floats,
    uncertainty: Floats | None,
    bids: Sequence[float] | Floats | None = None,
    slots: int | None = None,
    reserve: float = 0.0,
    exploration: float = 0.0,
) -> Ranking:
    """Order by bid × quality, where quality = p × exp(exploration × uncertainty). Of equals, the first wins.

    A winner pays the least that would have kept its place, and at least the reserve.
    """
    _check(slots, reserve, exploration)
    quality = p
    if exploration:
        if uncertainty is None:
            raise ClickoddsError(NO_UNCERTAINTY)
        quality = p * np.exp(np.minimum(exploration * uncertainty, _MOST_BONUS))
    if bids is None:
        if reserve:
            raise InputError("A reserve is a price, so it needs bids.")
        return Ranking(p, uncertainty, (-quality).argsort(kind="stable")[:slots], None)

    offers = _read_bids(bids, len(p))
    worth = offers * quality
    order = (-worth).argsort(kind="stable")
    if reserve:
        order = order[offers[order] >= reserve]
    winners = order[:slots]
    rivals, costs = order[1 : len(winners) + 1], np.zeros(len(winners))
    costs[: len(rivals)] = worth[rivals]
    costs /= quality[winners]
    return Ranking(p, uncertainty, winners, np.minimum(np.maximum(costs, reserve), offers[winners]))


def _check(slots: int | None, reserve: float, exploration: float) -> None:
    if slots is not None and not (isinstance(slots, int | Integral) and slots >= 0):
        raise InputError(f"slots must be a whole number from 0, not {slots!r}.")
    if not (isinstance(reserve, float | int | Real) and 0 <= reserve <= MAX_BID):
        raise InputError(f"reserve must be a number from 0 to {MAX_BID:g}, not {reserve!r}.")
    if not (isinstance(exploration, float | int | Real) and 0 <= exploration <= MAX_EXPLORATION):
        raise InputError(f"exploration must be from 0 to {MAX_EXPLORATION}, not {exploration!r}.")


def _read_bids(bids: Sequence[float] | Floats, count: int) -> Floats:
    try:
        offers = np.asarray(bids, np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError("bids must be numbers.") from None
    if offers.shape != (count,):
        raise InputError(f"bids must have a number for each of the {count} candidates.")
    if not (sound := (offers >= 0) & (offers <= MAX_BID)).all():
        raise InputError(f"bids[{sound.argmin()}] must be a number from 0 to {MAX_BID:g}.")
    return offers
