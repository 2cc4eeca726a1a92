"""What a newcomer would take from the page and the HTML report, in Chromium."""

import json
import random
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.daemon import Recalld
from tests.support.engine import pair, said, told
from tests.support.layout import PHONE, faults, faults_in_print

pytestmark = pytest.mark.xdist_group("page")
DAY, TOKYO = 86_400, ZoneInfo("Asia/Tokyo")
TOPICS = ["billing", "refund", "login", "shipping", "bug", "account", "privacy", "other"]
BINARY = {"classes": ["legit", "fraud"], "positive": "fraud"}
CONFIG = {
    "http": {"ingest": True},
    "history": {"timezone": "Asia/Tokyo"},
    "fields": {"weight": "w"},
    "models": {
        "gappy": {"segments": {"country": "country"}, **BINARY},
        "topics": {"objectives": [{"class": name, "at_least": 0.8} for name in TOPICS[:4]]},
        "old": {"join": {}},
        "new": {"join": {}, "baseline": "old"},
        "waiting": {"join": {}},
        "sampled": {"objectives": [{"class": 1, "at_least": 0.6}]},
        "groups": {"segments": {"sex": "sex"}, "gaps": {"of": "sex", "at_most": 0.05}},
    },
}


def two_months(now):
    """The days from 40 to 25 ago are missing, and so are the last 10."""
    return [
        pair("fraud", "fraud" if n % 10 < found else "legit", model="gappy", country=country)
        | {"timestamp": now - days * DAY}
        for days in [*range(60, 40, -1), *range(24, 10, -1)]
        for country, found in (("DE", 6), ("US", 10))
        for n in range(40)
    ]


def topics(now):
    """Three classes are missed in the last hour, and `shipping` was two days ago."""
    for minute in [*range(3000, 2700, -1), *range(300, 0, -1)]:
        for name in TOPICS * 3:
            is_missed = name in TOPICS[:3] if minute < 60 else 2900 < minute < 2950
            guess = "other" if is_missed and (minute < 60 or name == "shipping") else name
            yield pair(name, guess, model="topics", timestamp=now - 60 * minute)


def others(now, rng):
    for n in range(1500):  # the shadow finds more, and raises many more alarms
        answer = int(n % 5 == 0)
        yield said(n, int(answer and n % 2), model="old")
        yield said(n, int(answer or n % 2), model="new")
        yield told(n, answer)
    yield from (said(f"w{n}", 1, model="waiting") for n in range(7))
    for n in range(850):  # 850 found, and 5 misses that stand for 500
        yield pair(1, 1, model="sampled", timestamp=now - n * 4)
        if n % 170 == 85:
            yield pair(1, 0, model="sampled", w=100, timestamp=now - n * 4)
        if n % 10 == 0:
            yield pair(0, 0, model="sampled", w=100, timestamp=now - n * 4)
    for n in range(2000):
        name = "refund" if n % 20 < (9 if n < 1000 else 2) else "other"
        yield pair(name, name, model="drifting", timestamp=now - 7200 * (n >= 1000), w=1234)
        score = rng.random()
        yield pair(int(rng.random() < score), int(score >= 0.8), score=score, model="cuts")
        yield pair(1, int(n % 2 or n % 4), model="groups", sex="fm"[n % 2])
    yield pair("cat", "cat", score=0.9, model="named")
    yield from [pair("often", "a", model="ranked")] * 29 + [pair("often", "often", model="ranked")]
    yield pair("once", "a", model="ranked")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Recalld(tmp_path_factory.mktemp("page"), CONFIG) as started:
        now = time.time()
        events = [*two_months(now), *topics(now), *others(now, random.Random(0))]
        assert not started.ready().post(events).json()["refused"]
        yield started


def test_history_breaks_where_days_are_missing_and_names_its_class_and_zone(daemon, visit):
    page = visit(daemon, "#model=gappy&part=history", timezone_id="America/Los_Angeles")
    chart = page.locator("#history figure").first
    expect(chart.locator("figcaption")).to_have_text("Recall of fraud")
    expect(chart.locator("path.line")).to_have_count(2)
    silent_since = datetime.fromtimestamp(time.time() - 10 * DAY, TOKYO)
    expect(page.locator("#history")).to_contain_text(f"no event from {silent_since:%Y-%m-%d} on")
    expect(page.locator("header")).to_contain_text("Times are in Asia/Tokyo")
    # The days' interval reaches 0.70, so the frame must.
    assert float(chart.locator("text").first.text_content()) <= 0.7
    chart.locator("svg").press("End")
    expect(chart.locator("output")).to_contain_text("0.800 (0.700 to 0.873)")


def test_an_alerts_link_opens_its_own_breach_in_view_even_if_it_has_ended(daemon, visit):
    for name in ("billing", "login"):
        page = visit(daemon, f"#model=topics&class={name}&breach=recall&kind=at_least", **PHONE)
        heading = page.locator("#breaches h3")
        expect(heading).to_contain_text(f"recall of {name} is under its target of 0.800")
        expect(heading).to_be_in_viewport()
    page.goto(f"{daemon.url}/#model=topics&class=shipping&breach=recall&kind=at_least")
    expect(heading).to_have_text("ended recall of shipping was under its target of 0.800")
    breach = daemon.http.get("/v1/breaches?model=topics").json()[0]
    onset = datetime.fromisoformat(breach["onset"]).astimezone(TOKYO)
    expect(page.locator("#breaches")).to_contain_text(f"{onset:%H:%M:%S}")


def test_a_comparison_takes_a_metric_and_a_margin_and_never_shows_anothers_verdict(daemon, visit):
    page = visit(daemon, "#model=new&part=compare")
    verdict = page.locator("#comparison")
    expect(verdict).to_contain_text("But it is worse on precision of 1, accuracy and macro F1.")
    expect(verdict).to_contain_text("in the window all")
    page.get_by_label("Decide by").select_option("accuracy")
    expect(verdict).to_contain_text("new is worse than old on accuracy")
    page.get_by_label("Margin").fill("0.5")
    page.get_by_label("Margin").press("Enter")
    expect(verdict).to_contain_text("new is no worse than old on accuracy, within 0.5")
    page.route("**/v1/compare*", lambda route: route.abort())
    page.get_by_label("First").select_option("model cuts")
    expect(verdict).to_have_text("recalld did not answer, so the two are not compared.")


def test_a_sampled_models_trend_lies_near_its_figure_and_it_is_not_called_met(daemon, visit):
    page = visit(daemon, "#model=sampled&window=1h")
    expect(page.locator("#warnings")).to_contain_text("too wide to judge")
    expect(page.locator("#ratios .big").nth(2)).to_have_text("0.630")
    expect(page.locator("#objectives .badge")).to_have_text("too little data")
    expect(page.locator("#models tr", has_text="sampled")).to_contain_text("too little data")
    expect(page.locator("#matrix")).to_contain_text("It counts estimated predictions")
    trend = daemon.http.get("/v1/scores?model=sampled&window=1h").json()["detail"]["trend"]
    assert all(abs(each["recall"] - 0.63) < 0.15 for each in trend["points"]) and trend["points"]


def test_drift_gaps_and_each_dash_get_a_sentence(daemon, visit):
    page = visit(daemon, "#model=drifting")
    for part in (page.locator("#models tr", has_text="drifting"), page.locator("#warnings")):
        expect(part).to_contain_text("refund rose from 10% to 45%")
    expect(page.locator("#ratios .note", has_text="95%")).to_have_count(4)
    for model, part, words in (
        ("groups", "#warnings", "recall of 1 where sex is"),
        ("waiting", "#warnings", "wait for their answers: 7"),
        ("waiting", "#ratios", "There is no pair in the window 5m"),
        ("named", "#score-figures", "set `positive`"),
        ("ranked", "#classes tbody tr:first-child", "often"),
    ):
        page.goto(f"{daemon.url}/#model={model}")
        expect(page.locator(part)).to_contain_text(words)


def test_the_slider_starts_at_the_models_cut_and_a_chosen_one_stays(daemon, visit):
    page = visit(daemon, "#model=cuts&part=scores&window=all")
    shown = page.locator("#at-threshold")
    expect(shown).to_contain_text("0.8, the model's own,")
    for _ in range(20):
        page.get_by_role("slider").press("ArrowLeft")
    chosen, figures = re.search(r"threshold=([\d.]+)", page.url)[1], shown.inner_text()
    expect(visit(daemon, "#" + page.url.partition("#")[2]).locator("#at-threshold")).to_have_text(
        figures
    )
    daemon.post([pair(n % 2, 0, score=n / 1000, model="cuts") for n in range(500)])
    expect(shown).not_to_have_text(figures)
    expect(shown).to_contain_text(f"{chosen} gives")


def test_on_a_phone_and_on_paper_nothing_overflows_and_a_tap_shows_what_it_chose(daemon, visit):
    page = visit(daemon, **PHONE)
    page.get_by_role("link", name="drifting").tap()
    expect(page.locator("#name")).to_have_text("drifting")
    expect(page.locator("#name")).to_be_in_viewport()
    for model in ("drifting", "gappy", "new", "groups", "topics"):
        page.goto(f"{daemon.url}/#model={model}&window=all")
        expect(page.locator("#name")).to_have_text(model)
        expect(page.locator("#history tbody tr").first).to_be_attached()
        for tab in page.locator("#tabs a").all():
            tab.tap()
            expect(tab).to_have_attribute("aria-current", "true")
            assert faults(page) == [], (model, tab.inner_text())
    page.get_by_role("link", name="Mistakes").tap()
    page.locator("#matrix td").first.tap()
    expect(page.locator("#matrix output")).to_have_text("answer account, prediction account: 1,800")
    page.locator("#matrix table").press("ArrowDown")
    expect(page.locator("#matrix output")).to_have_text("answer billing, prediction account: 0")
    assert faults_in_print(page) == []
    expect(page.locator("#history")).to_be_visible()


@pytest.fixture
def html(cli, browser, tmp_path):
    now, pages = datetime(2025, 11, 5, 12, tzinfo=TOKYO).timestamp(), []
    events = map(json.dumps, [*two_months(now), *topics(now)])
    (tmp_path / "e.jsonl").write_text("\n".join(events))

    def call(*flags):
        done = cli("report", "e.jsonl", "--format", "html", *flags, config=CONFIG)
        pages.append(page := browser.new_page(**PHONE))
        page.set_content(done.out)
        return page

    yield call
    for page in pages:
        page.close()


def test_the_report_leads_with_its_verdict_and_fits_a_phone_and_a4(html):
    page = html("--by", "week", "--timezone", "Asia/Tokyo")
    first = page.locator(".verdict").first
    expect(first).to_be_in_viewport()
    expect(first).to_have_text(re.compile(r"Breached.*target of 0.800, since 2025-11-05 11:0"))
    expect(page.locator(".verdict").last).to_contain_text("no event from 2025-10-27 on")
    gappy = page.locator("section", has_text="gappy")
    assert gappy.locator("path.line").first.get_attribute("d").count("M") == 2
    expect(gappy).not_to_contain_text("This week")
    assert faults(page) == faults_in_print(page) == []
    assert page.pdf(format="A4").count(b"/Type /Page\n") <= 8


def test_the_report_keeps_to_its_segment_and_class_and_says_when_weeks_are_apart(html):
    page = html("--by", "week", "--segment", "country=DE", "--class", "Fraud", "--model", "gappy")
    expect(page.locator(".verdict")).to_contain_text("gappy, where country is DE")
    expect(page.locator(".verdict")).to_contain_text("Recall of fraud is 0.600")
    expect(page.locator("table", has_text="0.800")).to_have_count(0)
    page = html("--by", "week", "--model", "gappy", "--until", "2025-10-13")
    expect(page.locator(".warn").last).to_contain_text("no events in between: 2025-09-29")
