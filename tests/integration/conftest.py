import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import find

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    path = find("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens the page, and afterwards checks that it threw nothing and asked no other host."""
    faults, pages = [], []

    def call(daemon, address="", **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on(
            "request", lambda asked: asked.url.startswith(daemon.url) or faults.append(asked.url)
        )
        page.goto(f"{daemon.url}/{address}")
        return page

    yield call
    for page in pages:
        page.close()
    assert not faults
