"""The page and the HTML report, as someone who was paged would read them."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.engine import pair
from tests.support.inputs import made_up, records, with_recall

pytestmark = pytest.mark.xdist_group("page")
OPEN = {"http": {"ingest": True}}
PHONE = {"width": 390, "height": 700}
GOAL = {"class": 1, "at_least": 0.8}
BY_COUNTRY = {
    "segments": {"country": "country"},
    "objectives": [GOAL, GOAL | {"segment": "country"}],
}


def minutes(first, last, recall_of, now, countries=12):
    """So many minutes ago."""
    return [
        pair(1, int(n < 20 * recall_of(c)), country=f"c{c}", timestamp=now - 60 * ago)
        for ago in range(first, last, -1)
        for c in range(countries)
        for n in range(20)
    ]


def test_a_drop_is_one_incident_that_stays_open_with_a_next_step_while_a_country_is_down(
    run, visit
):
    daemon, now = run(OPEN | BY_COUNTRY).ready(), time.time()
    daemon.post(minutes(120, 110, lambda c: 0.3, now) + minutes(110, 50, lambda c: 0.95, now))
    daemon.post(minutes(50, 30, lambda c: 0.3, now))
    page = visit(daemon, "#model=default&class=1&breach=recall&kind=at_least", viewport=PHONE)
    top = page.locator("#breaches")
    expect(top.locator("h3")).to_have_text(re.compile(r"breached recall of 1 is under"))
    expect(top).to_contain_text("This drop has 13 breaches, and 13 of them are open")
    daemon.post(minutes(30, 0, lambda c: 0.3 if c == 7 else 1, now))
    expect(top.locator("h3")).to_contain_text("where country is c7 is under")
    for words in ("but this drop is not over", "Next step.", "1 of them is open"):
        expect(top).to_contain_text(words)
    page.get_by_role("link", name="History").click()
    page.locator("#ended").get_by_role("link", name="recall of 1").click()
    expect(top.locator("h3")).to_contain_text("ended recall of 1 was under its target of 0.800")
    expect(top.locator("h3")).to_be_in_viewport()
    assert page.evaluate("document.body.scrollWidth") <= PHONE["width"]


def test_back_returns_to_the_list_and_choosing_a_class_keeps_the_place(run, visit):
    daemon = run(OPEN).ready()
    daemon.post(
        [pair(f"k{n % 9}", f"k{n % 8}", model=f"m{m}") for m in range(12) for n in range(30)]
    )
    page = visit(daemon, viewport=PHONE)
    chosen = page.locator("#models").get_by_role("link", name="m9")
    chosen.click()
    expect(page.locator("#name")).to_have_text("m9")
    expect(page.locator("#name")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#name")).not_to_have_text("m9")
    expect(chosen).to_be_in_viewport()
    link = page.locator("#classes").get_by_role("link", name="k3")
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    expect(page.locator("#ratios")).to_contain_text("Recall of k3")
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_features_tab_shows_a_broken_input_a_weak_slice_and_recall_along_each(run, visit):
    daemon, rng = run(OPEN | {"features": "*"}).ready(), np.random.default_rng(0)
    frame = made_up(rng, 4000)
    frame = with_recall(frame, rng, (frame["age"] >= 60) & (frame["country"] == "DE"))
    frame["timestamp"] = time.time() - np.arange(4000)[::-1]
    frame.loc[3800:, "amount"] = None
    daemon.post(records(frame.replace({"JP": "<img src=x>"})))
    page = visit(daemon, "#model=default&window=24h", viewport=PHONE)
    expect(page.locator("#warnings")).to_contain_text("`amount` is missing in 100%, up from 0%")
    page.get_by_role("link", name="See the features").click()
    expect(page.locator("#slices")).to_contain_text("and over, country DE")
    expect(page.locator("#features h4").first).to_have_text("amount")
    expect(page.locator("#features")).to_contain_text("<img src=x>")
    assert page.evaluate("document.body.scrollWidth") <= PHONE["width"]
    assert daemon.http.get("/v1/slices?since=2h").json()[0]["conditions"][1]["values"] == ["DE"]


def test_an_old_gap_has_a_banner_and_a_margin_is_not_called_beyond_noise(run, visit):
    config = {"segments": {"version": "country"}, "gaps": {"of": "version", "at_most": 0.05}}
    daemon = run(OPEN | config).ready()
    daemon.post(minutes(90, 30, lambda c: 0.5 if c == 0 else 0.9, time.time(), countries=3))
    page = visit(daemon, "#model=default&margin=0.1&part=compare")
    expect(page.locator("#comparison")).to_contain_text("no worse")
    expect(page.locator("#comparison")).not_to_contain_text("beyond noise")
    expect(page.locator("#over option")).to_have_text(["5m", "1h", "24h"])
    expect(page.locator("#over")).to_have_value("24h")
    expect(page.locator("#warnings")).to_contain_text("where version is c0")
    page.get_by_role("link", name="See the gaps").click()
    expect(page.locator("#gaps")).to_contain_text("too wide")


def verdicts(done):
    assert done.status == 0, done.err
    found = re.findall(r'<p class="verdict">(.*?)</p>', done.out, re.DOTALL)
    return [" ".join(re.sub("<.*?>", "", each).split()) for each in found]


def test_a_report_says_what_was_breached_in_its_time_and_of_whom(cli, tmp_path):
    day = 1_762_041_600
    rows = [("old", "US", 0.4, hour) for hour in range(24)]
    rows += [
        ("m", c, 0.3 if c == "DE" and hour < 72 else 0.95, hour)
        for c in ("DE", "US")
        for hour in range(240)
    ]
    lines = (
        f"{m},{c},1,{int(n < 20 * r)},{day + 3600 * hour}\n"
        for m, c, r, hour in rows
        for n in range(20)
    )
    (tmp_path / "a.csv").write_text("model,country,answer,prediction,timestamp\n" + "".join(lines))

    def report(*flags):
        return cli("report", "a.csv", "--format", "html", *flags, config=BY_COUNTRY)

    first_days = report("--until", "2025-11-05", "--model", "m")
    assert verdicts(first_days)[0].startswith("m: Breached during this report.")
    assert "report, <time>2025-11-02</time> to <time>2025-11-04</time></h1>" in first_days.out
    stopped, healthy = verdicts(report("--since", "3d"))
    assert stopped.startswith("old: Breached.") and "no event in this time" in stopped
    assert healthy.startswith("m: No objective is breached.")
    germany, others = verdicts(report("--segment", "country", "--model", "m"))
    assert "is DE: Breached during" in germany and "is US: No objective is breached" in others
