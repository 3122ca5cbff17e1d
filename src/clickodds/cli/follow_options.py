"""The options of `train --follow`."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Option

Follow: TypeAlias = Annotated[
    bool, Option("--follow", help="Keep learning from each new file as it is completed, until stopped.")
]
Clicks: TypeAlias = Annotated[
    list[str] | None,
    Option(metavar="FOLDER", help="When following: DATA are impressions, to be joined with these clicks."),
]
Guards: TypeAlias = Annotated[
    bool, Option(help="When following: pause if the click rate jumps, or a column empties or changes form.")
]
Settle: TypeAlias = Annotated[
    str | None,
    Option(metavar="TIME", help="How long a file must be unchanged to be complete. By default 1s, or 30s."),
]
UntilIdle: TypeAlias = Annotated[
    str | None, Option(metavar="TIME", help="Stop following once nothing new has come for this long.")
]
Publish: TypeAlias = Annotated[
    Path | None, Option(metavar="REGISTRY", help="When following: publish versions that pass the gate here.")
]
Name: TypeAlias = Annotated[
    str | None,
    Option("--name", metavar="NAME", help="The name to publish under. By default, the registry's only one."),
]
PublishEvery: TypeAlias = Annotated[
    str | None, Option(metavar="TIME", help="How often to freeze a candidate. By default, 15m.")
]
KeepVersions: TypeAlias = Annotated[
    int | None, Option(min=1, metavar="N", help="Prune all but the newest N versions. By default, all stay.")
]
MaxLoss: TypeAlias = Annotated[
    float | None, Option(metavar="PERCENT", help="The gate's limit on a rise in log loss, as in publish.")
]
MaxBias: TypeAlias = Annotated[
    float | None, Option(metavar="PERCENT", help="The gate's limit on miscalibration, as in publish.")
]
