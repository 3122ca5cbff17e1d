import re

import msgspec
import numpy as np
import pytest

from clickodds.evaluation import Evaluator
from clickodds.report import RunRecord
from tests.evaluation.scored import evaluate, make_rows
from tests.report.runs import MARKUP, full_record, record, search_ads

ORANGE = [214, 104, 10]
PIXEL = """(canvas, [x, y]) => [...canvas.getContext("2d").getImageData(x, y, 1, 1).data].slice(0, 3)"""


@pytest.fixture(scope="module")
def ads():
    return search_ads()


def headings(page):
    return page.locator("#columns .slice").evaluate_all("all => all.map(heading => heading.title)")


def heading_box(page, name):
    return page.locator(f'#columns [title="{name}"]').bounding_box()


def corner(page, name, model, metric):
    """Where a cell's top left corner is on the canvas."""
    canvas = page.locator("#cells canvas").bounding_box()
    band = page.get_by_title(f"Sort by the change of {model} in {metric}").bounding_box()
    return heading_box(page, name)["x"] - canvas["x"] + 3, band["y"] - canvas["y"] + 3


def hover(page, name, model, metric="Log loss"):
    x, y = corner(page, name, model, metric)
    page.locator("#cells canvas").hover(position={"x": x, "y": y})
    return page.inner_text("#detail")


def colour(page, name, model, metric="Log loss"):
    return page.locator("#cells canvas").evaluate(PIXEL, corner(page, name, model, metric))


def assert_shows(detail, change):
    found = re.search(r"interval\s+(\S+) to (\S+)%", detail.replace("−", "-"))
    assert [float(bound) for bound in found.groups()] == pytest.approx([change.low, change.high], abs=0.051)
    assert ("▲" in detail or "▼" in detail) == change.significant


def slice_named(evaluator, name):
    return next(segment for segment in evaluator.summary().slices if segment.name == name)


def test_the_planted_loss_is_orange_marked_and_listed_first(show, ads):
    page = show(record("a", ads))
    (red, _, blue), (other_red, _, other_blue) = (
        colour(page, f"country = {c}", "bold") for c in ("JP", "US")
    )
    assert red > blue + 100
    assert other_blue > other_red + 50
    detail = hover(page, "country = JP", "bold")
    assert "worse" in detail
    assert_shows(detail, slice_named(ads, "country = JP").models["bold"].changes["logloss"])
    assert page.locator("#findings tbody td").all_inner_texts()[:4] == [
        "country = JP",
        "bold",
        "Log loss",
        "worse",
    ]


def test_the_page_marks_exactly_what_the_summary_does(show, ads):
    page = show(record("a", ads))
    page.click("#more")
    listed = [line.split("\t") for line in page.locator("#findings tbody tr").all_inner_texts()]
    assert {(cells[0], cells[1]): cells[3] for cells in listed} == {
        (segment.name, model): segment.verdict(model)
        for segment in ads.summary().slices
        for model in ("careful", "bold")
        if segment.enough_data
    }


def test_any_model_can_be_the_control(show, ads):
    page = show(record("a", ads))
    page.select_option("#control", label="careful")
    page.get_by_label("Squared error", exact=True).check()
    changes = slice_named(ads.select(["careful", "bold"]), "country = DE").models["bold"].changes
    assert_shows(hover(page, "country = DE", "bold"), changes["logloss"])
    assert_shows(hover(page, "country = DE", "bold", "Squared error"), changes["squared_error"])
    assert "Change against careful" in page.inner_text("#time")


def test_filter_and_slicings(show, ads):
    page = show(record("a", ads))
    page.fill("#filter", "country = (us|jp)$|position = [12]")
    assert headings(page) == ["country = US", "country = JP", "position = 2", "position = 1"]
    page.get_by_label("position", exact=True).uncheck()
    assert headings(page) == ["country = US", "country = JP"]
    page.fill("#filter", "(")
    assert "not a valid regular expression" in page.inner_text("#shown")
    page.fill("#filter", "no such slice")
    assert page.inner_text("#shown").startswith("0 of 7 slices")


def test_sort(show, ads):
    page = show(record("a", ads))
    page.fill("#filter", "= (US|DE|JP|1|2|3)$")

    def order():
        return " ".join(name.split(" = ")[1] for name in headings(page))

    assert order() == "US DE JP 3 2 1"
    page.select_option("#sort", "name")
    assert order() == "DE JP US 1 2 3"
    page.select_option("#sort", "rate")
    assert order().endswith("1 2 3")
    page.get_by_title("Sort by the change of bold in Log loss").click()
    assert order().startswith("JP")
    page.keyboard.press("Enter")
    assert order().split()[2] == "JP"


def test_width_and_zoom(show, ads):
    page = show(record("a", ads))
    grid, canvas = (page.locator(part).bounding_box() for part in ("#grid", "#cells canvas"))
    assert canvas["x"] + canvas["width"] == pytest.approx(grid["x"] + grid["width"], abs=2)
    first, third = (slice_named(ads, f"position = {position}") for position in (1, 3))
    for width, ratio in {
        "weight": first.weight / third.weight,
        "clicks": first.clicks / third.clicks,
        "equal": 1,
    }.items():
        page.select_option("#width", width)
        narrow, wide = (heading_box(page, segment.name)["width"] for segment in (first, third))
        assert narrow / wide == pytest.approx(ratio, rel=0.01)
    page.fill("#zoom", "1")
    assert heading_box(page, third.name)["width"] == pytest.approx(2 * wide, rel=0.01)


def test_colour_range(show, ads):
    page = show(record("a", ads))
    page.fill("#range", "0.5")
    assert colour(page, "country = JP", "bold") == ORANGE
    page.fill("#range", "500")
    assert colour(page, "country = JP", "bold") == pytest.approx([232, 234, 237], abs=4)
    assert "+500% worse" in page.inner_text("#legend")


def test_the_keyboard_reaches_every_cell(show, ads):
    page = show(record("a", ads))
    page.fill("#filter", "country")
    page.focus("#thin")
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert re.match(r"country = US.*Log loss.*bold", page.inner_text("#detail"), re.DOTALL)
    page.keyboard.press("End")
    assert re.match(r"country = IS.*not enough data", page.inner_text("#detail"), re.DOTALL)
    page.keyboard.press("Escape")
    assert not page.inner_text("#detail")


def test_a_grid_wider_than_the_window_scrolls(show, ads):
    page = show(record("a", ads))
    page.fill("#range", "0.5")
    page.fill("#zoom", "4")
    page.locator('#columns [title="country = JP"]').evaluate(
        "heading => heading.scrollIntoView({inline: 'center'})"
    )
    assert page.locator("#grid").evaluate("grid => grid.scrollLeft") > 2000
    box = heading_box(page, "country = JP")
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] + 10)
    assert page.inner_text("#detail").startswith("country = JP")
    assert (
        page.locator("#cells canvas").evaluate(
            PIXEL, [400, corner(page, "country = JP", "bold", "Log loss")[1]]
        )
        == ORANGE
    )


def test_the_keyboard_switches_the_lines_of_a_chart(show, ads):
    page = show(record("a", ads))
    page.focus("#time-metric")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.locator("#time .u-series.u-off .u-label").all_inner_texts() == ["careful"]


def test_markup_stays_text_and_every_part_is_shown(show, ads):
    run = msgspec.json.decode(msgspec.json.encode(full_record(ads)), type=RunRecord)
    page = show(run, msgspec.structs.replace(run, name=MARKUP))
    page.fill("#filter", "script")
    assert headings(page) == [f"country = {MARKUP}"]
    page.locator("#cells canvas").hover(position={"x": 200, "y": 5})
    for part in (
        "detail",
        "title",
        "notes",
        "models",
        "time",
        "calibration",
        "run-columns",
        "unused",
        "spec",
        "rejects",
    ):
        assert MARKUP in page.inner_text(f"#{part}")
    assert page.locator("img").count() == 0
    assert page.locator(".uplot").count() == 2 + 3
    assert re.search(r"123,456.*4.2 MB", page.inner_text("#run-size"), re.DOTALL)
    assert "75%" in page.inner_text("#run-columns")
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_one_model_is_set_against_its_whole(show, ads):
    alone = ads.select(["bold"])
    page = show(record("a", alone))
    outcome = slice_named(alone, "country = JP").models["bold"]
    assert_shows(hover(page, "country = JP", "bold", "Norm. entropy"), outcome.changes["normalized_entropy"])
    detail = hover(page, "country = JP", "bold", "Calibration")
    assert_shows(detail, outcome.bias)
    assert "over-predicts" in detail


def test_runs_on_the_same_rows_are_paired_and_others_are_kept_apart(show, ads):
    other_rows = search_ads(seed=2, count=3000)
    page = show(
        record("old", ads.select(["control"])),
        record("elsewhere", other_rows),
        record("new", ads.select(["bold"])),
    )
    assert page.locator("#models tbody td:first-child b").all_inner_texts() == ["old", "new"]
    assert_shows(
        hover(page, "country = JP", "new"), slice_named(ads, "country = JP").models["bold"].changes["logloss"]
    )
    assert "cannot be compared" in page.inner_text("#board-choice")
    page.select_option("#board", index=1)
    assert page.inner_text("#title") == "elsewhere"
    assert page.locator("#models tbody td:first-child b").all_inner_texts() == other_rows.models


def test_runs_with_little_or_nothing_to_show(show):
    scores = np.array([[0.0, 1.0], [0.5, 0.5]])
    page = show(
        record("empty", Evaluator(["control"], [("site",)])),
        record("one row", evaluate(make_rows([1], time=np.array([0.0])), [0.5])),
        record("no clicks", evaluate(make_rows([0, 0], site=["a", "b"]), scores)),
        record("no times", evaluate(make_rows([0, 1], time=np.full(2, np.nan)), scores)),
    )
    for board in range(4):
        page.select_option("#board", index=board)
        page.select_option("#time-metric", index=board)
        page.click("#log-axes")
        page.locator("#cells canvas").hover(position={"x": 5, "y": 5})
        assert "not enough data" in page.inner_text("#detail")
        assert not re.search("NaN|undefined|Infinity|null", page.inner_text("body"))
