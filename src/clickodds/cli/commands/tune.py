from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from clickodds.cli.options import Data, Json, Label, Reading, Settings, SpecFile, reads_logs_on_ray
from clickodds.cli.terminal import figure, show, show_json, show_table

if TYPE_CHECKING:
    from clickodds.evaluation import Change
    from clickodds.tuning import Tuning

_VERDICTS = {
    "better": "The pick is confirmed: it is better.",
    "smaller": "The pick is confirmed: it is smaller, and about as good.",
    "not confirmed": "The later rows do not confirm the pick, so the starting spec is kept.",
    "unchanged": "The search found nothing to change.",
}
_CHANGE = ["change", "95% interval"]
_SHOWN = 10  # crosses that were tried and left out


@reads_logs_on_ray
def tune(
    data: Data,
    label: Label = None,
    spec: SpecFile = None,
    settings: Settings = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the spec.")] = Path("tuned.toml"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file in --out.")] = False,
    rows: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Rows to read and hold. By default a million, or fewer if they are wide."
        ),
    ] = None,
    tolerance: Annotated[
        float, Option(metavar="PERCENT", help="The log loss that a smaller model may cost.")
    ] = 0.03,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Search for better rates, penalties, columns and crosses, and write the spec."""
    from clickodds import tuning
    from clickodds.cli.progress import display

    with display() as watcher:
        found = tuning.tune(
            data,
            out,
            spec=spec,
            label=label,
            settings=settings or (),
            rows=rows,
            tolerance=tolerance,
            overwrite=overwrite,
            watcher=watcher,
            **reading,
        )
    if json:
        show_json(found.to_dict() | {"out": str(out)})
    else:
        _show_search(found)
        _show_confirmation(found)
        show(f"The spec is in {out}. Train with --spec {out}")


def _show_search(found: Tuning) -> None:
    from clickodds.spec import RATES, cross_name

    if found.crosses:
        show("\nLog loss when a cross is added:")
        crosses = found.crosses[: _SHOWN + sum(cross.added for cross in found.crosses)]
        rows = [[cross_name(each.columns), *_cells(each.change), "added" * each.added] for each in crosses]
        show_table(["cross", *_CHANGE, ""], rows)
    if found.columns:
        show("\nLog loss when a column is left out, with its crosses:")
        rows = [[each.column, *_cells(each.change), "dropped" * each.dropped] for each in found.columns]
        show_table(["column", *_CHANGE, ""], rows)
    show("\nSize against log loss:")
    rows = [
        [f"{size.nonzero:,}", *_cells(size.change), *_rates(size.rates), "picked" * size.picked]
        for size in found.sizes
    ]
    show_table(["non-zero", *_CHANGE, *RATES, ""], rows, left=0)


def _show_confirmation(found: Tuning) -> None:
    from clickodds.spec import RATES

    show(f"\n{found.candidates:,} candidates were tried on {found.searched_rows:,} rows.")
    show(f"On the next {found.confirming_rows:,}, which the search did not see:")
    rows = [
        [
            name,
            f"{each.logloss:.5f}",
            *change,
            figure(each.auc, ".5f"),
            f"{each.nonzero:,}",
            *_rates(each.rates),
        ]
        for name, each, change in (
            ("start", found.start, ["", ""]),
            ("pick", found.pick, _cells(found.change)),
        )
    ]
    show_table(["spec", "log loss", *_CHANGE, "AUC", "non-zero", *RATES], rows)
    show(f"\n{_VERDICTS[found.verdict]}")


def _cells(change: Change) -> list[str]:
    return [
        f"{change.percent:+.3f}%",
        "-" if change.low is None else f"{change.low:+.3f} to {change.high:+.3f}",
    ]


def _rates(rates: dict[str, float]) -> list[str]:
    return [f"{rate:g}" for rate in rates.values()]


def register(app: Typer) -> None:
    app.command()(tune)
