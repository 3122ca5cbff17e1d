"""Search ads: each request runs an auction, and its winners are shown in order."""

import itertools
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Floats, Ints
from clickodds.errors import InputError
from clickodds.simulate import world
from clickodds.simulate.queries import COUNTRIES, DEVICES, TOPICS, Queries, draw_queries
from clickodds.simulate.world import Block, scramble, trait, zipf

POSITION_EFFECTS = (0.0, -0.6, -1.0, -1.3, -1.5)
"""What positions 1 to 5 add to the log-odds, whatever ad is there."""

PLANTED_CROSSES = (("topic", "advertiser"), ("device", "match_type"))
"""The only pairs of columns whose joint effect is more than the sum of their own."""

USELESS_COLUMNS = ("browser", "server")
"""Independent of the click and of every other column."""

_BLOCK_REQUESTS = 16_384
_BIDDERS = 6  # in each auction
_ADS = 300_000
_ADVERTISERS = 200
_MATCH_TYPES = ("broad", "phrase", "exact")
_MATCH_EFFECTS = np.array([[-0.6, 0.0, 0.6], [0.2, 0.0, -0.1], [-0.2, 0.6, -0.2]])  # a row for each device
_BROWSERS = ("chrome", "safari", "edge", "firefox", "opera")
_SERVERS = tuple(f"s{number:02}" for number in range(32))
_DAY = 86_400
_FIRST_DAY = datetime(2025, 3, 3, tzinfo=UTC)


class _Shown(NamedTuple):
    """The winners of auctions, a row for each."""

    request: Ints
    position: Ints  # from 0
    ad: Ints
    advertiser: Ints
    match_type: Ints
    bid: Floats
    quality: Floats


def search_ads(
    rows: int,
    seed: int = 0,
    *,
    click_rate: float = 0.05,
    drift: float = 0.3,
    start: datetime = _FIRST_DAY,
    rows_per_hour: float = 20_000,
    truth: bool = False,
) -> pa.RecordBatchReader:
    """A stream of impressions in time order, one to five for each request.

    `click_rate` and `rows_per_hour` are means over many days. Each advertiser's log-odds swing by `drift`
    either way, over 2 to 14 days. A `start` with no zone is in UTC. `truth` adds the probability as `true_p`.
    """
    world.check_request(rows, seed, click_rate)
    if not 0 <= drift <= 5:
        raise InputError(f"The drift must be from 0 to 5, not {drift}.")
    if not rows_per_hour >= 1:
        raise InputError(f"There must be at least one row an hour, not {rows_per_hour}.")
    blocks = _blocks(seed, start.replace(tzinfo=start.tzinfo or UTC).timestamp(), rows_per_hour, drift)
    return world.labelled(blocks, rows, seed, world.intercept_for(click_rate, _typical_margins(drift)), truth)


@cache
def _typical_margins(drift: float) -> Floats:
    return next(_blocks(2013, _FIRST_DAY.timestamp(), 10, drift)).margin


def _blocks(seed: int, start: float, rows_per_hour: float, drift: float) -> Iterator[Block]:
    rows_before = 0
    for number in itertools.count():
        random = world.generator(seed, number)
        queries = draw_queries(random, _BLOCK_REQUESTS)
        shown = _auctions(random, queries)
        request = shown.request
        time = _clock(start, (rows_before + np.flatnonzero(shown.position == 0)) * 3600 / rows_per_hour)[
            request
        ]
        columns = {
            "request_id": pa.array(seed % 100_000 * 10**10 + number * _BLOCK_REQUESTS + request + 1),
            "time": pa.array(time.astype(np.int64), pa.timestamp("s", "UTC")),
            "query_text": queries.text.take(request),
            "country": _named(COUNTRIES, queries.country[request]),
            "topic": _named(list(TOPICS), queries.topic[request]),
            "device": _named(DEVICES, queries.device[request]),
            "browser": _named(_BROWSERS, zipf(random.random(_BLOCK_REQUESTS), len(_BROWSERS), 1.3)[request]),
            "server": _named(_SERVERS, random.integers(len(_SERVERS), size=_BLOCK_REQUESTS)[request]),
            "match_type": _named(_MATCH_TYPES, shown.match_type),
            "position": pa.array(shown.position + 1, pa.int8()),
            "advertiser": _named([f"adv{rank:03}" for rank in range(_ADVERTISERS)], shown.advertiser),
            "ad": pa.array(scramble("ad id", shown.ad), pa.int64()),
            "bid": pa.array(shown.bid),
        }
        margin = queries.effect[request] + shown.quality + np.array(POSITION_EFFECTS)[shown.position]
        yield Block(columns, margin + _effect_of_time(time, shown.advertiser, drift))
        rows_before += len(request)


def _auctions(random: np.random.Generator, queries: Queries) -> _Shown:
    """Rank bidders by bid times a noisy view of quality, so that good ads and rich ones sit higher."""
    shape = (len(queries.topic), _BIDDERS)
    # Each seat draws from ads of its own, so no ad bids twice in one auction.
    ad = zipf(random.random(shape), _ADS // _BIDDERS, 1.05) * _BIDDERS + np.arange(_BIDDERS)
    advertiser = zipf(scramble("owner", ad) / 2**32, _ADVERTISERS, 1.1)
    match_type = zipf(random.random(shape), len(_MATCH_TYPES), 0.7)
    quality = (
        0.45 * trait("ad", ad)
        + 0.3 * trait("advertiser", advertiser)
        + 0.5 * trait("topic and advertiser", advertiser * len(TOPICS) + queries.topic[:, None])
        + _MATCH_EFFECTS[queries.device[:, None], match_type]
    )
    bid = np.exp(0.8 * trait("bid", ad) + 0.15 * random.standard_normal(shape)).round(2).clip(min=0.01)
    ranking = np.argsort(-(np.log(bid) + quality + 0.5 * random.standard_normal(shape)))
    depth = random.integers(1, len(POSITION_EFFECTS) + 1, (shape[0], 1))
    request, position = np.nonzero(np.arange(_BIDDERS) < depth)
    won = request, ranking[request, position]
    return _Shown(request, position, ad[won], advertiser[won], match_type[won], bid[won], quality[won])


def _clock(start: float, elapsed: Floats) -> Floats:
    """The times of rows that would come `elapsed` seconds after `start`, were traffic not heavier at noon."""
    clock = np.linspace(0, _DAY, 289)
    traffic = clock - 0.5 * _DAY / (2 * np.pi) * np.sin(2 * np.pi * clock / _DAY)  # since midnight
    days, rest = np.divmod(np.interp(start % _DAY, clock, traffic) + elapsed, _DAY)
    times: Floats = np.round((start // _DAY + days) * _DAY + np.interp(rest, traffic, clock))
    return times


def _effect_of_time(time: Floats, advertiser: Ints, drift: float) -> Floats:
    """People click most at 20:00 UTC, and each advertiser goes in and out of fashion."""
    days = time / _DAY
    period = 2 + 12 * (scramble("period", advertiser) / 2**32)
    fashion = np.sin(2 * np.pi * (days / period + scramble("phase", advertiser) / 2**32))
    effect: Floats = 0.15 * np.cos(2 * np.pi * (days - 20 / 24)) + drift * fashion
    return effect


def _named(names: Sequence[str], codes: Ints) -> pa.Array:
    return pa.array(names).take(codes)
