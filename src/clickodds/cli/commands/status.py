from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Typer

from clickodds.cli.options import Json
from clickodds.cli.terminal import figure, show, show_json

RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder of a `train --follow`.")]


def status(run: RunPath, json: Json = False) -> None:
    """Say how following goes. The exit status is 1 if it is paused or has stopped."""
    import msgspec

    from clickodds.training.following import read_status

    told = read_status(run)
    if json:
        show_json(msgspec.to_builtins(told))
    else:
        show(f"{told.state.title()}, as of {told.updated:%Y-%m-%d %H:%M:%S} UTC.")
        for alarm in told.alarms.values():
            show(f"  Since {alarm.since:%Y-%m-%d %H:%M:%S}: {alarm.reason}")
        if told.alarms:
            show(f"  If this is meant to be so: clickodds accept {run}")
        show(
            f"{told.rows:,} rows learned, {told.saved_rows:,} of them saved; log loss {figure(told.logloss, '.5f')}."
        )
        if told.held or told.set_aside:
            show(f"{told.held:,} rows are in doubt, and {told.set_aside:,} have been set aside.")
        if told.join:
            counts = ("held_back", "matched", "late", "missed", "orphans")
            show(
                "Join: " + ", ".join(f"{told.join[name]:,} {name.replace('_', ' ')}" for name in counts) + "."
            )
        for name, why in told.unfinished.items():
            show(f"Waiting for {name}: {why}.")
        for why in told.left_out.values():
            show(f"Left out: {why}")
        if told.gate:
            show(told.gate)
    raise Exit(told.state in ("paused", "stopped"))


def accept(run: RunPath) -> None:
    """Accept the change that has paused following. The rows that were set aside are then learned."""
    from clickodds.training import following

    for alarm in following.accept(run).values():
        show(f"Accepted: {alarm.reason}")


def register(app: Typer) -> None:
    app.command()(status)
    app.command()(accept)
