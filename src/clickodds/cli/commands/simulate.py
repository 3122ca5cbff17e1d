from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from clickodds.cli.terminal import say


def simulate(
    out: Annotated[
        Path, Option(metavar="FILE", help="Its suffix picks the format, such as .csv.gz, .parquet or .vw.")
    ],
    shape: Annotated[
        Literal["search", "criteo"], Option(help="Search ads, or 13 counts and 26 ids.")
    ] = "search",
    rows: Annotated[int, Option(metavar="N")] = 1_000_000,
    seed: Annotated[int, Option(metavar="N")] = 0,
    click_rate: Annotated[
        float | None, Option(metavar="P", help="By default 0.05 for search and 0.25 for criteo.")
    ] = None,
    truth: Annotated[bool, Option("--truth", help="Add each row's true probability as true_p.")] = False,
) -> None:
    """Write a simulated click log whose true click rate is known."""
    from clickodds.simulate import criteo, search_ads, write

    make = search_ads if shape == "search" else criteo
    rate = {} if click_rate is None else {"click_rate": click_rate}
    write(make(rows, seed, truth=truth, **rate), out)
    say(f"Wrote {rows:,} simulated rows to {out}")


def register(app: Typer) -> None:
    app.command()(simulate)
