"""Arguments and options that several commands take. Typer does not look inside a `type` statement."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[
    list[str], Argument(metavar="DATA", help="Files, globs, folders or URIs; - is standard input.")
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A run's folder or a model file.")]

Label = Annotated[str | None, Option(metavar="COL", help="The column that says whether a row was clicked.")]
SpecFile = Annotated[Path | None, Option("--spec", metavar="FILE", help="A spec in TOML.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a key of the spec, such as learner.l1=2."),
]
Keep = Annotated[list[str] | None, Option(metavar="COL", help="Copy this column to the output.")]
VariantName = Annotated[
    str | None, Option("--variant", metavar="NAME", help="Use this variant, not the control.")
]
Raw = Annotated[bool, Option("--raw", help="Skip the calibrator.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]

Format = Annotated[
    str | None, Option(metavar="NAME", help="csv, tsv, parquet, arrow, jsonl, vw, libsvm or libffm.")
]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="What separates cells.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if it is not UTF-8.")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first row names the columns.", show_default=False),
]
Threads = Annotated[
    int | None, Option(min=1, max=256, metavar="N", help="Threads for reading. No result depends on it.")
]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on Ray: HOST:PORT, auto or local. No result depends on it."),
]

Slices = Annotated[
    list[str] | None,
    Option("--slice", metavar="COL[,COL]", help="Slice by this column or pair, not by the specs' slices."),
]
RowSettings = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="How to read these rows, such as weight=w or negatives_kept=1."
    ),
]
RegistryPath = Annotated[Path, Option("--registry", metavar="DIR", help="The registry's folder.")]
CataloguePath = Annotated[
    Path | None, Option("--catalogue", metavar="FILE", help="By default, the one that the specs name.")
]
ModelName = Annotated[
    str | None, Option("--name", metavar="NAME", help="Which model, if the registry has several.")
]
type Reading = dict[str, Any]
_READING = {
    "format": Format,
    "delimiter": Delimiter,
    "encoding": Encoding,
    "header": Header,
    "threads": Threads,
}


def slicings(slices: list[str] | None) -> list[list[str]] | None:
    """The columns of each --slice."""
    return [[name.strip() for name in each.split(",")] for each in slices] if slices else None


def _gathering(kinds: dict[str, Any], command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options, which reach it together as its `reading`."""

    @wraps(command)
    def gathering(**options: Any) -> None:
        reading = {name: options.pop(name) for name in kinds}
        command(**options, reading=reading)

    parameters = [one for one in signature(command).parameters.values() if one.name != "reading"]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in kinds.items()
    ]
    gathering.__annotations__ = {one.name: one.annotation for one in parameters}
    gathering.__dict__["__signature__"] = Signature(parameters)
    return gathering


reads_logs = partial(_gathering, _READING)
reads_logs_on_ray = partial(_gathering, _READING | {"ray": Ray})
