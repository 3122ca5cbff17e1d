from bench import pages, results, tables
from bench.__main__ import cases_by_group
from bench.results import Conditions, Measurement


def test_the_manuals_tables_are_those_of_the_saved_results():
    """If not, run `python -m bench.pages`."""
    saved = results.load()
    for page in pages.manual():
        assert page.read_text() == pages.filled(page.read_text(), saved)


def test_the_manual_shows_every_case_and_no_other():
    text = "".join(page.read_text() for page in pages.manual())
    shown = {case for *_, cases in pages.MARKED.findall(text) for case in cases.split()}
    assert shown == {case for cases in cases_by_group().values() for case in cases} >= set(results.load())


def test_the_method_names_the_cases_that_were_measured_otherwise():
    usual, other = Conditions("today", "small", "new", 3), Conditions("yesterday", "large", "old", 1)
    measured = {
        "a": Measurement(other, 60, []),
        "b": Measurement(usual, 60, []),
        "c": Measurement(usual, 120, []),
    }
    assert tables.method(measured).splitlines()[2:] == [
        "| All but those below | The median of 3 | today | 3 min | small | new |",
        "| `a` | **Single runs** | yesterday | 1 min | large | old |",
    ]
