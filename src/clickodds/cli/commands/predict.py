from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from clickodds.cli.options import Data, Keep, ModelPath, Raw, Reading, VariantName, reads_logs_on_ray
from clickodds.errors import InputError


@reads_logs_on_ray
def predict(
    model: ModelPath,
    data: Data,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, CSV on standard output.")] = None,
    keep: Keep = None,
    name: Annotated[str, Option(metavar="COL", help="What to call the score.")] = "p_click",
    raw: Raw = False,
    uncertainty: Annotated[bool, Option("--uncertainty", help="Add each row's uncertainty score.")] = False,
    variant: VariantName = None,
    *,
    reading: Reading,
) -> None:
    """Score rows: one line out for each row in."""
    from clickodds.cli.progress import display
    from clickodds.files import is_among
    from clickodds.model import load
    from clickodds.store import MODEL_FILE

    if out and is_among(out, (model, model / MODEL_FILE)):
        raise InputError(f"The scores would replace {out}, which they are made from. Give another --out.")
    with display() as watcher:
        load(model).predict_to(
            out,
            data,
            keep=keep or (),
            name=name,
            variant=variant,
            raw=raw,
            uncertainty=uncertainty,
            watcher=watcher,
            **reading,
        )


def register(app: Typer) -> None:
    app.command()(predict)
