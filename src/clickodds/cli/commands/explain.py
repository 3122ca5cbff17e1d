from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from clickodds.cli.options import Data, Json, ModelPath, Raw, Reading, VariantName, reads_logs
from clickodds.cli.terminal import figure, show, show_json, show_table

if TYPE_CHECKING:
    from clickodds.scoring import Explanation, Importance

_WIDEST = 60  # characters of a value


@reads_logs
def explain(
    model: ModelPath,
    data: Data,
    row: Annotated[
        int | None, Option(min=1, metavar="N", help="Explain just this row, counting from 1.")
    ] = None,
    top: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many features to list.")] = 20,
    variant: VariantName = None,
    raw: Raw = False,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Say which features matter most in these rows, or why one row has its score."""
    import msgspec

    from clickodds.cli.progress import display
    from clickodds.model import load
    from clickodds.scoring import Explanation

    with display() as watcher:
        found = (
            load(model).explain_nth(data, row, variant=variant, raw=raw, **reading)
            if row
            else load(model).importance(data, top, variant=variant, watcher=watcher, **reading)
        )
    if json:
        show_json(msgspec.to_builtins(found))
    elif isinstance(found, Explanation):
        _show_row(found, top)
    else:
        _show_importance(found, top)


def _show_row(found: Explanation, top: int) -> None:
    def totals(title: str, contribution: float, uncertainty: float | None = None) -> list[str]:
        return [title, "", "", "", f"{contribution:+.4f}", figure(uncertainty, ".4f")]

    rows = [
        [
            f.column,
            f.value[:_WIDEST],
            f"{f.x:.4g}",
            f"{f.weight:+.4f}",
            *totals("", f.contribution, f.uncertainty)[4:],
        ]
        for f in found.features[:top]
    ]
    if rest := found.features[top:]:
        spread = found.uncertainty and sum(f.uncertainty or 0 for f in rest)
        rows.append(totals(f"({len(rest):,} more)", sum(f.contribution for f in rest), spread))
    if found.base:
        rows.append(totals("(base)", found.base))
    rows.append(totals("(margin)", found.margin, found.uncertainty))
    show_table(["column", "value", "x", "weight", "contribution", "uncertainty"], rows, left=2)
    show(f"\np_click is {found.p_click:.6g}.")


def _show_importance(found: Importance, top: int) -> None:
    show(f"Importance is the mean of |weight × x| over {found.rows:,} rows, in log-odds.\n")
    show_table(
        ["column", "importance"], [[name, f"{size:.4f}"] for name, size in found.columns.items()][:top]
    )
    show()
    rows = [
        [f.column, f.value[:_WIDEST], f"{f.weight:+.4f}", f"{f.share:.2%}", f"{f.importance:.4f}"]
        for f in found.features
    ]
    show_table(["column", "value", "weight", "of rows", "importance"], rows, left=2)


def register(app: Typer) -> None:
    app.command()(explain)
