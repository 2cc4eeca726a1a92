"""The status page, in Chromium."""

import random
import signal
import time

import pytest
import trustme
from playwright.sync_api import expect

from tests.support.engine import pair, said, told
from tests.support.programs import until

pytestmark = pytest.mark.xdist_group("page")
OPEN = {"http": {"ingest": True}}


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
    page.get_by_role("combobox", name="Class").select_option("0")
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
    expect(page.locator("#matrix th").nth(1)).to_have_attribute("title", nasty)
    for part in ("#models", "#classes", "#segments"):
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
    page = visit(
        daemon, f"#model={'a' * 200}", viewport={"width": 360, "height": 700}, color_scheme=scheme
    )
    expect(page.locator("#matrix")).to_contain_text("Classes left out: 980")
    expect(page.locator("#classes")).to_contain_text("of 1,000")
    expect(page.locator("#classes td:nth-child(4)")).to_have_text(["0.000"] * 10)
    expect(page.locator("#matrix td[title='answer class 1, prediction class 0: 1']")).to_have_count(
        1
    )
    expect(page.locator("body")).to_have_css("background-color", paper)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    expect(page.locator("#models th").nth(2)).to_be_visible()
    sizes = page.evaluate(
        "() => [...document.querySelectorAll('a, select, button, input')]"
        ".map((each) => each.getBoundingClientRect()).flatMap((box) => [box.width, box.height])"
    )
    assert min(filter(None, sizes)) >= 44
    page.get_by_label("Find a model").fill("nothing")
    expect(page.locator("#models")).to_contain_text("No model's name holds")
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
    page.get_by_role("link", name="Compare").click()
    page.get_by_label("First").select_option("version v1")
    page.get_by_label("Second").select_option("version v2")
    expect(page.locator("#comparison tr", has_text="recall")).to_contain_text("beyond noise")
    expect(page.locator("#estimates")).to_contain_text("≈")
    expect(page.locator("#curves svg")).to_have_count(3)
    page.get_by_role("link", name="Scores", exact=True).click()
    slider = page.get_by_role("slider")
    slider.press("Home")
    expect(page.locator("#at-threshold")).to_contain_text(
        "recall of 1.000 and a precision of 0.500"
    )
    slider.press("End")
    expect(page.locator("#at-threshold")).to_contain_text("precision of 1.000")
    assert daemon.http.get("/v1/scores?model=nobody").status_code == 404


def test_a_breach_shows_its_onset_its_segment_its_examples_and_the_threshold_that_meets_it(
    run, visit
):
    config = {"segments": {"site": "site"}, "examples": True, "threshold": 0.7}
    daemon, now = (
        run(OPEN | config | {"objectives": {"class": 1, "at_least": 0.8}}).ready(),
        time.time(),
    )
    events = [
        {"id": f"e{n}", "answer": 1, "site": "ab"[n % 2], "timestamp": now - 2 * n}
        | {"score": 0.6 if n < 900 and n % 2 else 0.7 + n % 3 / 10}
        for n in range(6000)
    ]
    daemon.post([*events, {"answer": 0, "score": 0.1}])
    page = visit(daemon, "#model=default&window=all")
    for words in ("site b explains 100%", "It began about", "minutes ago", "e1"):
        expect(page.locator("#breaches")).to_contain_text(words)
    expect(page.locator("#ratios rect.onset")).to_have_count(1)
    expect(page.locator("#objectives")).to_contain_text("Met by a threshold of")
    expect(page.locator("#at-threshold")).to_have_text(
        "0.7, the model's own, gives the class 1 a recall of 0.925 and a precision of 1.000."
    )
    expect(page.locator("#breaches")).to_contain_text("Diagnosis: ")
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="hour", exact=True).click()
    expect(page.locator("#history svg")).to_have_count(3)
    expect(page.locator("#history tbody tr").first).to_contain_text("incomplete")


def test_every_breach_and_the_worst_model_are_listed_and_the_rest_are_sorted_and_paged(run, visit):
    goals = {f"m{n}": {"objectives": {"class": 1, "at_least": 0.8}} for n in range(100, 121)}
    daemon, then = run(OPEN | {"models": goals}).ready(), time.time() - 900
    daemon.post(
        [pair(1, n % 4 == 0, model=model, timestamp=then) for model in goals for n in range(40)]
    )
    daemon.post([pair(1, n != 199, model=f"m{n}") for n in range(200) if f"m{n}" not in goals])
    page = visit(daemon, "#window=all")
    rows = page.locator("#models tbody tr")
    expect(rows.filter(has_text="breached")).to_have_count(21)
    expect(rows.nth(21)).to_contain_text("m199")
    page.locator("#models").get_by_role("link", name="model", exact=True).click()
    expect(rows.first.get_by_role("link")).to_have_text("m0")
    page.locator("#models").get_by_role("button", name="Next").click()
    expect(rows.first.get_by_role("link")).to_have_text("m25")
    page.locator("#models").get_by_role("link", name="recall", exact=True).click()
    expect(page.locator("#models .pager")).to_contain_text("1 to 25 of")


def test_focus_a_selection_and_a_click_hold_through_a_refresh(run, visit):
    daemon = run(OPEN).ready()
    daemon.post([pair(1, 1, model=name) for name in "abc"] + [pair(1, 0.5, model="a")])
    page = visit(daemon, "#model=a")
    link = page.locator("#models").get_by_role("link", name="c", exact=True)
    link.focus()
    daemon.post([pair(1, 0, model="c")])  # so that its row moves to the top
    expect(page.locator("#models tbody tr").first).to_contain_text("0.500")
    expect(link).to_be_focused()
    page.locator("#refusals td").last.select_text()
    daemon.post([pair(1, 0.6, model="a")])
    expect(page.locator("#refusals")).to_contain_text("0.6")
    assert "prediction 0.5 looks like" in page.evaluate("() => getSelection().toString()")
    link.hover()
    page.mouse.down()
    daemon.post([pair(1, 0, model="b")] * 5)
    with page.expect_response(lambda reply: "v1/scores" in reply.url):
        pass
    page.mouse.up()
    expect(page.locator("#name")).to_have_text("c")


def test_a_frozen_daemon_is_marked_stale_in_view_and_the_page_recovers(run, visit):
    daemon = run(OPEN).ready()
    daemon.post([pair(1, 1)])
    page = visit(daemon, viewport={"width": 900, "height": 400})
    expect(page.locator("#name")).to_have_text("default")
    daemon.process.send_signal(signal.SIGSTOP)
    page.mouse.wheel(0, 5000)
    expect(page.get_by_role("alert")).to_contain_text("stale: 8 s old")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert page.evaluate("() => scrollY") > 400
    daemon.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()
    daemon.post([pair(1, 0)])
    expect(page.locator("#ratios .big").first).to_have_text("0.500")


def test_a_mistyped_link_and_each_kind_of_problem_get_a_message(run, visit):
    sql = {"url": "sqlite:///none.db", "table": "t", "cursor": "c"}
    daemon = run(OPEN | {"limits": {"models": 1}, "sql": sql})
    until(lambda: daemon.post([pair("cat", "cat", model="fraud")]).raise_for_status())
    daemon.post([pair(1, 1, model="other")], **{"Idempotency-Key": "load-7"})
    for _ in range(4):
        daemon.post([{"nothing": 1}] * 5)
    for address, words in (
        ("#model=fruad", "no model 'fruad'. The nearest is 'fraud'"),
        ("#model=fraud&window=2h", "no window '2h'"),
        ("#model=fraud&class=cta", "no class 'cta'"),
    ):
        expect((page := visit(daemon, address)).locator("main")).to_contain_text(words)
    for words in ("Cannot read sql:t", "limits.models is reached"):
        expect(page.get_by_role("alert")).to_contain_text(words)
    for words in ("missing_field: 20", "too_many_models: 1", "request 'load-7'"):
        expect(page.locator("#refusals")).to_contain_text(words)


def test_the_comparison_keeps_its_class_its_pair_and_its_link(run, visit):
    config = {"join": {}, "segments": {"version": "v"}, "models": {"new": {"baseline": "old"}}}
    daemon = run(OPEN | config).ready()
    for n in range(60):
        daemon.post(
            [
                said(n, "cat", model="old", v="v2"),
                said(n, "dog", model="new"),
                told(n, "dog" if n else "cat"),
            ]
        )
    daemon.post([pair("cat", "cat", model="old", v="v1", timestamp=time.time() - 7200)])
    page = visit(daemon, "#model=new&class=dog")
    for words in (
        "new is better than old on recall of dog",
        "Paired, on 60 answered ids",
        "59 / 0 / 0",
        "macro F1",
    ):
        expect(page.locator("#comparison")).to_contain_text(words)
    page = visit(daemon, "#model=old&part=compare&over=5m")
    page.get_by_label("First").select_option("version v2")
    page.get_by_label("Second").select_option("version v1")
    expect(visit(daemon, "#" + page.url.partition("#")[2]).locator("#comparison")).to_contain_text(
        "'v1' has no pairs in 5m"
    )


def test_long_names_that_differ_at_the_end_are_told_apart_and_the_basis_is_shown(run, visit):
    daemon, names = (
        run(OPEN | {"fields": {"weight": "w"}}).ready(),
        [f"{'long ' * 30}{n}" for n in "xy"],
    )
    daemon.post([pair(a, p, model=a, w=100) for a in names for p in names])
    page = visit(daemon)
    expect(page.locator("#matrix thead th[title]")).to_have_text(["…long long x", "…long long y"])
    assert page.evaluate(
        "() => [...document.querySelectorAll('#models td')].every((e) => e.scrollWidth <= "
        "e.clientWidth)"
    )
    expect(page.locator("#basis td:nth-child(3)")).to_have_text(["100", "100"])


def test_the_page_works_behind_a_read_token_and_tls(run, visit, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "own.pem"
    )
    daemon = run(
        {
            "http": {
                "ingest": True,
                "read_token": "secret",
                "tls": {"cert": "own.pem", "key": "own.pem"},
            }
        }
    )
    daemon.url = daemon.url.replace("http", "https")
    daemon.says("serving")
    locked = visit(daemon, "readyz", ignore_https_errors=True)
    until(lambda: locked.request.post(f"{daemon.url}/v1/events", data=pair(1, 1)).ok)
    for route in ("", "v1/scores", "v1/history", "v1/breaches", "v1/compare", "page/periods"):
        assert locked.request.get(f"{daemon.url}/{route}").status == 401
    page = visit(
        daemon, ignore_https_errors=True, http_credentials={"username": "", "password": "secret"}
    )
    expect(page.locator("#history tbody tr")).to_have_count(1)


def test_a_team_signs_in_filters_by_label_and_is_asked_before_it_forgets(run, visit, tmp_path):
    (tmp_path / "pay.yaml").write_text("models: {pay-a: {labels: {tier: gold}}, pay-b: {}}")
    tokens = [
        {"token": "sécret", "name": "payments", "models": "pay-*", "may": "read, manage"},
        {"token": "all", "models": "*", "may": "post"},
    ]
    daemon = run({"include": "pay.yaml", "http": {"ingest": True, "tokens": tokens}}).ready()
    events = [pair(1, 1, model=name) for name in ("pay-a", "pay-b", "hidden")]
    daemon.post(events, Authorization="Bearer all")
    (tmp_path / "pay.yaml").write_text("models:\n  pay-a: {bta: 2}")
    page = visit(daemon)
    for secret, words in (("wrong", "does not know that token"), ("sécret", "Token: payments")):
        page.get_by_label("Your team's token").fill(secret)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("body")).to_contain_text(words)
    models = page.locator("#models tbody a")
    expect(models).to_have_text(["pay-a", "pay-b"])
    expect(page.locator("#notices")).to_contain_text("pay.yaml line 2")
    page.get_by_label("Label").select_option("tier=gold")
    expect(models).to_have_text(["pay-a"])
    page.get_by_role("link", name="Manage").click()
    page.once("dialog", lambda asked: asked.dismiss())
    page.get_by_role("button", name="Forget this model").click()
    page.once("dialog", lambda asked: asked.accept())
    page.get_by_role("button", name="Accept the present level").click()
    expect(page.locator("#managed")).to_have_text("Done.")
    assert "reset the objectives of 'pay-a'" in daemon.log() and "forgot" not in daemon.log()
    page.once("dialog", lambda asked: asked.accept())
    page.get_by_role("button", name="Forget this model").click()
    expect(page.locator("#models")).to_contain_text("No model has the label")
    assert "cret" not in page.url + daemon.log()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
