"""The options of a join, which `join` and `train --clicks` both take."""

from typing import Annotated

from typer import Option

On = Annotated[
    list[str] | None,
    Option(
        metavar="COL", help="The id that a click shares with its impression. Repeat it for several columns."
    ),
]
Time = Annotated[str | None, Option(metavar="COL", help="When each impression and click happened.")]
Window = Annotated[str | None, Option(metavar="TIME", help="How long a click may take, such as 1h.")]
Disorder = Annotated[
    str | None,
    Option(metavar="TIME", help="How far out of order rows may be. By default, a quarter of the window."),
]
ClickOn = Annotated[
    list[str] | None, Option(metavar="COL", help="The id's name in the clicks, if it differs.")
]
ClickTime = Annotated[str | None, Option(metavar="COL", help="The time's name in the clicks, if it differs.")]
TimeFormat = Annotated[
    str | None,
    Option(metavar="FORMAT", help="A strptime pattern, or s, ms, us or ns. By default it is inferred."),
]
