from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.conftest import unavailable
from tests.support.browser import chromium, find_chromium

from .support import serving

expect.set_options(timeout=30_000)


@pytest.fixture
def serve():
    """Serves a store that holds these traces, until the test ends."""
    with ExitStack() as stack:
        yield lambda *traces, **options: stack.enter_context(serving(traces, **options))


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        unavailable("viewer", "Chromium is not installed")
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, serve):
    """Opens a path of a site in a new tab. No script may fail there, and nothing may be asked of another host."""
    pages, faults = [], []

    def open_page(site, path, **options):
        pages.append(page := browser.new_context(base_url=site.address, **options).new_page())
        page.on("pageerror", lambda error: faults.append(error))  # An older Playwright refuses a built-in method.
        page.on("request", lambda sent: sent.url.startswith((site.address, "data:")) or faults.append(sent.url))
        page.goto(path)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert faults == []
