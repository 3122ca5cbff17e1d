from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from clickodds.cli.terminal import say, show


def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN", help="Folders of runs or evaluations, or model files.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the page.")] = Path("report.html"),
) -> None:
    """Write one report for several runs. Those that saw the same rows are compared."""
    from clickodds.training.evaluations import report_runs

    if len(groups := report_runs(runs, out)) > 1:
        apart = "; ".join(", ".join(names) for names in groups)
        say(f"These saw different rows, so they are shown apart: {apart}.")
        say("To compare models on the same rows, use `clickodds evaluate MODEL... DATA`.")
    show(f"The report is {out}")


def register(app: Typer) -> None:
    app.command()(report)
