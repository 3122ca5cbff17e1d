import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from clickodds.cli.terminal import show, show_table
from clickodds.errors import InputError

_SPEC = """\
label = "click"
slices = ["topic", "device", "country"]

[assume]
position = 1

[variants.crossed]
crosses = [["advertiser", "topic"], ["match_type", "device"]]

[variants.no_text]
drop = ["query_text"]
"""
_TOUR = {
    "Label impressions with the clicks that followed them": (
        "join impressions.parquet clicks.parquet --on impression_id --time time --window 30m --out joined.parquet"
    ),
    "Learn from them, with no spec and no tuning": "train joined.parquet --label click --out plain",
    "Try two variants in one pass, and see where each wins": "train joined.parquet --spec variants.toml --out ads",
    "Score new rows": "predict ads later.parquet --keep ad --uncertainty --out scored.csv",
    "Ask what drives the scores": "explain ads later.parquet --top 5",
    "Publish a variant through the release gate": "publish ads --variant crossed --registry registry --name ads",
}
_LATER_ROWS = 20_000
_SLOTS = 3


def demo(
    context: Context,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="An empty folder. By default, a new one under runs/.")
    ] = None,
    rows: Annotated[int, Option(min=50_000, metavar="N", help="Impressions to simulate.")] = 300_000,
) -> None:
    """Go from raw logs to an auction, on simulated search ads."""
    from clickodds.training.folder import claimed

    with claimed(out) as folder, chdir(folder.path):
        if any(Path().iterdir()):
            raise InputError(f"{out} is not empty. Give the demo a folder of its own.")
        show(f"All the data in this demo is simulated. It works in {folder.path}")
        _write_inputs(rows)
        tool = context.find_root().command
        for title, command in _TOUR.items():
            show(f"\n== {title}\n$ clickodds {command}")
            tool.main(shlex.split(command), "clickodds", standalone_mode=False)
        show("\n== Run an auction with the published model")
        _run_auction()
    show(f"\nOpen {folder.path / 'ads/report.html'} to see each slice. In {folder.path}, try next:")
    show("  clickodds serve registry\n  clickodds tune joined.parquet --label click\n  clickodds study")


def _write_inputs(rows: int) -> None:
    import pyarrow.parquet as pq

    from clickodds.simulate import search_ads
    from clickodds.simulate.events import events

    log = search_ads(rows + _LATER_ROWS).read_all().combine_chunks()
    [(impressions, clicks)] = events(log[:rows].to_batches())
    for name, table in {"impressions": impressions, "clicks": clicks, "later": log[rows:]}.items():
        pq.write_table(table, f"{name}.parquet")
    Path("variants.toml").write_text(_SPEC)


def _run_auction() -> None:
    import pyarrow.parquet as pq

    from clickodds import load
    from clickodds.registry import Registry

    later = pq.read_table("later.parquet").drop_columns(["click", "position"])
    ads = later.select(own := ["advertiser", "ad", "match_type", "bid"])[: 2 * _SLOTS].to_pylist()
    [request] = later.drop_columns(own)[:1].to_pylist()
    bids = [ad["bid"] for ad in ads]
    ranking = load(Registry("registry").checkpoint("ads")).rank(
        request, ads, bids, slots=_SLOTS, reserve=0.05
    )
    assert ranking.costs is not None
    show(f"{len(ads)} ads bid for {_SLOTS} slots on the query {request['query_text']!r}:")
    winners = [
        [str(ads[at]["ad"]), f"{ranking.p_click[at]:.4f}", f"{bids[at]:.2f}", f"{cost:.2f}"]
        for at, cost in zip(ranking.order, ranking.costs, strict=True)
    ]
    show_table(["ad", "p_click", "bid", "cost per click"], winners)


def register(app: Typer) -> None:
    app.command()(demo)
