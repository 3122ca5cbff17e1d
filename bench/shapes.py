"""Logs unlike the one that the speed was tuned on, through each interface that takes them, beside the best peer.

A command is timed against a command, and a Python call against the peer's call in a process that is running
already. VW has the same rows as its own text. Each shape is timed at 1,000 rows and whole; a shape with wide rows
has fewer of them. Growth is measured from a tenth of the rows, whose model also answers HTTP.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from bench import commands, data, peer_calls, peers, shape_calls, shape_logs
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, Timing, calling, case
from bench.peers import FEW_ROWS
from bench.server import running
from bench.shape_logs import Made

# The names of the figures.
INTERFACES = ("train", "predict", "Model.learn", "Model.predict", "fit")
ROWS, HTTP, FEW = "Rows", "HTTP", f" at {FEW_ROWS:,} rows"
TIME_GROWTH, MEMORY_GROWTH = "Ten times the rows: time", "Ten times the rows: memory beyond the state"

_FILES = 2000


@dataclass(frozen=True)
class Shape:
    title: str
    logs: Callable[[int], tuple[Path, Path]]  # ours and VW's, of so many rows
    spec: Path
    rows: int
    datatable: bool = False  # whether it can learn our log
    estimator: str = ""  # what the estimator is given: a "table", or a matrix by the name of its rows
    posted: bool = False  # whether its rows go to the server too
    vw_flags: tuple[str, ...] = ()
    new_features: int = 0  # that each row must add to the model


@case
def long_strings(bench: Bench) -> Iterator[Figure]:
    return _made(bench, "Six URLs of 75 bytes, CSV", shape_logs.URLS, 2, datatable=True)


@case
def crossed_words(bench: Bench) -> Iterator[Figure]:
    """4 words, 8 words and a category, with 36 crossed features."""
    return _made(bench, "Words with crosses, CSV", shape_logs.WORDS, 1, vw_flags=("-q", "qt", "-q", "qs"))


@case
def many_columns(bench: Bench) -> Iterator[Figure]:
    return _made(bench, "500 columns, CSV", shape_logs.WIDE, 20, datatable=True)


@case
def distinct_features(bench: Bench) -> Iterator[Figure]:
    return _made(
        bench, "Five new features a row, CSV", shape_logs.DISTINCT, 1, datatable=True, new_features=5
    )


@case
def long_rows(bench: Bench) -> Iterator[Figure]:
    return _made(bench, "A thousand words a row, VW text", shape_logs.BAGS, 40)


@case
def real_values(bench: Bench) -> Iterator[Figure]:
    return _made(bench, "30 real values a row, LIBSVM", shape_logs.VALUES, 2)


@case
def gzip(bench: Bench) -> Iterator[Figure]:
    """Criteo-shaped, and gzipped for both sides."""

    def logs(rows: int) -> tuple[Path, Path]:
        return (log := shape_logs.criteo_gzipped(rows)), log

    return _figures(bench, Shape("Gzipped VW text", logs, data.criteo_spec(table=False), bench.rows()))


@case
def json_lines(bench: Bench) -> Iterator[Figure]:
    return _criteo(bench, "JSON Lines", shape_logs.criteo_json, 1, posted=True)


@case
def small_files(bench: Bench) -> Iterator[Figure]:
    """200 files for a tenth of the rows, and 10 for a thousand. VW has one file."""

    def log(rows: int) -> Path:
        return shape_logs.criteo_in_files(rows, max(_FILES * rows // bench.rows(), 10))

    return _criteo(bench, f"{_FILES:,} TSV files", log, 1, datatable=True)


@case
def pandas_objects(bench: Bench) -> Iterator[Figure]:
    """Its ids are Python strings, which take 60 bytes each."""
    log = partial(data.criteo, suffix="parquet")
    return _criteo(bench, "pandas object columns", log, 5, datatable=True, estimator="table")


def _made(bench: Bench, title: str, made: Made, width: int, **more: Any) -> Iterator[Figure]:
    spec, estimator = bench.folder() / "spec.toml", made.name if made.entries else "table"
    spec.write_text(tomli_w.dumps(made.spec() | {"learner": peers.RATES}))
    return _figures(
        bench, Shape(title, made.logs, spec, bench.rows() // width, estimator=estimator, posted=True, **more)
    )


def _criteo(
    bench: Bench, title: str, log: Callable[[int], Path], width: int, **more: Any
) -> Iterator[Figure]:
    def logs(rows: int) -> tuple[Path, Path]:
        return log(rows), data.criteo(rows, "vw")

    return _figures(bench, Shape(title, logs, data.criteo_spec(), bench.rows() // width, **more))


def _figures(bench: Bench, shape: Shape) -> Iterator[Figure]:
    tenth = max(shape.rows // 10, FEW_ROWS + 1)
    few, some, whole = (_Size(bench, shape, rows) for rows in (FEW_ROWS, tenth, 10 * tenth))
    yield Figure(ROWS, whole.rows, detail=shape.title)
    for size in (few, whole):
        yield from size.learning()
        yield from size.scoring()
    if shape.posted:
        yield some.serving()
    before, after = some.our_calls(), whole.our_calls()
    growth, detail = (
        after["learn"] / before["learn"],
        f"{after['learn']:.2f} s against {before['learn']:.2f} s",
    )
    yield Figure(TIME_GROWTH, growth, "×", floor=15, target=10, at_most=True, detail=detail)
    detail = f"{after['beyond'] / 1e6:,.0f} MB against {before['beyond'] / 1e6:,.0f} MB"
    yield Figure(
        MEMORY_GROWTH, after["beyond"] / before["beyond"], "×", floor=10, at_most=True, detail=detail
    )


class _Size:
    """A shape at one size. The bench runs each process once, however often it is asked for."""

    def __init__(self, bench: Bench, shape: Shape, rows: int) -> None:
        self._bench, self._shape, self.rows = bench, shape, rows
        self._log, self._text = shape.logs(rows)
        self._is_file = self._log.suffix != ".parquet"  # which stands for a frame, that no command takes
        self._arguments = rows, self._log, shape.spec, shape.logs(FEW_ROWS)[0]

    def learning(self) -> Iterator[Figure]:
        if self._is_file:
            ours = self._train()
            if (features := ours.json()["features"]) < self._shape.new_features * self.rows:
                raise RuntimeError(f"The model of {self._log} has only {features:,} features.")
            theirs = {peer: run.seconds for peer, run in self._their_commands().items()}
            yield self._figure("train", ours.seconds, theirs)
        calls = self._their_calls()
        yield self._figure(
            "Model.learn", self.our_calls()["learn"], {peer: calls[peer]["learn"] for peer in calls}
        )
        if given := self._shape.estimator:
            fits = self._bench.process(*calling(shape_calls.time_estimator), given, *self._arguments).json()
            theirs = {peer: own.get("fit", own["learn"]) for peer, own in calls.items()}
            yield self._figure("fit", fits.pop("fit"), theirs | fits)

    def scoring(self) -> Iterator[Figure]:
        calls = self._their_calls()
        theirs = {peer: calls[peer]["predict"] for peer in calls}
        yield self._figure("Model.predict", self.our_calls()["predict"], theirs)
        if self._is_file:
            runs = {"VW": self._vw_predict()}
            if self._shape.datatable:
                runs["datatable"] = commands.datatable_predict(
                    self._bench, self._datatable_calls(), self._log, self.rows
                )
            yield self._figure(
                "predict", self._predict().seconds, {peer: runs[peer].seconds for peer in runs}
            )

    def serving(self) -> Figure:
        with running(*CLICKODDS, "serve", self._train().folder / "run", "--port") as port:
            rate, size = shape_calls.post_rows(port, self._log, self._predict().folder / "scores.csv")
        return Figure(HTTP, rate, "rows a second", detail=f"{size:,} rows a request, on one connection")

    def our_calls(self) -> dict[str, float]:
        return self._bench.process(*calling(shape_calls.time_model), *self._arguments).json()

    def _train(self) -> Timing:
        return commands.train(self._bench, self._log, self.rows, self._shape.spec)

    def _predict(self) -> Timing:
        return commands.predict(self._bench, self._train(), self._log, self.rows)

    def _vw_train(self) -> Timing:
        return commands.vw_train(self._bench, self._text, self.rows, *self._shape.vw_flags)

    def _vw_predict(self) -> Timing:
        return commands.vw_predict(self._bench, self._vw_train(), self._text, self.rows)

    def _their_commands(self) -> dict[str, Timing]:
        runs = {"VW": self._vw_train()}
        if self._shape.datatable:
            runs["datatable"] = commands.datatable_train(self._bench, self._log, self.rows)
        return runs

    def _datatable_calls(self) -> Timing:
        return commands.datatable_calls(self._bench, self._log, self.rows)

    def _their_calls(self) -> dict[str, dict[str, float]]:
        """On a long log, VW's are the calls inside its commands."""
        if self.rows == FEW_ROWS:
            vw = self._bench.process(
                *calling(peer_calls.vw), self.rows, self._text, *self._shape.vw_flags
            ).json()
        else:
            runs = {"learn": self._vw_train(), "predict": self._vw_predict()}
            vw = {call: peers.vw_summary(run.stderr, "seconds") for call, run in runs.items()}
        return {"VW": vw} | ({"datatable": self._datatable_calls().json()} if self._shape.datatable else {})

    def _figure(self, interface: str, ours: float, theirs: dict[str, float]) -> Figure:
        best, name = min(theirs, key=theirs.__getitem__), interface + FEW * (self.rows == FEW_ROWS)
        detail = f"{self.rows:,} rows in {ours:.3g} s against {best}'s {theirs[best]:.3g} s"
        facts = {"rate": round(self.rows / ours), "peer": best}
        return Figure(name, theirs[best] / ours, "×", target=2, detail=detail, facts=facts)
