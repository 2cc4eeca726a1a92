"""The status page, in Chromium."""

import random
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.engine import pair
from tests.support.programs import find

pytestmark = pytest.mark.xdist_group("page")
OPEN = {"http": {"ingest": True}}
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    path = find("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens the page, and afterwards checks that it threw nothing and asked no other host."""
    faults, pages = [], []

    def call(daemon, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on(
            "request", lambda asked: asked.url.startswith(daemon.url) or faults.append(asked.url)
        )
        page.goto(daemon.url)
        return page

    yield call
    for page in pages:
        page.close()
    assert not faults


def test_the_page_starts_empty_updates_live_and_says_when_the_daemon_is_gone(run, visit):
    daemon = run(OPEN | {"objectives": [{"class": 1, "at_least": 0.8}]}).ready()
    page = visit(daemon)
    expect(page.get_by_text("No events yet")).to_be_visible()
    daemon.post([pair(1, 1)] * 3 + [pair(1, 0), pair(1, 0.7)])
    expect(page.locator("#ratios .big")).to_have_text(["0.750", "1.000", "0.750", "0.857"])
    expect(page.locator("#ratios svg")).to_have_count(4)
    expect(page.locator("#models")).to_contain_text("too little data")
    expect(page.locator("#matrix td")).to_have_text(["0", "0", "1", "3"])
    expect(page.locator("#refusals")).to_contain_text("looks like a score")
    daemon.post([pair(1, 0, timestamp=time.time() - 900)] * 96)
    expect(page).to_have_title("(1 breached) recalld")
    page.get_by_role("link", name="1h", exact=True).click()
    expect(page.locator("#ratios .big.bad")).to_have_text("0.030")
    page.get_by_label("Class").select_option("0")
    expect(page.locator("#ratios")).to_contain_text("Recall of 0")
    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_markup_in_any_name_stays_text(run, visit):
    daemon = run(OPEN | {"segments": {"site": "site"}}).ready()
    nasty = "<img src=x onerror=\"document.title='owned'\"></td>&amp;#=&"
    daemon.post(
        [pair(nasty, "b", model=nasty, site=nasty), pair("b", "b", timestamp="<img src=x>")]
    )
    page = visit(daemon)
    expect(page.locator("#name")).to_have_text(nasty)
    for part in ("#models", "#matrix", "#classes", "#confusions", "#segments"):
        expect(page.locator(part)).to_contain_text(nasty)
    expect(page.locator("#refusals")).to_contain_text("<img src=x>")
    assert page.locator("img").count() == 0 and page.title() == "recalld"


@pytest.mark.parametrize(
    ("scheme", "paper"), [("light", "rgb(244, 245, 247)"), ("dark", "rgb(15, 18, 24)")]
)
def test_a_thousand_classes_and_many_models_fit_on_a_phone(run, visit, scheme, paper):
    daemon = run(OPEN).ready()
    daemon.post([pair(f"class {n}", f"class {n - n % 2}", model="a" * 200) for n in range(1000)])
    daemon.post([pair(1, 1, model=f"model {n}") for n in range(40)])
    page = visit(daemon, viewport={"width": 360, "height": 700}, color_scheme=scheme)
    expect(page.locator("#matrix")).to_contain_text("980 are left out")
    expect(page.locator("#classes")).to_contain_text("of 1,000")
    expect(page.locator("body")).to_have_css("background-color", paper)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    page.get_by_label("Find a model").fill("model 39")
    page.get_by_role("link", name="model 39").click()
    expect(page.locator("#name")).to_have_text("model 39")


def test_segments_curves_estimates_and_the_threshold_slider(run, visit):
    daemon, rng = (
        run(OPEN | {"threshold": 0.5, "segments": {"version": "v"}}).ready(),
        random.Random(1),
    )
    events = [{"answer": 1, "score": 0.1, "v": "tiny"}]
    for version, gap in (("v1", 0.45), ("v2", 0.1)):
        events += [
            {"answer": n % 2, "score": rng.random() / 2 + gap * (n % 2), "v": version}
            for n in range(600)
        ]
    daemon.post(events)
    page = visit(daemon)
    # One miss in one pair is a recall of 0, and still not the worst.
    expect(page.locator("#segments td:nth-child(2)")).to_have_text(["v2", "tiny", "v1"])
    page.get_by_label("First").select_option("version v1")
    page.get_by_label("Second").select_option("version v2")
    expect(page.locator("#comparison tr", has_text="recall")).to_contain_text("beyond noise")
    expect(page.locator("#estimates")).to_contain_text("≈")
    expect(page.locator("#curves svg")).to_have_count(3)
    slider = page.get_by_role("slider")
    slider.press("Home")
    expect(page.locator("#at-threshold")).to_contain_text("recall 1.000 and precision 0.500")
    slider.press("End")
    expect(page.locator("#at-threshold")).to_contain_text("precision 1.000")
    assert daemon.http.get("/v1/scores?model=nobody").status_code == 404
