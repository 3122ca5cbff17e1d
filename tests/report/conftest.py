import pytest

from bench.harness import Skipped
from bench.report import chromium
from clickodds.report import write_report


@pytest.fixture(scope="module")
def browser():
    try:
        with chromium() as browser:
            yield browser
    except Skipped as reason:
        pytest.skip(str(reason))


@pytest.fixture
def show(browser, tmp_path):
    """Open the report of some runs, offline. A console error or any other request fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    context.set_default_timeout(15_000)
    path, faults = tmp_path / "report.html", []

    def open_report(*records):
        write_report(records, path)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        assert page.locator("body[data-ready]").count(), faults
        return page

    yield open_report
    context.close()
    assert not faults
