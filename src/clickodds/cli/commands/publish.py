from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from clickodds.cli.options import (
    CataloguePath,
    Json,
    Reading,
    RegistryPath,
    RowSettings,
    Slices,
    VariantName,
    reads_logs,
    slicings,
)
from clickodds.cli.terminal import say, show, show_json

if TYPE_CHECKING:
    from clickodds.registry import Verdict, Version


@reads_logs
def publish(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's folder or a model file.")],
    registry: RegistryPath,
    name: Annotated[str, Option("--name", metavar="NAME", help="The model that this is a version of.")],
    data: Annotated[
        list[str] | None,
        Option(
            "--data", metavar="DATA", help="Labelled rows that neither it nor the live version has learned."
        ),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Publish whatever the gate says. This is recorded.")
    ] = False,
    note: Annotated[
        str, Option(metavar="TEXT", help="Kept with the version, such as why it was forced.")
    ] = "",
    catalogue: CataloguePath = None,
    variant: VariantName = None,
    uncertainty: Annotated[bool, Option(help="Keep in the export what the uncertainty score needs.")] = True,
    max_loss: Annotated[
        float, Option(metavar="PERCENT", help="How far log loss may rise, overall or on a large slice.")
    ] = 1.0,
    max_bias: Annotated[
        float, Option(metavar="PERCENT", help="How far predicted clicks may be from real ones.")
    ] = 10.0,
    large_slice: Annotated[
        float, Option(metavar="PERCENT", help="The share of impressions or clicks that makes a slice large.")
    ] = 5.0,
    slices: Slices = None,
    settings: RowSettings = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write the gate's report here too, even on a refusal.")
    ] = None,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Make a model the live version, if it passes the release gate. A refusal has exit status 1."""
    from clickodds import registry as registries
    from clickodds.cli.progress import display

    try:
        with display() as watcher:
            version = registries.publish(
                run,
                registry,
                name,
                data,
                catalogue=catalogue,
                variant=variant,
                uncertainty=uncertainty,
                gate=registries.Gate(max_loss, max_bias, large_slice),
                force=force,
                note=note,
                report=report,
                watcher=watcher,
                slices=slicings(slices),
                settings=settings or (),
                **reading,
            )
    except registries.Refused as refusal:
        if json:
            _show_json(refusal.verdict, None)
        say(str(refusal))
        raise Exit(1) from None
    if json:
        _show_json(version.verdict, version)
        return
    slices_passed = [c for c in version.verdict.checks if c.name == "slice" and c.outcome == "passed"]
    for check in version.verdict.checks:
        if check not in slices_passed:
            show(check.reason)
    if slices_passed:
        show(f"{len(slices_passed):,} large slices passed.")
    forced = f", by force ({version.verdict.outcome})" if version.forced else ""
    show(f"{version.label} is live in {registry}{forced}.")


def _show_json(verdict: Verdict, version: Version | None) -> None:
    import msgspec

    facts = msgspec.to_builtins(version or {"verdict": verdict})
    show_json(facts | {"live": version is not None})


def register(app: Typer) -> None:
    app.command()(publish)
