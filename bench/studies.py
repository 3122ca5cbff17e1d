"""The paper's experiments: how long they take, and the results that docs/studies.md sets beside the paper's."""

from collections.abc import Iterator
from typing import Any

from bench import data
from bench.figures import Figure
from bench.harness import CLICKODDS, Bench, Timing, case
from clickodds.studies.running import ROWS

LOGS = {"study-simulated": "Simulated", "study-kdd": "KDD Cup", "study-avazu": "Avazu"}

_LOSS, _SIZE, _SAVED = ("{}", "AucLoss"), ("{:+.0f}%", "Against FTRL"), ("{:.0f}%", "Features saved")
_ERRORS, _RANKS = (
    ("{:.2f} to {:.2f}", "Median error, lowest 5%", "Highest 5%"),
    ("{:.2f}", "Rank correlation"),
)
_ENDS, _THINNED = ("{:.2f}, {:.2f}", "Lowest", "Highest"), "Non-clicks thinned to a tenth"

# A title and the paper's result; a finding, and the first cells of one of its rows; a format, and the columns for it.
EXPERIMENTS = [
    ("Rows", "", None, (), ("{:,}", "rows")),
    ("Features", "", None, (), ("{:,}", "features")),
    (
        "RDA, at FTRL's size",
        "+0.6%, with 3% more weights",
        "sizes",
        ("rda",),
        ("{:+.2f}%", "AucLoss at FTRL's size"),
    ),
    ("FOBOS: weights to match FTRL", "+38%", "sizes", ("fobos",), _SIZE),
    ("OGD-Count: weights to match FTRL", "+216%", "sizes", ("ogd-count",), _SIZE),
    ("Per-coordinate rates", "−11.2%", "rates", ("Per-coordinate rates",), _LOSS),
    ("Bloom, n = 1", "+0.003%", "inclusion", ("Bloom, n = 1",), _LOSS),
    ("… features saved by it", "55% of memory", "inclusion", ("Bloom, n = 1",), _SAVED),
    ("Poisson, p = 0.1", "+0.006%", "inclusion", ("Poisson, p = 0.1",), _LOSS),
    ("… features saved by that", "40% of memory", "inclusion", ("Poisson, p = 0.1",), _SAVED),
    ("q2.13", "No measurable loss", "q2.13", ("q2.13",), _LOSS),
    ("Rates from counts", "", "counts", ("Counts",), _LOSS),
    (
        *("Single value: rank correlation with exact", "About the same ranks"),
        *("single-value", ("Single value",), ("{:.2f}", "Rank correlation with exact")),
    ),
    ("A tenth of unclicked queries", "", "subsampling", (0.1,), _LOSS),
    ("… predicted against real clicks", "", "subsampling", (0.1,), ("{}", "Bias")),
    (
        *("Median error in log-odds, from the lowest uncertainty score to the highest", "0.05 to 0.53"),
        *("uncertainty", ("Uncertainty score",), _ERRORS),
    ),
    ("… by the bootstrap", "About the same", "uncertainty", ("Bootstrap of 32 models",), _ERRORS),
    (
        "Rank correlation of the error with the uncertainty score",
        "",
        "uncertainty",
        ("Uncertainty score",),
        _RANKS,
    ),
    ("… with the bootstrap", "", "uncertainty", ("Bootstrap of 32 models",), _RANKS),
    (
        *("Thinned model, power curve: predicted over real clicks at the low and high ends", "Worse"),
        *("calibration", (_THINNED, "power"), _ENDS),
    ),
    ("… isotonic", "Better", "calibration", (_THINNED, "isotonic"), _ENDS),
    ("Hashing into 2¹⁴ slots", "Loss below billions of slots", "hashing", (2**14,), _LOSS),
    ("Hashing into 2²⁰ slots", "", "hashing", (2**20,), _LOSS),
    ("Dropout at 0.1", "Never helped", "dropout", (0.1,), _LOSS),
    ("Bagging 7 models on 70% of the columns", "+0.1% to +0.6%", "bagging", (7, 70), _LOSS),
    ("… on 90%", "", "bagging", (7, 90), _LOSS),
    ("Normalisation", "Somewhat harmful", "normalisation", (), _LOSS),
]


@case
def study_kdd(bench: Bench) -> Iterator[Figure]:
    return _on_real(bench, "kdd12-clicks.csv.gz")


@case
def study_avazu(bench: Bench) -> Iterator[Figure]:
    return _on_real(bench, "avazu.csv.gz")


@case
def study_simulated(bench: Bench) -> Iterator[Figure]:
    return _results(_on_simulated(bench))


@case
def study(bench: Bench) -> Iterator[Figure]:
    run = _on_simulated(bench)
    yield Figure(
        "Every study, at the default size", run.seconds, "s", floor=300, at_most=True, detail=str(run)
    )


def _on_simulated(bench: Bench) -> Timing:
    return bench.clickodds("study", "--rows", bench.rows(ROWS), "--json")


def _on_real(bench: Bench, name: str) -> Iterator[Figure]:
    return _results(
        bench.once(*CLICKODDS, "study", "--data", data.real(name), *data.REAL_LOGS[name], "--json")
    )


def _results(run: Timing) -> Iterator[Figure]:
    found = run.json()
    for title, _, finding, start, (form, *columns) in EXPERIMENTS:
        rows = found["findings"][finding]["rows"] if finding else [found]
        [row] = (row for row in rows if tuple(row.values())[: len(start)] == start)
        first, *_ = cells = [row[column] for column in columns]
        if None not in cells:  # as where a rule never matches FTRL
            value, shown = (
                (first["percent"], _change(first))
                if isinstance(first, dict)
                else (first, form.format(*cells))
            )
            yield Figure(title, value, detail=shown.replace("-", "−"))


def _change(change: dict[str, Any]) -> str:
    reach = "" if change["low"] is None else f" ±{(change['high'] - change['low']) / 2:.2f}"
    return f"{change['percent']:+.2f}%{reach}"
