"""The options of `train --follow`."""

from pathlib import Path
from typing import Annotated

from typer import Option

Follow = Annotated[
    bool, Option("--follow", help="Keep learning from each new file as it is completed, until stopped.")
]
Clicks = Annotated[
    list[str] | None,
    Option(metavar="FOLDER", help="When following: DATA are impressions, to be joined with these clicks."),
]
Guards = Annotated[
    bool, Option(help="When following: pause if the click rate jumps, or a column empties or changes form.")
]
Settle = Annotated[
    str | None,
    Option(metavar="TIME", help="How long a file must be unchanged to be complete. By default 1s, or 30s."),
]
UntilIdle = Annotated[
    str | None, Option(metavar="TIME", help="Stop following once nothing new has come for this long.")
]
Publish = Annotated[
    Path | None, Option(metavar="REGISTRY", help="When following: publish versions that pass the gate here.")
]
Name = Annotated[
    str | None,
    Option("--name", metavar="NAME", help="The name to publish under. By default, the registry's only one."),
]
PublishEvery = Annotated[
    str | None, Option(metavar="TIME", help="How often to freeze a candidate. By default, 15m.")
]
KeepVersions = Annotated[
    int | None, Option(min=1, metavar="N", help="Prune all but the newest N versions. By default, all stay.")
]
MaxLoss = Annotated[
    float | None, Option(metavar="PERCENT", help="The gate's limit on a rise in log loss, as in publish.")
]
MaxBias = Annotated[
    float | None, Option(metavar="PERCENT", help="The gate's limit on miscalibration, as in publish.")
]
