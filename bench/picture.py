"""Take the README's picture of the report: `python -m bench.picture docs/report.png`."""

import sys
import tempfile
from pathlib import Path

import clickodds
from bench.report import chromium
from clickodds import simulate

_SPEC = {
    "label": "click",
    "slices": ["device", "topic"],
    "variants": {
        "topic_x_advertiser": {"crosses": [["topic", "advertiser"]]},
        "no_query_text": {"drop": ["query_text"]},
        "sparse": {"l1": 8},
    },
}
_WIDTH = 1280


def main(out: str) -> None:
    result = clickodds.Model(_SPEC).learn(simulate.search_ads(1_000_000))
    result.name, result.notes = "Simulated search ads", []
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        result.report(report := Path(folder, "report.html"))
        page = browser.new_context(viewport={"width": _WIDTH, "height": 1300}, offline=True).new_page()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-ready]")
        last = page.locator("#shown").bounding_box()
        page.screenshot(
            path=out, clip={"x": 0, "y": 0, "width": _WIDTH, "height": last["y"] + 2 * last["height"]}
        )


if __name__ == "__main__":
    main(sys.argv[1])
