"""Results as Markdown. A case or a figure that has not been measured is left out."""

from collections.abc import Callable, Iterable, Sequence

from bench.figures import Figure
from bench.results import Conditions, Results
from bench.shapes import FEW, HTTP, INTERFACES, MEMORY_GROWTH, ROWS, TIME_GROWTH
from bench.studies import EXPERIMENTS, LOGS

_DAILY_ROWS = 10_000_000_000
_SLOWING = 2  # of the learner, by a state of many gigabytes
_NODES = 2


def figures(results: Results, *cases: str) -> str:
    rows = [
        ["" if at else f"`{case}`", figure.name, _judged(figure), _bounds(figure), figure.detail]
        for case in cases
        if case in results
        for at, figure in enumerate(results[case].figures)
    ]
    return _table(["Case", "Figure", "Measured", "Floor, target", "Detail"], rows)


def method(results: Results) -> str:
    """The conditions of most cases, and then those of any others."""
    groups: dict[Conditions, list[str]] = {}
    for case, measurement in results.items():
        groups.setdefault(measurement.conditions, []).append(case)
    rows = []
    for at, (conditions, cases) in enumerate(sorted(groups.items(), key=lambda group: -len(group[1]))):
        named = (
            ", ".join(f"`{case}`" for case in cases) if at else "All" + " but those below" * (len(groups) > 1)
        )
        times = "**Single runs**" if conditions.repeats == 1 else f"The median of {conditions.repeats}"
        seconds = [results[case].seconds for case in cases]
        took = "" if None in seconds else f"{sum(seconds) / 60:.0f} min"
        rows.append([named, times, conditions.day, took, conditions.hardware, conditions.software])
    return _table(["Cases", "Times", "Date", "Took", "Hardware", "Software"], rows)


def headlines(results: Results) -> str:
    def fast(case: str) -> str:
        value = results[case].figures[0].value
        return f"{value:.{int(value < 10)}f} times as fast"

    loss = results["train-vw"].figures[1].shown.removesuffix("×")
    speed, memory = results["train-tsv"].figures[-2:]
    real = sorted(figure.value for figure in results["real-logs"].figures if figure.floor)
    rows = [
        [
            "Train on 10 million rows of VW text",
            "Vowpal Wabbit",
            f"{fast('train-vw')}, at {loss} of its log loss",
        ],
        ["Score them", "Vowpal Wabbit", fast("predict-vw")],
        ["Train on them as Arrow", "VW on its cache", fast("train-arrow")],
        [
            "Train on them as TSV",
            "datatable",
            f"{speed.value:.1f} times as fast, in {memory.value:.0f}% of the memory",
        ],
        ["Train 8 variants", "8 runs of VW on its cache", fast("eight-variants")],
        ["Rank 100 ads", "VW's Python `predict`", fast("rank")],
        [
            "Log loss on three real samples, with no tuning",
            "The best of 14 settings of VW",
            f"{real[0]:.4f} to {real[-1]:.4f} of VW's",
        ],
    ]
    table = _table(["Work", "Against", "Result"], rows)
    return f"{table}\n\nThe machine: {results['train-vw'].conditions.hardware}."


def printed(results: Results, case: str) -> str:
    return f"```text\n{results[case].figures[0].facts['printed']}\n```"


def shape_speedups(results: Results, *cases: str) -> str:
    return _grid(
        results,
        cases,
        ("Shape", ROWS, lambda figure: figure.detail),
        ("Rows", ROWS, lambda figure: figure.shown),
        ("Best peer", "Model.learn", lambda figure: figure.facts["peer"]),
        *((f"`{name}`", name, _times) for name in INTERFACES),
    )


def shape_rates(results: Results, *cases: str) -> str:
    return _grid(
        results,
        cases,
        *((f"`{name}`", name, lambda figure: _rounded(figure.facts["rate"])) for name in INTERFACES),
        (HTTP, HTTP, lambda figure: _rounded(figure.value)),
        ("Time for 10×", TIME_GROWTH, _times),
        ("Memory for 10×", MEMORY_GROWTH, _times),
    )


def small_speedups(results: Results, *cases: str) -> str:
    return _grid(results, cases, *((f"`{name}`", name + FEW, _times) for name in INTERFACES))


def studies(results: Results, *cases: str) -> str:
    rows = [
        [name, paper, *(_cell(results, case, name, lambda figure: figure.detail) for case in cases)]
        for name, paper, *_ in EXPERIMENTS
    ]
    return _table(["Experiment", "Paper", *(LOGS[case] for case in cases)], rows)


def ray_projection(results: Results, case: str) -> str:
    text, encoded, reading, one, sweep = (_DAILY_ROWS * figure.value for figure in results[case].figures)
    per_second, hours = 1 / 86_400, 1e-6 / 3600
    traffic, learning = encoded * per_second / 1e6, _SLOWING * hours
    rows = [
        ["Rows to keep up with", f"{_rounded(_DAILY_ROWS * per_second)} a second", "The same"],
        ["Logs, as TSV", f"{text / 1e12:.1f} TB a day, {text * per_second / 1e6:.0f} MB/s", "The same"],
        ["Reading", f"{reading * hours:.1f} core-hours a day", "The same"],
        ["Into the driver", f"{traffic:.0f} MB/s", f"The same, and {_NODES * traffic:.0f} MB/s out"],
        ["Learning a day's rows", f"{one * learning:.1f} hours", f"{sweep * learning / _NODES:.1f} hours"],
    ]
    return _table(["", "One model", "16 variants on two learner nodes"], rows)


def _grid(results: Results, cases: Sequence[str], *columns: tuple[str, str, Callable[[Figure], str]]) -> str:
    """A row for each case. A column is its heading, the name of its figure, and how to show that."""
    rows = [[f"`{case}`", *(_cell(results, case, name, show) for _, name, show in columns)] for case in cases]
    return _table(["Case", *(heading for heading, *_ in columns)], rows)


def _cell(results: Results, case: str, name: str, show: Callable[[Figure], str]) -> str:
    figure = results[case].get(name) if case in results else None
    return show(figure) if figure else ""


def _table(headings: list[str], rows: list[list[str]]) -> str:
    """Less any column that is empty."""
    if not rows:
        return "Not yet measured."
    kept = [at for at in range(len(headings)) if any(row[at] for row in rows)]

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    first, *rest = (line(row[at] for at in kept) for row in (headings, *rows))
    return "\n".join([first, "|" + "---|" * len(kept), *rest])


def _judged(figure: Figure) -> str:
    if figure.misses(figure.floor):
        return f"**{figure.shown}, misses the floor**"
    return figure.shown + ", misses the target" * figure.misses(figure.target)


def _bounds(figure: Figure) -> str:
    sign = "≤" if figure.at_most else "≥"
    floor, target = ("" if bound is None else f"{sign} {bound:g}" for bound in (figure.floor, figure.target))
    return f"{floor or '–'}, {target}" if target else floor


def _times(figure: Figure) -> str:
    text = f"{figure.value:.{2 if figure.value < 1 else 1}f}×"
    return f"**{text}, misses the floor**" if figure.misses(figure.floor) else text


def _rounded(rate: float) -> str:
    return f"{float(f'{rate:.2g}'):,.0f}"
