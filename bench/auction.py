"""What assuming a position and exploring are worth, on simulated search ads whose true rates are known."""

import copy
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bench.figures import Figure
from bench.harness import Bench, case
from clickodds import Model, simulate

EXPLORATION = 10

_CONTEXT = {"query_text": "words", "country": "category", "topic": "category", "device": "category"}
_AD = {"advertiser": "category", "ad": "category", "match_type": "category", "bid": "number"}
_SPEC = {
    "label": "click",
    "features": _CONTEXT | _AD | {"position": "category"},
    "assume": {"position": 1},
    "crosses": simulate.PLANTED_CROSSES,
    "ignore": ["request_id", "time", "browser", "server"],
    "learner": {"alpha": 0.15, "beta": 1, "l1": 0, "l2": 0},
    "slices": [],
}


class Request(NamedTuple):
    context: dict[str, Any]
    ads: list[dict[str, Any]]
    bids: list[float]
    true_p: np.ndarray  # of each ad, were it shown first


@case
def position(bench: Bench) -> Iterator[Figure]:
    shares = wrong_pairs(bench.rows(4_000_000), 50_000)
    for by, assumed, dropped in zip(("click rate", "bid × click rate"), *shares, strict=True):
        name = f"Pairs of ads in the wrong order by {by}, with position assumed over dropped"
        detail = f"{assumed:.1%} against {dropped:.1%}"
        yield Figure(name, assumed / dropped, "×", target=1, at_most=True, detail=detail)


@case
def exploration(bench: Bench) -> Iterator[Figure]:
    (greedy, earned), (exploring, explorer_earned) = errors_of_new_ads(200_000, bench.rows(400_000))
    detail = f"{exploring:.3f} against {greedy:.3f} in log-odds"
    name = f"Error in new ads' rates, with exploration {EXPLORATION} over none"
    yield Figure(name, exploring / greedy, "×", target=1, at_most=True, detail=detail)
    yield Figure("Its change in the value earned meanwhile", 100 * (explorer_earned / earned - 1), "%")


def wrong_pairs(learned: int, judged: int) -> list[tuple[float, float]]:
    """The share of pairs of a request's ads that `rank` puts in the wrong order, by click rate and by value.

    The first model assumes the position, and the second drops it.
    """
    log, requests, shares = _log(learned), _requests(_log(judged, seed=1)), []
    for keys in ({}, {"assume": {}, "ignore": [*_SPEC["ignore"], "position"]}):
        model, by_rate, by_value = Model(_SPEC | keys), [], []
        model.feed(log.drop_columns("true_p"))
        for context, ads, bids, true_p in requests:
            by_rate += combinations(true_p[model.rank(context, ads).order], 2)
            by_value += combinations((true_p * bids)[model.rank(context, ads, bids).order], 2)
        shares.append(
            tuple(np.mean([above < below for above, below in pairs]) for pairs in (by_rate, by_value))
        )
    return shares


def errors_of_new_ads(
    learned: int, served: int, catalogue: int = 90, seed: int = 1
) -> list[tuple[float, float]]:
    """Of the commonest ads, a third are new to the model. It fills one slot, and learns only from what it shows.

    Gives the final RMS error in the new ads' log-odds and the value earned: with no exploration, and with some.
    """
    log, later, start = _log(learned), _log(served, seed), Model(_SPEC)
    common = [ad for ad, _ in Counter(log["ad"].to_pylist()).most_common(catalogue)]
    new = common[::3]
    start.feed(log.filter(~np.isin(log["ad"], new)).drop_columns("true_p"))
    requests, outcomes = _requests(later.filter(np.isin(later["ad"], common))), []
    coins = np.random.default_rng(seed).random(len(requests))
    for amount in (0, EXPLORATION):
        model, earned, errors = copy.deepcopy(start), 0.0, {ad: [] for ad in new}
        for (context, ads, bids, true_p), coin in zip(requests, coins, strict=True):
            (winner,) = model.rank(context, ads, bids, slots=1, exploration=amount).order
            model.learn_one(context | ads[winner], bool(coin < true_p[winner]))
            earned += bids[winner] * true_p[winner]
        for context, ads, _, true_p in requests:
            for ad, p in zip(ads, true_p, strict=True):
                if ad["ad"] in errors:
                    errors[ad["ad"]].append(_log_odds(model.predict_one(context | ad)) - _log_odds(p))
        outcomes.append((np.mean([np.mean(own) ** 2 for own in errors.values() if own]) ** 0.5, earned))
    return outcomes


def _log(rows: int, seed: int = 0) -> pa.Table:
    return simulate.search_ads(rows, seed, click_rate=0.1, drift=0, truth=True).read_all()


def _requests(log: pa.Table) -> list[Request]:
    """Those that showed several ads, which now compete again."""
    margins = _log_odds(log["true_p"].to_numpy()) - np.take(
        simulate.POSITION_EFFECTS, log["position"].to_numpy() - 1
    )
    contexts, ads = (log.select(list(names)).to_pylist() for names in (_CONTEXT, _AD))
    true_p, bids = 1 / (1 + np.exp(-margins)), log["bid"].to_pylist()
    cuts = [0, *(1 + np.flatnonzero(np.diff(log["request_id"]))), len(log)]
    return [
        Request(contexts[first], ads[first:end], bids[first:end], true_p[first:end])
        for first, end in pairwise(cuts)
        if end - first > 1
    ]


def _log_odds(p: Any) -> Any:
    return np.log(p / (1 - p))
