"""Simulated logs of many shapes. Those that are not Criteo-shaped have noise for labels, and measure only speed."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import igzip

from bench import data
from clickodds.files import replacing
from clickodds.pipeline.threads import Workers

_CELLS_AT_ONCE = 2_000_000
_VALUES, _WIDTH = 1_000_000, 60_000  # of an id; of a row of real values
_SCRAMBLER = np.uint64(0x9E3779B97F4B)  # odd, so no two numbers get one id

Draw = Callable[[np.random.Generator, range], Any]


@dataclass(frozen=True)
class Made:
    """Rows that are drawn in parts, each from a seed of its own."""

    name: str
    suffix: str  # of our log. VW has the same rows as its own text
    cells: int  # in a row
    columns: Draw  # by name, as text
    entries: Draw | None = None  # for a matrix: the indices and the values, a row of each for each row
    settings: dict[str, object] = field(default_factory=dict)

    def spec(self) -> dict[str, object]:
        kinds = dict.fromkeys(self.columns(np.random.default_rng(), range(1)), "category")
        return ({"label": "click", "features": kinds} if self.suffix == "csv" else {}) | self.settings

    def logs(self, rows: int) -> tuple[Path, Path]:
        """Our log, and VW's."""

        def make(folder: Path) -> None:
            (draft := folder.with_suffix(".draft")).mkdir(exist_ok=True)
            with ExitStack() as stack:
                files = [stack.enter_context((draft / f"log.{suffix}").open("wb")) for suffix in suffixes]
                if self.suffix == "csv":
                    files[0].write(
                        ",".join(["click", *self.columns(np.random.default_rng(), range(1))]).encode()
                    )
                    files[0].write(b"\n")
                for texts in self._parts(rows, self.columns, lines):
                    for file, text in zip(files, texts, strict=True):
                        file.write(text)
            draft.rename(folder)

        def lines(clicked: np.ndarray, columns: dict[str, pa.Array]) -> list[pa.Buffer]:
            sign = pc.if_else(clicked, "1", "-1")
            forms = {
                "csv": lambda: _joined(pc.if_else(clicked, "1", "0"), *columns.values(), by=","),
                "libsvm": lambda: _joined(sign, *columns.values(), by=" "),
                "vw": lambda: _joined(
                    sign, *(x for key in columns for x in (f"|{key}", columns[key])), by=" "
                ),
            }
            return [_bytes_of(_joined(forms[suffix](), "\n")) for suffix in suffixes]

        suffixes = list(dict.fromkeys([self.suffix, "vw"]))
        folder = data.cached(f"{self.name}-{rows}", make)
        return folder / f"log.{self.suffix}", folder / "log.vw"

    def matrix(self, rows: int) -> tuple[Any, np.ndarray]:
        """The log's rows as a SciPy matrix, and its labels."""
        from scipy import sparse

        def part(clicked: np.ndarray, entries: tuple[np.ndarray, np.ndarray]) -> tuple[Any, np.ndarray]:
            indices, values = (np.ravel(each) for each in entries)
            starts = np.arange(0, len(indices) + 1, self.cells, dtype=np.int32)
            matrix = sparse.csr_matrix((values, indices, starts), (len(clicked), _VALUES))
            matrix.sum_duplicates()
            return matrix, clicked

        assert self.entries
        matrices, labels = zip(*self._parts(rows, self.entries, part), strict=True)
        return sparse.vstack(matrices, "csr"), np.concatenate(labels)

    def _parts(self, rows: int, draw: Draw, then: Callable[[np.ndarray, Any], Any]) -> Iterator[Any]:
        def part(first: int) -> Any:
            random, numbers = np.random.default_rng(first), range(first, min(first + step, rows))
            return then(random.random(len(numbers)) < 0.2, draw(random, numbers))

        step = _CELLS_AT_ONCE // max(self.cells, 20)
        return _in_parallel(part, range(0, rows, step))


def _urls(random: np.random.Generator, rows: range) -> dict[str, pa.Array]:
    start, middle = "www.shop.example/catalogue/all-departments/", "?campaign=winter-sale&from="
    return {
        f"url{at}": _joined(start, _ids(random, len(rows)), middle, _ids(random, len(rows), 9))
        for at in range(6)
    }


def _words(random: np.random.Generator, rows: range) -> dict[str, pa.Array]:
    sizes = {"query": 4, "title": 8, "site": 1}
    return {name: _phrases(_ids(random, len(rows) * size, 300), size) for name, size in sizes.items()}


def _wide(random: np.random.Generator, rows: range) -> dict[str, pa.Array]:
    cells = _ids(random, 500 * len(rows), 1000)
    return {f"c{at}": cells.slice(at * len(rows), len(rows)) for at in range(500)}


def _distinct(random: np.random.Generator, rows: range) -> dict[str, pa.Array]:
    numbers = 5 * np.arange(rows.start, rows.stop, dtype=np.uint64)
    return {f"id{at}": _text((numbers + at) * _SCRAMBLER % 2**48) for at in range(5)}


def _bag_entries(random: np.random.Generator, rows: range) -> tuple[np.ndarray, np.ndarray]:
    return _ranks(random, 1000 * len(rows)), np.ones(1000 * len(rows), np.float32)


def _bags(random: np.random.Generator, rows: range) -> dict[str, pa.Array]:
    return {"bag": _phrases(_joined("w", _ids(random, 1000 * len(rows))), 1000)}


def _value_entries(random: np.random.Generator, rows: range) -> tuple[np.ndarray, np.ndarray]:
    indices = random.integers(1, _WIDTH // 30, (len(rows), 30), np.int32).cumsum(axis=1, dtype=np.int32)
    return indices.ravel(), _reals()[0][random.integers(100_000, size=indices.size)]


def _values(random: np.random.Generator, rows: range) -> dict[str, pa.Array]:
    indices, values = _value_entries(random, rows)
    spelled = _reals()[1].take(np.rint((values - 1) * 100_000).astype(np.int32))
    return {"": _phrases(_joined(_text(indices), spelled, by=":"), 30)}


@cache
def _reals() -> tuple[np.ndarray, pa.Array]:
    """From 1 to 2 with five decimals, and their text, which is slow to write afresh for each cell."""
    values = (1 + np.arange(100_000) / 100_000).astype(np.float32)
    return values, _text(values)


_CROSSED = {
    "features": {"query": "words", "title": "words", "site": "category"},
    "crosses": [["query", "title"], ["query", "site"]],
}
URLS = Made("urls", "csv", 60, _urls)
WORDS = Made("words", "csv", 13, _words, settings=_CROSSED)
WIDE = Made("wide", "csv", 500, _wide)
DISTINCT = Made("distinct", "csv", 5, _distinct)
BAGS = Made("bags", "vw", 1000, _bags, _bag_entries)
VALUES = Made("values", "libsvm", 30, _values, _value_entries)
MADE = {made.name: made for made in (URLS, WORDS, WIDE, DISTINCT, BAGS, VALUES)}


def criteo_gzipped(rows: int) -> Path:
    def make(path: Path) -> None:
        with data.criteo(rows, "vw").open("rb") as text:
            _write(path, _in_parallel(igzip.compress, iter(lambda: text.read(1 << 24), b"")))

    return data.cached(f"criteo-{rows}-packed.vw.gz", make)


def criteo_json(rows: int) -> Path:
    def lines(batch: pa.RecordBatch) -> pa.Buffer:
        parts: list[Any] = []
        for name, cells in zip(batch.schema.names, batch.columns, strict=True):
            text = _joined('"', cells, '"') if cells.type == pa.string() else cells.cast(pa.string())
            parts += [f'{"," if parts else "{"}"{name}":', text.fill_null("null")]
        return _bytes_of(_joined(*parts, "}\n"))

    def make(path: Path) -> None:
        _write(path, _in_parallel(lines, pq.ParquetFile(data.criteo(rows, "parquet")).iter_batches()))

    return data.cached(f"criteo-{rows}.jsonl", make)


def criteo_in_files(rows: int, files: int) -> Path:
    """TSV files of about one size, each with the header."""

    def make(folder: Path) -> None:
        (draft := folder.with_suffix(".draft")).mkdir(exist_ok=True)
        with (whole := data.criteo(rows, "tsv")).open("rb") as text:
            header, size = text.readline(), whole.stat().st_size
            for number in range(files):
                length = max(size * (number + 1) // files - text.tell(), 0)
                (draft / f"{number:04}.tsv").write_bytes(header + text.read(length) + text.readline())
        draft.rename(folder)

    return data.cached(f"criteo-{rows}-in-{files}-files", make)


def first_rows(log: Path, count: int) -> list[dict[str, Any]]:
    """As a request has them, with no label."""

    def bag(line: str) -> dict[str, Any]:
        _, namespace, *words = line.split()
        return {namespace.removeprefix("|"): words}

    def values(line: str) -> dict[str, Any]:
        return {"_": {index: float(value) for index, value in (pair.split(":") for pair in line.split()[1:])}}

    with log.open() as file:
        parsers = {".jsonl": json.loads, ".vw": bag, ".libsvm": values}
        rows = csv.DictReader(file) if log.suffix == ".csv" else map(parsers[log.suffix], file)
        return [{name: cell for name, cell in row.items() if name != "click"} for row in islice(rows, count)]


def _in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    with Workers() as workers:
        yield from workers.map(function, items)


def _write(path: Path, texts: Iterable[Any]) -> None:
    with replacing(path, durable=False) as draft, draft.open("wb") as file:
        file.writelines(texts)


def _ranks(random: np.random.Generator, count: int, values: int = _VALUES) -> np.ndarray:
    """Their frequencies fall as 1/rank."""
    ranks = np.exp(random.random(count, np.float32) * np.float32(np.log(values)))
    return np.minimum(ranks.astype(np.int32), values - 1)


def _ids(random: np.random.Generator, count: int, values: int = _VALUES) -> pa.Array:
    return _text(_ranks(random, count, values))


def _phrases(words: pa.Array, size: int) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(words) + 1, size, np.int32), words), " ")


def _text(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _joined(*parts: pa.Array | str, by: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, by)


def _bytes_of(lines: pa.Array) -> pa.Buffer:
    _, offsets, text = lines.buffers()
    return text[: np.frombuffer(offsets, np.int32)[len(lines)]]
