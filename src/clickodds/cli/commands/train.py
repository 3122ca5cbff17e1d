from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from clickodds.cli.cluster_options import Ray
from clickodds.cli.options import (
    Data,
    Delimiter,
    Encoding,
    Format,
    Header,
    Json,
    Keep,
    Label,
    Settings,
    SpecFile,
    Threads,
    reading,
)
from clickodds.cli.terminal import show, show_json


def train(
    data: Data,
    label: Label = None,
    spec: SpecFile = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run's folder. By default, a new one under runs/.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    reused_names: Annotated[
        bool, Option("--reused-names", help="A file that has changed since it was learned is a new log.")
    ] = False,
    checkpoint_every: Annotated[
        str | None,
        Option(metavar="TIME", help="Save this often, such as 5m. By default, about every minute."),
    ] = None,
    checkpoint_rows: Annotated[
        int | None, Option(min=1, metavar="N", help="Also save after every N rows.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's score from before it was learned.")
    ] = None,
    keep: Keep = None,
    format: Format = None,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
    header: Header = None,
    threads: Threads = None,
    ray: Ray = None,
    json: Json = False,
) -> None:
    """Learn a click model from a log, in one pass."""
    from clickodds import training
    from clickodds.cli.progress import display, show_result

    with display() as watcher:
        run = training.train(
            data,
            out,
            spec=spec,
            label=label,
            settings=settings or (),
            resume=resume,
            overwrite=overwrite,
            reused_names=reused_names,
            checkpoint_every=checkpoint_every,
            checkpoint_rows=checkpoint_rows,
            predictions=predictions,
            keep=keep or (),
            watcher=watcher,
            ray=ray,
            **reading(format, delimiter, encoding, header, threads),
        )
    if json:
        show_json(run.result.to_dict() | {"run": str(run.folder)})
    else:
        show_result(run.result)
        show(f"The model, its spec and report.html are in {run.folder}")


def register(app: Typer) -> None:
    app.command()(train)
