from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from clickodds.cli.join_options import ClickOn, ClickTime, Disorder, On, Time, TimeFormat, Window
from clickodds.cli.options import Json, Reading, reads_logs
from clickodds.cli.terminal import say, show, show_json, show_table
from clickodds.durations import show_duration

if TYPE_CHECKING:
    from clickodds.joining import JoinReport


@reads_logs
def join(
    impressions: Annotated[str, Argument(metavar="IMPRESSIONS", help="A file, glob, folder or URI.")],
    clicks: Annotated[str, Argument(metavar="CLICKS", help="Likewise.")],
    on: On,
    time: Time,
    window: Window,
    out: Annotated[Path, Option(metavar="FILE", help="Its suffix picks the format.")],
    label: Annotated[str, Option(metavar="COL", help="What to call the label.")] = "click",
    disorder: Disorder = None,
    click_on: ClickOn = None,
    click_time: ClickTime = None,
    time_format: TimeFormat = None,
    complete: Annotated[
        bool, Option("--complete", help="No more clicks will come, so hold no impression back.")
    ] = False,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Label impressions with the clicks that followed them."""
    from clickodds import joining

    report = joining.join(
        impressions,
        clicks,
        out,
        on=on,
        time=time,
        window=window,
        label=label,
        disorder=disorder,
        click_on=click_on,
        click_time=click_time,
        time_format=time_format,
        complete=complete,
        **reading,
    )
    for note in report.notes:
        say(note)
    if str(out) in ("-", "/dev/stdout"):
        say(f"{report.rows:,} rows, {report.matched:,} of them clicked; {report.held_back:,} held back")
    elif json:
        show_json(report.to_dict())
    else:
        _show(report, out)


def _show(report: JoinReport, out: Path) -> None:
    counts = [
        ("impressions", "labelled", report.rows),
        ("", "held back: the window is still open", report.held_back),
        ("", "repeated", report.repeated_impressions),
        ("", "rejected", report.rejected_impressions),
        ("clicks", f"matched ({report.early:,} before their impression)", report.matched),
        ("", "repeated", report.repeated_clicks),
        ("", "late: after the window", report.late),
        ("", "missed: too far out of order", report.missed),
        ("", "orphans: of no known impression", report.orphans),
        ("", "of impressions that are held back", report.waiting),
        ("", "rejected", report.rejected_clicks),
    ]
    first, *rest = [(log, what, f"{count:,}") for log, what, count in counts]
    show_table(first, rest, left=2)
    if delays := report.quantiles():
        show(
            "\nDelays: "
            + ", ".join(f"{share} within {show_duration(time)}" for share, time in delays.items())
        )
        caught = report.caught()
        shares = [f"{share:.1%}" for share in caught.values()]
        show_table(["a window of", *map(show_duration, caught)], [["would catch", *shares]])
    show(f"\nThe labelled rows are in {out}")


def register(app: Typer) -> None:
    app.command()(join)
