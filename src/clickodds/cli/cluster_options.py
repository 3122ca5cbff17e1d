"""The option that moves a command's work to a cluster."""

from typing import Annotated, TypeAlias

from typer import Option

Ray: TypeAlias = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on Ray: HOST:PORT, auto or local. No result depends on it."),
]
