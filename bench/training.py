"""Training and batch scoring on Criteo-shaped rows: speed, log loss, memory and start-up."""

import time
from collections.abc import Iterator
from pathlib import Path

from bench import data, peers
from bench.figures import Figure, speedup
from bench.harness import CLICKODDS, Bench, Timing, calling, case


def our_training(bench: Bench, suffix: str) -> Timing:
    """With fixed rates and every column a category."""
    log, spec = data.criteo(bench.rows(), suffix), data.criteo_spec(table=suffix != "vw")
    timing = bench.clickodds("train", log, "--spec", spec, "--out", "run", "--json")
    if (learned := timing.json()["rows"]) != bench.rows():
        raise RuntimeError(f"We learned {learned} rows of {bench.rows()}.")
    return timing


def vw_training(bench: Bench, *, from_cache: bool = False) -> Timing:
    source = vw_cache(bench) if from_cache else ("-d", data.criteo(bench.rows(), "vw"))
    timing = bench.process(*peers.vw_ftrl(), *source, "-f", "model.vw")
    peers.vw_loss(timing.stderr, bench.rows())
    return timing


def vw_cache(bench: Bench) -> tuple[object, ...]:
    """VW's flags for reading its binary cache, made beforehand. It wants the text named too."""
    text = data.criteo(bench.rows(), "vw")

    def make(path: Path) -> None:
        bench.once(*peers.vw_ftrl(), "-d", text, "--cache_file", path)

    return "-d", text, "--cache_file", data.cached(f"{text.name}.cache", make)


def _against_vw(bench: Bench, suffix: str, title: str, floor: float, target: float) -> Iterator[Figure]:
    from_cache = suffix in ("parquet", "arrow")
    ours, theirs = our_training(bench, suffix), vw_training(bench, from_cache=from_cache)
    rival = "VW on its cache" if from_cache else "VW on its text"
    yield speedup(f"Train from {title}, against {rival}", ours, theirs, floor=floor, target=target)
    loss, their_loss = ours.json()["models"]["control"]["logloss"], peers.vw_loss(theirs.stderr, bench.rows())
    # VW prints six decimals.
    ratio, detail = round(loss, 6) / their_loss, f"{loss:.6f} against {their_loss:.6f}"
    yield Figure(f"Log loss from {title}, over VW's", ratio, "×", floor=1, at_most=True, detail=detail)


@case
def train_vw(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "vw", "VW text", floor=7, target=10)


@case
def train_tsv(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "tsv", "TSV", floor=5, target=6)
    theirs = bench.process(*calling(peers.datatable_train), data.criteo(bench.rows(), "tsv"), "model.jay")
    yield speedup(
        "Train from TSV, against datatable", our_training(bench, "tsv"), theirs, floor=2, target=2.5
    )


@case
def train_parquet(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "parquet", "Parquet", floor=5, target=7)


@case
def train_arrow(bench: Bench) -> Iterator[Figure]:
    yield from _against_vw(bench, "arrow", "dictionary-encoded Arrow", floor=8, target=12)


@case
def learn_table(bench: Bench) -> Iterator[Figure]:
    ours = bench.inside(
        learn_in_memory, data.criteo(bench.rows(), "parquet"), data.criteo_spec(), warm_up=True
    )
    theirs = bench.inside(peers.datatable_train, data.criteo(bench.rows(), "tsv"))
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
    ours = bench.clickodds("predict", our_training(bench, "vw").folder / "run", log, "--out", "scores.csv")
    # VW is given its smaller kind of model, without the state for resuming.
    model = bench.once(*peers.vw_ftrl(), *vw_cache(bench), "-f", "model.vw", "--predict_only_model").folder
    theirs = bench.process(
        *peers.VW, "-t", "-i", model / "model.vw", "-d", log, "-p", "scores.txt", "--quiet"
    )
    for scores, header in ((ours.folder / "scores.csv", 1), (theirs.folder / "scores.txt", 0)):
        if (written := scores.read_bytes().count(b"\n") - header) != bench.rows():
            raise RuntimeError(f"{scores.name} has {written} scores for {bench.rows()} rows.")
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


@case
def start_up(bench: Bench) -> Iterator[Figure]:
    yield Figure("--help", bench.clickodds("--help").seconds, "s", floor=0.2, at_most=True)
    small = ("train", data.criteo(10_000, "csv"), "--label", "click", "--out", "run")
    warm = bench.clickodds(*small)
    yield Figure("Train on 10,000 rows", warm.seconds, "s", floor=1.5, at_most=True, detail=str(warm))
    cold = bench.once(*CLICKODDS, *small, env={"NUMBA_CACHE_DIR": str(bench.folder())})
    if "compil" not in cold.stderr.lower():
        raise RuntimeError("The first run did not say that it was compiling.")
    yield Figure("The same on a first run, which compiles", cold.seconds, "s", floor=30, at_most=True)
