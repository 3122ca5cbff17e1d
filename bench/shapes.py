"""Simulated logs unlike the one that the speed was tuned on, each against VW on the same rows as its text.

A shape with wide rows has fewer of them, so that each holds about as many bytes as the Criteo-shaped log.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tomli_w

from bench import data, peers
from bench.figures import Figure, speedup
from bench.harness import Bench, Timing, case
from clickodds import simulate
from clickodds.files import replacing

_CELLS_AT_ONCE = 2_000_000
_FILES = 2000

Columns = Callable[[np.random.Generator, int], dict[str, pa.Array]]


@case
def long_strings(bench: Bench) -> Iterator[Figure]:
    def columns(random: np.random.Generator, rows: int) -> dict[str, pa.Array]:
        start = "www.shop.example/catalogue/all-departments/"
        return {
            f"url{at}": _joined(
                start, _ids(random, rows), "?campaign=winter-sale&from=", _ids(random, rows, 9)
            )
            for at in range(6)
        }

    yield _table(bench, "Six URLs of 75 bytes, CSV", "urls", bench.rows(), columns)


@case
def crossed_words(bench: Bench) -> Iterator[Figure]:
    def columns(random: np.random.Generator, rows: int) -> dict[str, pa.Array]:
        sizes = {"query": 4, "title": 8, "site": 1}
        return {
            name: _joined(*(_ids(random, rows, 300) for _ in range(size)), by=" ")
            for name, size in sizes.items()
        }

    settings = {
        "features": {"query": "words", "title": "words", "site": "category"},
        "crosses": [["query", "title"], ["query", "site"]],
    }
    title = "Words with crosses, CSV"
    yield _table(bench, title, "words", bench.rows(), columns, settings, ("-q", "qt", "-q", "qs"))


@case
def many_columns(bench: Bench) -> Iterator[Figure]:
    def columns(random: np.random.Generator, rows: int) -> dict[str, pa.Array]:
        return {f"c{at}": _ids(random, rows, 1000) for at in range(500)}

    yield _table(bench, "500 columns, CSV", "wide", bench.rows() // 10, columns)


@case
def distinct_features(bench: Bench) -> Iterator[Figure]:
    def columns(random: np.random.Generator, rows: int) -> dict[str, pa.Array]:
        return {f"id{at}": pa.array(random.integers(2**48, size=rows)).cast(pa.string()) for at in range(5)}

    yield _table(bench, "Five new features a row, CSV", "distinct", bench.rows(), columns)


@case
def long_rows(bench: Bench) -> Iterator[Figure]:
    def columns(random: np.random.Generator, rows: int) -> dict[str, pa.Array]:
        return {"bag": _joined(*(_joined("w", _ids(random, rows)) for _ in range(1000)), by=" ")}

    log = _vw_text("bags", rows := bench.rows() // 20, columns, 1000)
    yield _compare(bench, "A thousand features a row, VW text", rows, log, data.criteo_spec(table=False), log)


@case
def real_values(bench: Bench) -> Iterator[Figure]:
    def columns(random: np.random.Generator, rows: int) -> dict[str, pa.Array]:
        indices = np.cumsum(random.integers(1, 2000, (30, rows)), axis=0)
        values = random.random((30, rows)).round(5) + 1
        pairs = zip(indices, values.astype(np.float32), strict=True)
        return {"": _joined(*(_joined(*map(_text, pair), by=":") for pair in pairs), by=" ")}

    rows = bench.rows()
    log, text = _vw_text("values", rows, columns, 30, "libsvm"), _vw_text("values", rows, columns, 30)
    yield _compare(bench, "30 real values a row, LIBSVM", rows, log, data.criteo_spec(table=False), text)


@case
def gzip(bench: Bench) -> Iterator[Figure]:
    log = data.criteo(bench.rows(), "vw.gz")
    yield _compare(
        bench, "Criteo-shaped, gzipped VW text", bench.rows(), log, data.criteo_spec(table=False), log
    )


@case
def json_lines(bench: Bench) -> Iterator[Figure]:
    log, text = (data.criteo(bench.rows(), suffix) for suffix in ("jsonl", "vw"))
    yield _compare(bench, "Criteo-shaped, JSON Lines", bench.rows(), log, data.criteo_spec(), text)


@case
def small_files(bench: Bench) -> Iterator[Figure]:
    def make(folder: Path) -> None:
        table, draft = pq.read_table(data.criteo(rows, "parquet")), folder.with_suffix(".draft")
        draft.mkdir(exist_ok=True)
        for number, first in enumerate(range(0, rows, step := -(-rows // _FILES))):
            simulate.write(table.slice(first, step).to_reader(), draft / f"{number:04}.tsv")
        draft.rename(folder)

    folder = data.cached(f"criteo-{(rows := bench.rows())}-files", make)
    title = "Criteo-shaped, 2,000 TSV files"
    yield _compare(bench, title, rows, folder, data.criteo_spec(), data.criteo(rows, "vw"))


@case
def pandas_objects(bench: Bench) -> Iterator[Figure]:
    rows = bench.rows() // 2  # a Python string takes 60 bytes
    ours = bench.inside(learn_objects, data.criteo(rows, "parquet"), data.criteo_spec(), warm_up=True)
    yield _figure(
        "Criteo-shaped, pandas object columns", rows, ours, _vw(bench, rows, data.criteo(rows, "vw"))
    )


def learn_objects(parquet: str, spec: str) -> float:
    import clickodds

    frame, model = pq.read_table(parquet).to_pandas(), clickodds.Model(spec)
    frame = frame.astype({name: object for name in frame if name.startswith("C")})
    began = time.perf_counter()
    model.learn(frame)
    return time.perf_counter() - began


def _table(
    bench: Bench,
    title: str,
    name: str,
    rows: int,
    columns: Columns,
    settings: dict[str, object] | None = None,
    flags: tuple[str, ...] = (),
) -> Figure:
    def make(path: Path) -> None:
        simulate.write(_batches(rows, columns, len(kinds)), path)

    kinds = dict.fromkeys(columns(np.random.default_rng(), 1), "category")
    spec = bench.folder() / "spec.toml"
    spec.write_text(
        tomli_w.dumps({"label": "click", "features": kinds, "learner": peers.RATES} | (settings or {}))
    )
    log, text = data.cached(f"{name}-{rows}.csv", make), _vw_text(name, rows, columns, len(kinds))
    return _compare(bench, title, rows, log, spec, text, flags)


def _compare(
    bench: Bench, title: str, rows: int, log: Path, spec: Path, text: Path, flags: tuple[str, ...] = ()
) -> Figure:
    ours = bench.clickodds("train", log, "--spec", spec, "--out", "run", "--json")
    if (learned := ours.json()["rows"]) != rows:
        raise RuntimeError(f"We learned {learned} rows of {rows}.")
    return _figure(title, rows, ours, _vw(bench, rows, text, flags))


def _vw(bench: Bench, rows: int, text: Path, flags: tuple[str, ...] = ()) -> Timing:
    timing = bench.process(*peers.vw_ftrl(), *flags, "-d", text, "-f", "model.vw")
    peers.vw_loss(timing.stderr, rows)
    return timing


def _figure(title: str, rows: int, ours: Timing, theirs: Timing) -> Figure:
    return speedup(f"{title}: {rows:,} rows at {rows / ours.seconds:,.0f} a second", ours, theirs, target=2)


def _vw_text(name: str, rows: int, columns: Columns, width: int, suffix: str = "vw") -> Path:
    def make(path: Path) -> None:
        with replacing(path, durable=False) as draft, draft.open("w") as file:
            for batch in _batches(rows, columns, width):
                parts = [pc.if_else(pc.equal(batch["click"], 1), "1", "-1")]
                for column in batch.schema.names[1:]:
                    parts += [f"|{column}", batch[column]] if suffix == "vw" else [batch[column]]
                print(*_joined(*parts, by=" ").to_pylist(), sep="\n", file=file)

    return data.cached(f"{name}-{rows}.{suffix}", make)


def _batches(rows: int, columns: Columns, width: int) -> Iterator[pa.RecordBatch]:
    """The labels are noise: these shapes measure only speed."""
    random, step = np.random.default_rng(0), _CELLS_AT_ONCE // max(width, 20)
    for first in range(0, rows, step):
        count = min(step, rows - first)
        yield pa.record_batch(
            {"click": (random.random(count) < 0.2).astype(np.int8), **columns(random, count)}
        )


def _ids(random: np.random.Generator, rows: int, values: int = 1_000_000) -> pa.Array:
    """Ranks whose frequencies fall as 1/rank."""
    return _text((values ** random.random(rows)).astype(np.int64))


def _text(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _joined(*parts: pa.Array | str, by: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, by)
