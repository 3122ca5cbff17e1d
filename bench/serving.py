"""Scoring dicts in Python, with a model of over a million weights, against VW and River on the same dicts."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import data, peers
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, Timing, case
from clickodds import simulate

TRAINING_ROWS = 2_000_000
CONTEXT_COLUMNS, CANDIDATES = 30, 100

_RATES = {**peers.RATES, "l1": 0.0}  # so that every feature has a weight
_SCORED = 20_000  # distinct rows, which the models have not learned

Row = dict[str, Any]


@case
def predict_one(bench: Bench) -> Iterator[Figure]:
    return _against_vw(bench, "predict_one", "predict_one with {}, against VW's predict", target=3)


@case
def learn_one(bench: Bench) -> Iterator[Figure]:
    ours = bench.inside(time_ours, trained(bench), "learn_one")
    yield _against("learn_one, against River's FTRLProximal", ours, bench.inside(time_river), target=5)


@case
def rank(bench: Bench) -> Iterator[Figure]:
    return _against_vw(bench, "rank", f"rank of {CANDIDATES} with {{}}, against VW", target=10)


@case
def export_size(bench: Bench) -> Iterator[Figure]:
    later = data.cached(
        "criteo-later.parquet", lambda path: simulate.write(simulate.criteo(100_000, 2), path)
    )
    made = bench.once(
        *CLICKODDS, "export", trained(bench), "--out", "small.odds", "--bits", 16, "--data", later, "--json"
    ).json()
    detail = f"{made['nonzero']:,} weights in {made['bytes']:,} bytes"
    size = made["bytes"] / made["nonzero"]
    yield Figure("A 16-bit export", size, "bytes a weight", target=14, at_most=True, detail=detail)
    before, after = (metrics["logloss"] for metrics in made["models"].values())
    yield Figure(
        "Its change in log loss on later rows", 100 * (after / before - 1), "%", at_most=True, decimals=4
    )


def trained(bench: Bench) -> Path:
    return _made(bench.scratch, bench.rows(TRAINING_ROWS)) / "model.odds"


def exported(bench: Bench) -> Path:
    return trained(bench).with_name("export.odds")


@cache
def _made(scratch: Path, rows: int) -> Path:
    from clickodds import Model

    (folder := scratch / "serving").mkdir()
    model = Model(data.criteo_spec(), learner=_RATES, slices=[])
    model.feed(data.criteo(rows, "parquet"))
    model.save(folder / "model.odds")
    model.export(folder / "export.odds", uncertainty=True)
    return folder


def _vw_model(bench: Bench) -> Path:
    """Of the same rows with all their features in one namespace, which VW parses faster than 39."""
    import pyarrow.compute as pc

    def train(path: Path) -> None:
        with (log := bench.folder() / "rows.vw").open("w") as file:
            for batch in simulate.criteo(rows):
                cells = (
                    pc.binary_join_element_wise(name, batch[name].cast("string").fill_null("None"), "=")
                    for name in batch.schema.names[1:]
                )
                labels = pc.if_else(batch["click"].cast("bool"), "1 |f", "-1 |f")
                print(*pc.binary_join_element_wise(labels, *cells, " ").to_pylist(), sep="\n", file=file)
        run = bench.once(
            *peers.VW, *peers.vw_ftrl(_RATES), "-d", log, "--predict_only_model", "-f", "model.vw"
        )
        peers.vw_loss(run.stderr, rows)
        (run.folder / "model.vw").replace(path)
        log.unlink()

    rows = bench.rows(TRAINING_ROWS)
    return data.cached(f"criteo-{rows}-model.vw", train)


def _against_vw(bench: Bench, work: str, title: str, target: float) -> Iterator[Figure]:
    public, private = (
        bench.inside(time_vw, _vw_model(bench), work, calls) for calls in ("public", "private")
    )
    for name, model in (("a model", trained(bench)), ("an export", exported(bench))):
        ours = bench.inside(time_ours, model, work)
        yield _against(title.format(name), ours, public, target)
    yield _against("The same, against VW's private bindings", ours, private)


def _against(name: str, ours: Timing, theirs: Timing, target: float | None = None) -> Figure:
    detail = f"{ours.seconds * 1e6:,.1f} µs against {theirs.seconds * 1e6:,.1f} µs"
    return Figure(name, theirs.seconds / ours.seconds, "×", target=target, detail=detail)


def new_rows(count: int = _SCORED) -> list[Row]:
    return list(simulate.criteo(count, 1).read_all().drop_columns("click").to_pylist())


def auctions(rows: list[Row]) -> list[tuple[Row, list[Row]]]:
    """Each has the first columns of one row as its context, and the last of a hundred as its candidates."""
    cells = [list(row.items()) for row in rows]
    return [
        (
            dict(cells[at][:CONTEXT_COLUMNS]),
            [dict(row[CONTEXT_COLUMNS:]) for row in cells[at : at + CANDIDATES]],
        )
        for at in range(0, len(rows), CANDIDATES)
    ]


def _labelled() -> list[tuple[Row, bool]]:
    return [(row, bool(row.pop("click"))) for row in simulate.criteo(_SCORED, 1).read_all().to_pylist()]


def _each(function: Callable[..., object], calls: Sequence[tuple[Any, ...]]) -> float:
    """The mean seconds of a call. No call is made twice, so the weights of rare features are not in the cache."""
    function(*calls[0])
    calls, began = calls[1:], time.thread_time()
    for arguments in calls:
        function(*arguments)
    return (time.thread_time() - began) / len(calls)


def _calls(work: str) -> Sequence[tuple[Any, ...]]:
    if work == "learn_one":
        return _labelled()
    return auctions(new_rows()) if work == "rank" else list(zip(new_rows()))


def time_ours(model: str, work: str) -> float:
    from clickodds import load

    return _each(getattr(load(model), work), _calls(work))


def time_vw(model: str, work: str, calls: str) -> float:
    """The fastest of the ways that we found, the making of its input included. Its own dicts are slower than lines.

    The private way skips VW's own Python classes, and calls the undocumented C++ bindings beneath them.
    """
    import pylibvw
    import vowpalwabbit

    vw, scalar = vowpalwabbit.Workspace(f"-i {model} -t --quiet"), vowpalwabbit.PredictionType.SCALAR
    names = simulate.criteo(0).schema.names[1:]
    whole, first, last = (
        " ".join(f"{name}=%s" for name in part)
        for part in (names, names[:CONTEXT_COLUMNS], names[CONTEXT_COLUMNS:])
    )
    whole, first, last = f"|f {whole}", f"|f {first} ", last

    def private(line: str) -> float:
        (example,) = vw._parse(line)
        pylibvw.vw.predict(vw, example)
        p = example.get_simplelabel_prediction()
        pylibvw.vw._finish_example(vw, example)
        return p

    score = private if calls == "private" else partial(vw.predict, prediction_type=scalar)

    def by_line(row: Row) -> float:
        return score(whole % tuple(row.values()))

    def by_lines(context: Row, candidates: list[Row]) -> list[float]:
        shared = first % tuple(context.values())
        return [score(shared + last % tuple(ad.values())) for ad in candidates]

    def by_halves(context: Row, candidates: list[Row]) -> list[float]:
        """With no crosses the context need be scored only once, and each ad's score then corrected by its odds."""
        odds = _odds(score(first % tuple(context.values()))) / _odds(score("|f"))
        alone = (_odds(score("|f " + last % tuple(ad.values()))) * odds for ad in candidates)
        return [each / (1 + each) for each in alone]

    ways, work_calls = ((by_lines, by_halves) if work == "rank" else (by_line,)), _calls(work)
    first_scores = [way(*work_calls[0]) for way in ways]
    if (
        not np.allclose(first_scores, first_scores[0], atol=1e-4)
        or np.ptp([by_line(row) for row in new_rows(50)]) < 0.01
    ):
        raise RuntimeError("VW is not scoring with its model.")
    return min(_each(way, work_calls) for way in ways)


def _odds(p: float) -> float:
    return p / (1 - p)


def time_river() -> float:
    """Its one-hot dicts are made beforehand, and its model has only these rows' weights: both favour it."""
    from river import linear_model, optim

    model = linear_model.LogisticRegression(optim.FTRLProximal(**_RATES))
    calls = [({f"{name}={cell}": 1.0 for name, cell in row.items()}, click) for row, click in _labelled()]
    return _each(model.learn_one, calls)
