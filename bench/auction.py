"""What assuming a position and exploring are worth, on simulated search ads whose true rates are known."""

import copy
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bench.figures import Figure
from bench.harness import Bench, case
from clickodds import Model, simulate

EXPLORATION = 10

_CONTEXT = {"query_text": "words", "country": "category", "topic": "category", "device": "category"}
_AD = {"advertiser": "category", "ad": "category", "match_type": "category"}
_SPEC = {
    "label": "click",
    "features": _CONTEXT | _AD | {"position": "category"},
    "assume": {"position": 1},
    "crosses": simulate.PLANTED_CROSSES,
    "ignore": ["request_id", "time", "browser", "server", "bid"],
    "learner": {"alpha": 0.15, "beta": 1, "l1": 0, "l2": 0},
    "slices": [],
}
_WATCHED = 50  # the commonest of the new ads


class Request(NamedTuple):
    context: dict[str, Any]
    ads: list[dict[str, Any]]
    bids: list[float]
    true_p: np.ndarray  # of each ad, were it shown first


@case
def position(bench: Bench) -> Iterator[Figure]:
    assumed, dropped = pairs_in_order(bench.rows(2_000_000), 50_000)
    yield Figure(
        "Pairs of ads in the wrong order, with position assumed over dropped",
        (1 - assumed) / (1 - dropped),
        "×",
        floor=1,
        at_most=True,
        detail=f"{1 - assumed:.1%} against {1 - dropped:.1%}",
    )


@case
def exploration(bench: Bench) -> Iterator[Figure]:
    (greedy, earned), (exploring, explorer_earned) = errors_of_new_ads(bench.rows(500_000), 200_000)
    detail = f"{exploring:.3f} against {greedy:.3f} in log-odds"
    name = f"Error in new ads' rates, with exploration {EXPLORATION} over none"
    yield Figure(name, exploring / greedy, "×", floor=1, at_most=True, detail=detail)
    yield Figure("Its change in the value earned meanwhile", 100 * (explorer_earned / earned - 1), "%")


def pairs_in_order(learned: int, judged: int) -> list[float]:
    """The share of pairs of one request's ads that `rank` orders rightly: with position assumed, and dropped."""
    requests, shares = _requests(judged, seed=1), []
    for keys in ({}, {"assume": {}, "ignore": [*_SPEC["ignore"], "position"]}):
        model = Model(_SPEC | keys)
        model.feed(_log(learned))
        right = [
            better > worse
            for context, ads, _, true_p in requests
            for better, worse in combinations(true_p[model.rank(context, ads).order], 2)
        ]
        shares.append(float(np.mean(right)))
    return shares


def errors_of_new_ads(learned: int, served: int) -> list[tuple[float, float]]:
    """A third of the ads are kept from the model, which then fills one slot and learns only from what it shows.

    Gives the final error in the new ads' log-odds and the value earned: with no exploration, and with some.
    """
    log, start = _log(learned), Model(_SPEC)
    start.feed(log.filter(log["ad"].to_numpy() % 3 > 0))
    requests, outcomes = _requests(served, seed=1), []
    new = Counter(ad["ad"] for request in requests for ad in request.ads if ad["ad"] % 3 == 0)
    watched, coins = dict(new.most_common(_WATCHED)), np.random.default_rng(0).random(len(requests))
    for amount in (0, EXPLORATION):
        model, earned, errors = copy.deepcopy(start), 0.0, {ad: [] for ad in watched}
        for (context, ads, bids, true_p), coin in zip(requests, coins, strict=True):
            (winner,) = model.rank(context, ads, bids, slots=1, exploration=amount).order
            model.learn_one(context | ads[winner], bool(coin < true_p[winner]))
            earned += bids[winner] * true_p[winner]
        for context, ads, _, true_p in requests:
            for ad, p in zip(ads, true_p, strict=True):
                if ad["ad"] in watched:
                    errors[ad["ad"]].append(_log_odds(model.predict_one(context | ad)) - _log_odds(p))
        outcomes.append((float(np.mean([abs(np.mean(own)) for own in errors.values()])), earned))
    return outcomes


def _log(rows: int, seed: int = 0, truth: bool = False) -> pa.Table:
    return simulate.search_ads(rows, seed, click_rate=0.1, drift=0, truth=truth).read_all()


def _requests(rows: int, seed: int) -> list[Request]:
    """Those of a log that showed several ads, which now compete again."""
    requests = []
    log = _log(rows, seed, truth=True).drop_columns("time").to_pylist()
    for _, group in groupby(log, lambda row: row["request_id"]):
        if len(shown := list(group)) > 1:
            margins = _log_odds(np.array([row["true_p"] for row in shown])) - simulate.POSITION_EFFECTS[: len(shown)]
            context, ads = {name: shown[0][name] for name in _CONTEXT}, [{name: row[name] for name in _AD} for row in shown]
            requests.append(Request(context, ads, [row["bid"] for row in shown], 1 / (1 + np.exp(-margins))))
    return requests


def _log_odds(p: Any) -> Any:
    return np.log(p / (1 - p))
