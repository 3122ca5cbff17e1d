from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from clickodds.cli.options import Json, Label, Raw, Reading, RowSettings, Slices, reads_logs_on_ray, slicings
from clickodds.cli.terminal import show, show_json


@reads_logs_on_ray
def evaluate(
    paths: Annotated[
        list[str], Argument(metavar="MODEL... DATA", help="Runs or model files, and then labelled rows.")
    ],
    score: Annotated[
        list[str] | None, Option(metavar="COL", help="A column of probabilities from another system.")
    ] = None,
    label: Label = None,
    slices: Slices = None,
    settings: RowSettings = None,
    control: Annotated[
        str | None, Option(metavar="NAME", help="What the others are set against. By default, the first.")
    ] = None,
    raw: Raw = False,
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="A folder for report.html and metrics.json, or a .html file."),
    ] = None,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Compare frozen models, and other systems' scores, on the same labelled rows."""
    import msgspec

    from clickodds.cli.progress import display, show_result
    from clickodds.model import compare, load
    from clickodds.model.naming import name_models, split_models
    from clickodds.training.evaluations import check_folder, save_evaluation

    models, data = split_models(paths, any_models=not score)
    if out:
        check_folder(out)
    with display() as watcher:
        result = compare(
            {name: load(path) for name, path in name_models(models).items()},
            data,
            scores=score or (),
            label=label,
            slices=slicings(slices),
            settings=settings or (),
            control=control,
            raw=raw,
            watcher=watcher,
            **reading,
        )
    page = save_evaluation(result, out) if out else None
    if json:
        changes = {name: outcome.changes for name, outcome in result.record.summary.overall.models.items()}
        show_json(
            result.to_dict()
            | {"changes": msgspec.to_builtins(changes), "slices": result.slices().to_pylist()}
        )
        return
    show_result(result)
    show(f"\nThe report is {page}" if page else "\nFor the report with every slice, add --out report.html")


def register(app: Typer) -> None:
    app.command()(evaluate)
