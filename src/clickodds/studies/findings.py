"""What an experiment gives back."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from clickodds.evaluation import Change

type Cell = str | float | Change | None

TEXT, COUNT, PERCENT, CHANGE = "{}", "{:,.0f}", "{:.0f}%", "{:+.2f}%"  # how a column's numbers are shown


class Series(NamedTuple):
    name: str
    x: list[float]
    y: list[float]
    style: Literal["line", "dashes", "dots"] = "line"


class Plot(NamedTuple):
    x: str
    y: str
    series: list[Series]
    log_x: bool = False
    top: float | None = None  # values above it run off the plot


@dataclass(frozen=True)
class Finding:
    title: str
    method: str
    paper: str  # what the paper found on its own logs
    columns: dict[str, str] = field(default_factory=dict)  # each heading, with the format of its numbers
    rows: list[list[Cell]] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def shown(self) -> list[list[str]]:
        return [list(map(_show, row, self.columns.values(), strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Study:
    log: str
    rows: int
    click_rate: float
    features: int
    rates: dict[str, float]  # FTRL's, wherever an experiment does not tune its own
    findings: dict[str, Finding]
    skipped: dict[str, str]  # why this log could not support an experiment

    @property
    def summary(self) -> str:
        rates = ", ".join(f"{name} = {rate:g}" for name, rate in self.rates.items())
        return (
            f"{self.rows:,} rows of {self.log}, {self.click_rate:.1%} clicked, with {self.features:,} features. "
            f"FTRL uses {rates}."
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

        def plain(cell: Cell) -> Any:
            is_change = isinstance(cell, Change)
            return {part: getattr(cell, part) for part in ("percent", "low", "high")} if is_change else cell

        findings = {
            name: {
                **{part: getattr(finding, part) for part in ("title", "method", "paper")},
                "rows": [{key: plain(cell) for key, cell in row.items()} for row in finding.records()],
            }
            for name, finding in self.findings.items()
        }
        return vars(self) | {"findings": findings}


def _show(cell: Cell, form: str) -> str:
    if cell is None or isinstance(cell, str):
        return "-" if cell is None else cell
    if not isinstance(cell, Change):
        return form.format(cell)
    reach = "" if cell.low is None or cell.high is None else f" ±{(cell.high - cell.low) / 2:.2f}"
    return form.format(cell.percent) + reach
