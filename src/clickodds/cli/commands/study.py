from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from clickodds.cli.options import Json, Label, Reading, Settings, SpecFile, reads_logs
from clickodds.cli.terminal import show, show_json, show_table

_NAMES = (
    "sizes, rates, inclusion, q2.13, counts, single-value, subsampling, uncertainty, calibration, hashing, "
    "dropout, bagging or normalisation. By default, all."
)


@reads_logs
def study(
    names: Annotated[list[str] | None, Argument(metavar="NAME", help=_NAMES)] = None,
    data: Annotated[
        list[str] | None,
        Option(
            "--data", metavar="DATA", help="A file, glob, folder or URI. By default, simulated search ads."
        ),
    ] = None,
    label: Label = None,
    spec: SpecFile = None,
    settings: Settings = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the page.")] = Path("study.html"),
    rows: Annotated[int, Option(min=1, metavar="N", help="Rows to simulate, or to read and hold.")] = 400_000,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Run the paper's experiments, and write a page that sets the results beside its own."""
    from clickodds import studies
    from clickodds.cli.progress import display

    with display() as watcher:
        found = studies.study(
            names or (),
            data or None,
            out,
            spec=spec,
            label=label,
            settings=settings or (),
            rows=rows,
            watcher=watcher,
            **reading,
        )
    if json:
        return show_json(found.to_dict() | {"out": str(out)})
    show(f"\n{found.summary}")
    for finding in found.findings.values():
        show(f"\n{finding.title}\nThe paper: {finding.paper}")
        show_table(list(finding.columns), finding.shown())
    for name, reason in found.skipped.items():
        show(f"\n{name} was not run. {reason}")
    return show(f"\nThe page is {out}")


def register(app: Typer) -> None:
    app.command()(study)
