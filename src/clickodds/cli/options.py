"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

Data: TypeAlias = Annotated[
    list[str], Argument(metavar="DATA...", help="Files, globs, folders or URIs; - is standard input.")
]
ModelPath: TypeAlias = Annotated[Path, Argument(metavar="MODEL", help="A run's folder or a model file.")]

Label: TypeAlias = Annotated[
    str | None, Option(metavar="COL", help="The column that says whether a row was clicked.")
]
SpecFile: TypeAlias = Annotated[Path | None, Option("--spec", metavar="FILE", help="A spec in TOML.")]
Settings: TypeAlias = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a key of the spec, such as learner.l1=2."),
]
Keep: TypeAlias = Annotated[list[str] | None, Option(metavar="COL", help="Copy this column to the output.")]
VariantName: TypeAlias = Annotated[
    str | None, Option("--variant", metavar="NAME", help="Use this variant, not the control.")
]
Raw: TypeAlias = Annotated[bool, Option("--raw", help="Skip the calibrator.")]
Json: TypeAlias = Annotated[
    bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")
]

Format: TypeAlias = Annotated[
    str | None, Option(metavar="NAME", help="csv, tsv, parquet, arrow, jsonl, vw, libsvm or libffm.")
]
Delimiter: TypeAlias = Annotated[str | None, Option(metavar="CHAR", help="What separates cells.")]
Encoding: TypeAlias = Annotated[
    str | None, Option(metavar="NAME", help="The text encoding, if it is not UTF-8.")
]
Header: TypeAlias = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first row names the columns.", show_default=False),
]
Threads: TypeAlias = Annotated[
    int | None, Option(min=1, max=256, metavar="N", help="Threads for reading. No result depends on it.")
]


def reading(
    format: str | None, delimiter: str | None, encoding: str | None, header: bool | None, threads: int | None
) -> dict[str, Any]:
    return {
        "format": format,
        "delimiter": delimiter,
        "encoding": encoding,
        "header": header,
        "threads": threads,
    }
