from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer


def serve(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model file, an export, a run's folder or a registry.")
    ],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Which model of a registry.")] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, set CLICKODDS_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    workers: Annotated[
        int, Option(min=1, max=256, metavar="N", help="Processes. They share the weights.")
    ] = 1,
    no_auth: Annotated[bool, Option("--no-auth", help="Serve beyond loopback with no token.")] = False,
    poll: Annotated[
        float, Option(min=0.001, max=3600, metavar="SECONDS", help="How often to look for a new model.")
    ] = 0.1,
) -> None:
    """Answer predictions and auctions over HTTP, and take up each new model."""
    import logging

    from clickodds.cli.progress import display
    from clickodds.cli.terminal import say
    from clickodds.serving import serve

    class Saying(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(self.format(record))

    log = logging.getLogger("clickodds.serving")
    log.addHandler(Saying())
    log.setLevel(logging.INFO)
    with display():
        serve(model, name=name, host=host, port=port, workers=workers, no_auth=no_auth, poll_seconds=poll)


def register(app: Typer) -> None:
    app.command()(serve)
