"""The commands that several cases time: ours, VW's and datatable's. Each must take every row of its log."""

from collections.abc import Callable
from pathlib import Path

from bench import peer_calls, peers
from bench.harness import CLICKODDS, Bench, Skipped, Timing, calling


def train(bench: Bench, log: Path, rows: int, spec: Path, *options: object, keep: bool = False) -> Timing:
    """It leaves the folder `run`."""
    timing = bench.process(
        *CLICKODDS, "train", log, "--spec", spec, *options, "--out", "run", "--json", keep=keep
    )
    if (learned := timing.json()["rows"]) != rows:
        raise RuntimeError(f"We learned {learned:,} rows of {rows:,} in {log}.")
    return timing


def predict(bench: Bench, trained: Timing, log: Path, rows: int) -> Timing:
    return _scoring(
        bench, rows + 1, *CLICKODDS, "predict", trained.folder / "run", log, "--out", "scores.csv"
    )


def vw_train(bench: Bench, log: Path, rows: int, *flags: object) -> Timing:
    """It leaves `model.vw`."""
    timing = bench.process(
        *peers.VW, *peers.vw_ftrl(rows=rows), "-d", log, *flags, "-f", "model.vw", keep=True
    )
    peers.vw_loss(timing.stderr, rows)
    return timing


def vw_predict(bench: Bench, trained: Timing, log: Path, rows: int) -> Timing:
    """VW is given its smaller kind of model, without the state for resuming."""
    if not (small := trained.folder / "small.vw").exists():
        bench.once(*peers.VW, "-i", trained.folder / "model.vw", "--predict_only_model", "-f", small)
    return _scoring(bench, rows, *peers.VW, "-t", "-i", small, "-p", "scores.csv", "--quiet", log)


def datatable_train(bench: Bench, log: Path, rows: int) -> Timing:
    return bench.process(*_with_datatable(peer_calls.datatable), "command", rows, log)


def datatable_calls(bench: Bench, log: Path, rows: int) -> Timing:
    """It prints the seconds of each call, and leaves `model.pickle`."""
    return bench.process(*_with_datatable(peer_calls.datatable), "scoring", rows, log)


def datatable_predict(bench: Bench, calls: Timing, log: Path, rows: int) -> Timing:
    return _scoring(
        bench, rows + 1, *_with_datatable(peer_calls.datatable_predict), calls.folder / "model.pickle", log
    )


def _with_datatable(function: Callable[..., object]) -> tuple[str, ...]:
    if not peers.DATATABLE.exists():
        raise Skipped("run `make bench`, which installs datatable")
    return calling(function, str(peers.DATATABLE / "bin" / "python"))


def _scoring(bench: Bench, lines: int, *command: object) -> Timing:
    timing = bench.process(*command, keep=True)
    if (written := (timing.folder / "scores.csv").read_bytes().count(b"\n")) != lines:
        raise RuntimeError(f"{command} wrote {written:,} lines, not {lines:,}.")
    return timing
