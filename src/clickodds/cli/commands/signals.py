from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

from clickodds.cli.options import (
    CataloguePath,
    Data,
    Json,
    Label,
    Reading,
    RegistryPath,
    Settings,
    SpecFile,
    reads_logs,
)
from clickodds.cli.terminal import show, show_json, show_table
from clickodds.errors import InputError

if TYPE_CHECKING:
    from clickodds.signals import Usage

AnyRegistry = Annotated[
    Path | None, Option("--registry", metavar="DIR", help="Whose live models to look at.")
]
SignalName = Annotated[str, Argument(metavar="SIGNAL", help="NAME or NAME@VERSION.")]

signals = Typer(rich_markup_mode=None)


@signals.callback(invoke_without_command=True)
def overview(
    context: Context, registry: AnyRegistry = None, catalogue: CataloguePath = None, json: Json = False
) -> None:
    """Manage shared signals. Alone, list each one with its users."""
    if context.invoked_subcommand:
        if registry or catalogue or json:
            raise InputError(f"Put the options after `signals {context.invoked_subcommand}`.")
    elif registry:
        _show_usage(_survey(registry, catalogue), json)
    else:
        show(context.get_help())


@signals.command()
def who(
    signal: SignalName, registry: RegistryPath, catalogue: CataloguePath = None, json: Json = False
) -> None:
    """Who uses a signal, how far its replacement has got, and who could use a newer version."""
    _show_usage(_survey(registry, catalogue, signal), json)


@signals.command()
def unused(registry: RegistryPath, catalogue: CataloguePath = None, json: Json = False) -> None:
    """What no live model uses. Nothing is deleted."""
    _show_usage([usage for usage in _survey(registry, catalogue) if usage.unused], json)


@signals.command()
def check(
    specs: Annotated[
        list[Path] | None, Argument(metavar="SPEC", help="Specs in TOML, runs or model files.")
    ] = None,
    registry: AnyRegistry = None,
    catalogue: CataloguePath = None,
    on: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="Check as if on this day.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    json: Json = False,
) -> None:
    """Vet specs, or every live model, against the catalogue. An error has exit status 1."""
    import msgspec

    from clickodds.registry import check_models

    models, findings = check_models(specs or (), registry, catalogue, on.date() if on else None)
    passed = not any(each.level == "error" or (strict and each.level == "warning") for each in findings)
    if json:
        show_json({"passed": passed, "models": models, "findings": msgspec.to_builtins(findings)})
    else:
        for finding in findings:
            show(f"{finding.level}: {finding.model}: {finding.message}")
        show(f"{'Passed' if passed else 'Failed'}. Checked: {', '.join(models) or 'nothing is live'}.")
    raise Exit(0 if passed else 1)


@signals.command()
@reads_logs
def init(
    data: Data,
    label: Label = None,
    spec: SpecFile = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="If it exists, new columns are added as candidates.")
    ] = Path("signals.toml"),
    owner: Annotated[str, Option(metavar="TEAM", help="Who answers for these signals.")] = "unknown",
    *,
    reading: Reading,
) -> None:
    """Draft a catalogue from the first rows of a log."""
    from clickodds.cli.progress import display
    from clickodds.signals.editing import draft_catalogue

    with display() as watcher:
        added = draft_catalogue(data, out, spec=spec, label=label, owner=owner, watcher=watcher, **reading)
    if added:
        show_table(
            ["signal", "kind", "status"], [[each.label, each.kind, each.status] for each in added], left=3
        )
    show(f"Added {len(added):,} signals to {out}")


@signals.command()
@reads_logs
def vet(
    signal: SignalName,
    data: Data,
    label: Label = None,
    spec: SpecFile = None,
    settings: Settings = None,
    catalogue: CataloguePath = None,
    allow: Annotated[
        bool, Option("--allow", help="If it passes, mark it as allowed in the catalogue.")
    ] = False,
    max_memory: Annotated[str, Option(metavar="SIZE", help="The most that it may add to training.")] = "1GB",
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Test a candidate signal, or with no catalogue a column, in one pass. A failure has exit status 1."""
    import msgspec

    from clickodds.cli.progress import display
    from clickodds.signals import vetting

    with display() as watcher:
        found = vetting.vet(
            signal,
            data,
            spec=spec,
            label=label,
            settings=settings or (),
            catalogue=catalogue,
            allow=allow,
            max_memory=max_memory,
            watcher=watcher,
            **reading,
        )
    if json:
        show_json(msgspec.to_builtins(found))
    else:
        rows = [[trial.name, "ok" if trial.passed else "FAILED", trial.finding] for trial in found.trials]
        show_table(["test", "result", "finding"], rows, left=3)
        show(
            f"\n{found.signal} {'passed' if found.passed else 'failed'}{', and is now allowed' * found.allowed}."
        )
    raise Exit(0 if found.passed else 1)


@signals.command()
def report(
    registry: RegistryPath,
    system: Annotated[str, Option(metavar="NAME", help="The training system, such as vw.")],
    name: Annotated[str, Option("--name", metavar="NAME", help="Its model.")],
    columns: Annotated[list[str] | None, Argument(metavar="COLUMN", help="All that it reads now.")] = None,
    platform: Annotated[str | None, Option(metavar="NAME")] = None,
    problem: Annotated[str | None, Option(metavar="NAME")] = None,
    retired: Annotated[bool, Option("--retired", help="The model is no longer in use.")] = False,
) -> None:
    """Record what a model of another training system reads, in place of its last report."""
    from clickodds.registry import Registry, report_use
    from clickodds.signals import Consumer

    if bool(columns) == retired:
        raise InputError("Name the columns that the model reads, or else say that it is --retired.")
    consumer = Consumer(
        name=name, system=system, columns=tuple(columns or ()), platform=platform, problem=problem
    )
    report_use(Registry(registry, create=True), consumer)
    show(f"{consumer.label} reads {len(consumer.columns):,} columns, as recorded in {registry}.")


def _survey(registry: Path, catalogue: Path | None, signal: str | None = None) -> list[Usage]:
    from clickodds.registry import survey_registry

    return survey_registry(registry, catalogue, signal)


def _show_usage(usages: Sequence[Usage], json: bool) -> None:
    import msgspec

    if json:
        show_json({"signals": msgspec.to_builtins(usages)})
        return
    rows = [
        [
            usage.signal,
            usage.status + (f" until {usage.until}" if usage.until else ""),
            usage.owner or "",
            ", ".join(usage.users) or ("unused: can be cleaned up" if usage.unused else ""),
        ]
        for usage in usages
    ]
    show_table(["signal", "status", "owner", "used by"], rows, left=4)
    for usage in usages:
        if usage.replacement and (models := len(usage.moved) + len(usage.users)):
            left = f" Still to move: {', '.join(usage.users)}." if usage.users else ""
            show(
                f"{usage.signal} to {usage.replacement}: {len(usage.moved)} of {models} models have moved.{left}"
            )
        for model, newer in usage.upgrades.items():
            if newer != usage.replacement:
                show(f"{model} could use {newer} in place of {usage.signal}.")


def register(app: Typer) -> None:
    app.add_typer(signals, name="signals")
