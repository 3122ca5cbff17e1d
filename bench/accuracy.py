"""How good the defaults are: log loss on real logs, and calibration over a very long one."""

import csv
import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import data, peers
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, case
from clickodds import simulate

_VW_GRID = [
    {"alpha": a, "beta": b} for a, b in itertools.product((0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1), (0.1, 1))
]
_COMPARED = ("avazu.csv.gz", "kdd12-clicks.csv.gz", "ipinyou.libsvm.gz")
_COMMON_COLUMNS = ("device", "match_type", "position", "country")


def vw_lines(log: Path) -> Iterator[str]:
    """A real log as a VW user would write it: a namespace for each column, and no row id."""
    with gzip.open(log, "rt", encoding="utf-8-sig", newline="") as file:
        if ".libsvm" in log.suffixes:
            for label, *features in map(str.split, file):
                yield f"{1 if float(label) > 0 else -1} |f {' '.join(features)}\n"
            return
        for row in csv.DictReader(file):
            cells = (f"|{name} {cell}" for name, cell in row.items() if name not in ("click", "id"))
            yield f"{1 if row['click'] == '1' else -1} {' '.join(cells)}\n"


def best_of_vw(bench: Bench, log: Path, rows: int) -> tuple[float, dict[str, float]]:
    text = bench.folder() / "log.vw"
    text.write_text("".join(vw_lines(log)))
    runs = (bench.once(*peers.VW, *peers.vw_ftrl(rates), "-d", text) for rates in _VW_GRID)
    losses = [peers.vw_loss(run.stderr, rows) for run in runs]
    return min(losses), _VW_GRID[int(np.argmin(losses))]


@case
def real_logs(bench: Bench) -> Iterator[Figure]:
    for name, options in data.REAL_LOGS.items():
        result = bench.once(*CLICKODDS, "train", data.real(name), *options, "--out", "run", "--json").json()
        title, loss, rows = f"Log loss on {name}", result["models"]["control"]["logloss"], result["rows"]
        if name in _COMPARED:
            best, rates = best_of_vw(bench, data.real(name), rows)
            detail = f"{loss:.6f} against {best:.6f} at α = {rates['alpha']}, β = {rates['beta']}"
            yield Figure(
                f"{title}, over VW's best", loss / best, "×", 1.01, at_most=True, detail=detail, decimals=4
            )
        else:
            yield Figure(title, loss, detail=f"{rows:,} rows", decimals=4)


@case
def rare_clicks(bench: Bench) -> Iterator[Figure]:
    """Round-off shows late, as too many predicted clicks for features that are in very many rows."""
    rows, columns = bench.rows(100_000_000), ["click", *_COMMON_COLUMNS]

    def make(path: Path) -> None:
        batches = (batch.select([*columns, "ad"]) for batch in simulate.search_ads(rows, click_rate=0.001))
        simulate.write(batches, path)

    log, kept = data.cached(f"rare-clicks-{rows}.parquet", make), [f"--keep={name}" for name in columns]
    run = bench.once(
        *CLICKODDS, "train", log, "--label", "click", "--out", "run", "--predictions", "scores.parquet", *kept
    )
    for title, first in (("all", 0), ("the last tenth", rows - rows // 10)):
        predicted, real = clicks_by_value(run.folder / "scores.parquet", first)
        gaps = np.abs(predicted - real) / np.sqrt(predicted)
        name = f"Predicted against real clicks in {title} of {rows:,} rows: worst value"
        detail = f"{len(gaps)} values; predicted over real clicks {predicted.sum() / real.sum():.4f}"
        yield Figure(name, float(gaps.max()), "σ", floor=4, target=3, at_most=True, detail=detail)


def clicks_by_value(scores: Path, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    """Predicted and real clicks for each value of each common column, from `first_row` on."""
    totals: dict[tuple[str, object], np.ndarray] = {}
    for batch in pq.ParquetFile(scores, pre_buffer=False).iter_batches(1 << 20):
        table, first_row = pa.table(batch.slice(min(first_row, len(batch)))), max(first_row - len(batch), 0)
        for name in _COMMON_COLUMNS:
            for sums in table.group_by(name).aggregate([("p_click", "sum"), ("click", "sum")]).to_pylist():
                total = totals.setdefault((name, sums[name]), np.zeros(2))
                total += sums["p_click_sum"], sums["click_sum"]
    predicted, real = np.array(list(totals.values())).T
    return predicted, real
