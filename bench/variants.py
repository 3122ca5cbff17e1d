"""Many models in one pass, the memory methods, and tuning."""

from collections.abc import Iterator

from bench import data
from bench.figures import Figure
from bench.harness import Bench, Timing, case
from bench.training import our_training, vw_training
from clickodds import simulate

_TUNED_LOGS = (
    *("avazu.csv.gz", "kdd12-clicks.csv.gz", "kdd12-counts.tsv.gz"),
    *("open-bandit.csv.gz", "ipinyou.libsvm.gz", "a9a.libsvm.gz"),
)


def _rates(models: int) -> list[str]:
    return [f"variants.v{at}.alpha={0.02 + 0.01 * at:.2f}" for at in range(models - 1)]


def _costs(name: str, ours: Timing, plain: Timing, most_bytes: float) -> Iterator[Figure]:
    small, full = ours.json(), plain.json()
    detail = f"{small['state_bytes'] / 1e6:,.0f} MB against {full['state_bytes'] / 1e6:,.0f} MB"
    share = 100 * small["state_bytes"] / full["state_bytes"]
    yield Figure(f"{name}: state", share, "%", floor=most_bytes, at_most=True, detail=detail)
    loss = max(
        small["models"][model]["logloss"] / full["models"][model]["logloss"] for model in full["models"]
    )
    yield Figure(f"{name}: added log loss", 100 * (loss - 1), "%", floor=0.1, at_most=True, decimals=4)
    time, detail = ours.seconds / plain.seconds, f"{ours} against {plain}"
    yield Figure(f"{name}: time", time, "×", floor=1.5, at_most=True, detail=detail)


@case
def eight_variants(bench: Bench) -> Iterator[Figure]:
    """VW's work does not depend on its rate, so one of its runs is timed and counted eight times."""
    theirs = vw_training(bench, from_cache=True)
    for suffix, title, floor, target in (("arrow", "Arrow", 18, 25), ("vw", "VW text", None, None)):
        ours = our_training(bench, suffix, *_rates(8))
        name, detail = (
            f"8 variants from {title}, against 8 runs of VW on its cache",
            f"{ours} against 8 × {theirs}",
        )
        yield Figure(name, 8 * theirs.seconds / ours.seconds, "×", floor, target, detail=detail)


@case
def bloom(bench: Bench) -> Iterator[Figure]:
    filtered = our_training(bench, "vw", "memory.admission=bloom")
    yield from _costs("Bloom inclusion", filtered, our_training(bench, "vw"), 55)


@case
def narrow_state(bench: Bench) -> Iterator[Figure]:
    narrow = our_training(bench, "vw", *_rates(16), "memory.weights=q2.13", "memory.rates=counts")
    yield from _costs("16 variants in q2.13 with counts", narrow, our_training(bench, "vw", *_rates(16)), 35)


@case
def memory_limit(bench: Bench) -> Iterator[Figure]:
    plain = our_training(bench, "vw")
    limited = our_training(bench, "vw", f"memory.limit={plain.json()['state_bytes'] // 4}")
    yield from _costs("A limit of a quarter of the need", limited, plain, 25)
    yield Figure("A limit of a quarter of the need: evicted", limited.json()["evicted"], "features", floor=1)


def _gain(name: str, run: Timing) -> Figure:
    found = run.json()
    change, (before, after) = found["change"], (found[which]["nonzero"] for which in ("start", "pick"))
    interval = "" if change["low"] is None else f"{change['low']:+.2f} to {change['high']:+.2f}; "
    detail = f"{interval}{found['verdict']}; {before:,} to {after:,} weights; {run}"
    return Figure(
        f"Tune's pick on {name}: log loss on later rows", change["percent"], "%", detail=detail, decimals=2
    )


@case
def tune_simulated(bench: Bench) -> Iterator[Figure]:
    run = bench.clickodds(
        "tune", data.search_ads(bench.rows(1_000_000), "parquet"), "--label", "click", "--json"
    )
    yield _gain("search ads", run)
    crosses = {frozenset(cross) for cross in run.json()["pick"]["crosses"]}
    found = sum(frozenset(cross) in crosses for cross in simulate.PLANTED_CROSSES)
    found += sum(column in run.json()["pick"]["dropped"] for column in simulate.USELESS_COLUMNS)
    yield Figure("Planted crosses and useless columns that tune finds", found, "of 4", floor=4)
    log = data.criteo(bench.rows(), "parquet")
    yield _gain("Criteo-shaped rows", bench.clickodds("tune", log, "--label", "click", "--json"))


@case
def tune_real(bench: Bench) -> Iterator[Figure]:
    for name in _TUNED_LOGS:
        yield _gain(name, bench.clickodds("tune", data.real(name), *data.REAL_LOGS[name], "--json"))
