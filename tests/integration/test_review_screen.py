"""The review screen, in Chromium at 390 px."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.engine import pair, said, told

pytestmark = pytest.mark.xdist_group("page")
PHONE = {"width": 390, "height": 700}
FORTY = [f"topic {chr(97 + n % 26)}{n}" for n in range(39)] + ["lost parcel"]
CONFIG = {
    "http": {"ingest": True},
    "join": {},
    "review": {"per_day": 10**6, "show": "text", "twice": 1},
    "models": {
        "spam": {"classes": ["ok", "spam"], "positive": "spam"},
        "tags": {"multilabel": True},
        "topics": {"classes": FORTY},
        "brief": {"join": {"horizon": "4s"}},
    },
}


class Screen:
    def __init__(self, visit, daemon, model, prediction, size=3, **headers):
        posts = [
            said(f"{model}{n}", prediction, model=model, score=0.987, text=f"שלום <b>{n}</b>")
            for n in range(size)
        ]
        daemon.post(posts, **headers)
        self.daemon, self.model = daemon, model
        self.page = visit(daemon, f"review#model={model}", viewport=PHONE)
        self.item = self.page.locator("#item")

    def read(self):
        """As long as a person would."""
        expect(self.item).to_contain_text("<b>")
        self.page.wait_for_timeout(600)
        return self.item.inner_text()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def says(self, part, words):
        expect(self.page.locator(f"#{part}")).to_contain_text(words)

    def answers(self):
        metrics = self.daemon.metrics()
        return metrics("samples", model=self.model), list(metrics.cells(model=self.model))


@pytest.fixture
def daemon(run):
    return run(CONFIG).ready()


def test_a_double_click_answers_once_and_an_undo_takes_the_answer_back(daemon, visit):
    screen = Screen(visit, daemon, "spam", "spam")
    first = screen.read()
    assert "0.987" not in screen.page.content()
    assert screen.page.evaluate("getComputedStyle(document.querySelector('dd')).direction") == "rtl"
    for _ in range(2):
        screen.page.evaluate("document.querySelector('[data-class=ok]').click()")
        screen.page.wait_for_timeout(250)
    screen.says("last", "You said ok. The model said spam, with a score of 0.987.")
    assert screen.read() != first and screen.answers() == (1, [("ok", "spam")])
    screen.press("ArrowLeft")
    screen.says("last", "taken back")
    assert screen.read() == first
    screen.press("ArrowRight")
    expect(screen.item).not_to_have_text(first, use_inner_text=True)
    assert screen.answers() == (0, []) and daemon.metrics()("reviews_open", model="spam") == 3
    screen.read()
    screen.press("2")
    screen.says("progress", "Recall of spam lies from")


def test_under_multilabel_only_what_shows_as_ticked_is_sent(daemon, visit):
    daemon.post([pair(["cat", "dog"], ["cat"], model="tags", id="earlier")])
    screen = Screen(visit, daemon, "tags", ["cat", "dog"])
    first, ticked = screen.read(), screen.page.locator("[aria-pressed=true]")
    screen.press("Enter")
    screen.says("problem", "Tick a class")
    screen.button("cat").focus()
    screen.press("Enter")
    screen.page.keyboard.type("DOG\nbrid\n")
    screen.says("problem", "No class holds “brid”")
    screen.button("New class: brid").click()
    expect(ticked).to_have_text(["1 cat", "2 dog", "brid"])
    screen.button("brid").click()
    screen.press("Enter")
    screen.says("last", "You said cat, dog.")
    screen.read()
    screen.press("1")
    screen.button("Undo").focus()
    screen.press("Enter")
    expect(ticked).to_have_text(["1 cat", "2 dog"])
    assert screen.read() == first
    screen.button("Skip").focus()
    screen.press("Enter")
    expect(ticked).to_have_count(0)
    assert daemon.metrics()("samples", model="tags") == 1


def test_many_classes_are_found_by_typing_and_the_next_item_comes_into_view(daemon, visit):
    screen = Screen(visit, daemon, "topics", FORTY[0])
    screen.read()
    expect(screen.page.locator("#answers button")).to_have_count(40)
    screen.page.keyboard.type("lost\n")
    screen.says("last", "You said lost parcel.")
    screen.read()
    screen.button("topic m38").click()
    screen.says("last", "You said topic m38.")
    screen.read()
    expect(screen.item).to_be_in_viewport(ratio=1)
    screen.press("3")
    screen.says("last", f"You said {FORTY[2]}.")
    assert screen.page.evaluate("document.body.scrollWidth") <= PHONE["width"]


def test_a_new_class_takes_a_button_and_moves_no_key_and_a_digit_is_its_own_key(daemon, visit):
    screen = Screen(visit, daemon, "pets", "dog")
    screen.read()
    screen.page.keyboard.type("Dog\n")
    screen.says("last", "You said dog.")
    screen.read()
    screen.page.keyboard.type("ant")
    screen.button("New class: ant").click()
    expect(screen.page.locator("#answers button")).to_have_text(["1 dog", "2 ant"])
    digits = Screen(visit, daemon, "binary", 1)
    expect(digits.page.locator("#answers button")).to_have_text(["0 0", "1 1"])


def test_a_pick_past_its_horizon_is_not_thanked_for_or_offered(daemon, visit):
    screen = Screen(visit, daemon, "brief", "ok")
    screen.read()
    time.sleep(4)
    screen.press("1")
    screen.says("problem", "was not counted")
    screen.says("left", "0 left")
    assert daemon.http.get("/v1/reviews").json() == []


def test_a_tie_goes_to_a_third_person_with_its_text_after_a_token_and_a_name(run, visit):
    config = CONFIG | {"join": {"vote": True}, "classes": ["ok", "spam"], "models": {}}
    config |= {"fields": {"reviewer": "by"}, "http": {"ingest": True, "token": "secret"}}
    daemon = run(config).ready()
    signed = {"Authorization": "Bearer secret"}
    screen = Screen(visit, daemon, "voted", "spam", size=1, **signed)
    daemon.post([told("voted0", "ok", by="one"), told("voted0", "spam", by="two")], **signed)
    expect(screen.page.get_by_label("Token")).to_be_focused()
    screen.page.keyboard.type("secret\n")
    expect(screen.page.get_by_label("Your name")).to_be_focused()
    screen.page.keyboard.type("One\n")
    screen.says("item", "Nothing waits")
    screen.button("You are One").click()
    screen.page.get_by_label("Your name").fill("three")
    screen.press("Enter")
    assert "שלום <b>0" in screen.read()
    screen.press("1")
    screen.says("last", "You said ok.")
    assert screen.answers() == (1, [("ok", "spam")])
