"""Training and batch scoring on Criteo-shaped rows: speed, log loss and memory."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import commands, data, peers
from bench.figures import Figure, speedup
from bench.harness import Bench, Timing, case


def our_training(bench: Bench, suffix: str, *settings: str) -> Timing:
    """With fixed rates and every column a category."""
    log, spec = data.criteo(bench.rows(), suffix), data.criteo_spec(table=suffix != "vw")
    options = (word for setting in settings for word in ("--set", setting))
    return commands.train(bench, log, bench.rows(), spec, *options, keep=not settings)


def vw_training(bench: Bench, *, from_cache: bool = False) -> Timing:
    """VW's binary cache is made beforehand. It wants the text named too."""
    text = data.criteo(bench.rows(), "vw")

    def make(path: Path) -> None:
        bench.once(*peers.VW, "--noop", "-b", peers.bits(bench.rows()), "-d", text, "--cache_file", path)

    cache = ("--cache_file", data.cached(f"{text.name}.cache", make)) if from_cache else ()
    return commands.vw_train(bench, text, bench.rows(), *cache)


def _datatable_training(bench: Bench) -> Timing:
    return commands.datatable_train(bench, data.criteo(bench.rows(), "tsv"), bench.rows())


def _against_vw(bench: Bench, suffix: str, title: str, floor: float, target: float) -> Iterator[Figure]:
    from_cache = suffix in ("parquet", "arrow")
    ours, theirs = our_training(bench, suffix), vw_training(bench, from_cache=from_cache)
    rival = "VW on its cache" if from_cache else "VW on its text"
    yield speedup(f"Train from {title}, against {rival}", ours, theirs, floor=floor, target=target)
    loss, their_loss = ours.json()["models"]["control"]["logloss"], peers.vw_loss(theirs.stderr, bench.rows())
    # VW prints six decimals.
    ratio, detail = round(loss, 6) / their_loss, f"{loss:.6f} against {their_loss:.6f}"
    yield Figure(
        f"Log loss from {title}, over VW's", ratio, "×", floor=1, at_most=True, detail=detail, decimals=4
    )


@case
def train_vw(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "vw", "VW text", floor=7, target=10)


@case
def train_tsv(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "tsv", "TSV", floor=5, target=6)
    ours, theirs = our_training(bench, "tsv"), _datatable_training(bench)
    yield speedup("Train from TSV, against datatable", ours, theirs, floor=2, target=2.5)
    yield Figure("Its memory, over datatable's", 100 * ours.peak_bytes / theirs.peak_bytes, "%")


@case
def train_parquet(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "parquet", "Parquet", floor=5, target=7)


@case
def train_arrow(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "arrow", "dictionary-encoded Arrow", floor=8, target=12)


@case
def learn_table(bench: Bench) -> Iterator[Figure]:
    ours = bench.inside(learn_in_memory, data.criteo(bench.rows(), "parquet"), data.criteo_spec())
    theirs = replace(whole := _datatable_training(bench), seconds=whole.json()["fit"])
    yield speedup("Model.learn on a table, against datatable's fit", ours, theirs, floor=2, target=3)


def learn_in_memory(parquet: str, spec: str) -> float:
    """Seconds to learn from an Arrow table of plain integers and strings, as datatable's frame holds."""
    import pyarrow.parquet as pq

    import clickodds

    table, model = pq.read_table(parquet), clickodds.Model(spec)
    began = time.perf_counter()
    model.learn(table)
    return time.perf_counter() - began


@case
def predict_vw(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(bench.rows(), "vw")
    ours = commands.predict(bench, our_training(bench, "vw"), log, bench.rows())
    theirs = commands.vw_predict(bench, vw_training(bench), log, bench.rows())
    yield speedup("Predict from VW text, against VW -t -p", ours, theirs, floor=7, target=10)


@case
def no_options(bench: Bench) -> Iterator[Figure]:
    for suffix, label in (("tsv", ("--label", "click")), ("vw", ())):
        fixed = our_training(bench, suffix)
        chosen = bench.clickodds("train", data.criteo(bench.rows(), suffix), *label, "--out", "run", "--json")
        losses = (run.json()["models"]["control"]["logloss"] for run in (chosen, fixed))
        detail = "{} against {}; log loss {:.6f} against {:.6f}".format(chosen, fixed, *losses)
        name, ratio = f"Time with no options, over fixed settings ({suffix})", chosen.seconds / fixed.seconds
        yield Figure(name, ratio, "×", floor=1.5, at_most=True, detail=detail)


@case
def training_memory(bench: Bench) -> Iterator[Figure]:
    for suffix in ("vw", "tsv", "parquet", "arrow"):
        run = our_training(bench, suffix)
        state, features = run.json()["state_bytes"], run.json()["features"]
        if suffix == "vw":
            floor, detail = 40 if features > 1_000_000 else None, f"{features:,} features"
            yield Figure("State for a feature", state / features, "bytes", floor, at_most=True, detail=detail)
        beyond = (run.peak_bytes - state) / 1e6
        yield Figure(
            f"Memory beyond the state ({suffix})", beyond, "MB", floor=400, at_most=True, detail=str(run)
        )
