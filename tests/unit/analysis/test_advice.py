"""What the page says beside its figures."""

import random

from recalld.access import Grant
from recalld.analysis.summary.detail import Chosen
from recalld.analysis.summary.overview import overview
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.serve.questions import Questions
from tests.support.engine import Engine, pair, said, told

GOAL = {"objectives": [{"class": 1, "at_least": 0.8}]}


def drift_in_the_list(engine):
    return overview(engine.view(), "5m")["models"][0]["drift_summary"]


def test_the_list_marks_scores_that_drift_and_names_the_class_that_is_gone():
    engine = Engine().send(*(pair(n % 2, n % 2, score=0.1 + 0.8 * (n % 2)) for n in range(2000)))
    engine.wait(HOUR).send(*(pair(n % 2, n % 2, score=0.45 + 0.1 * (n % 2)) for n in range(500)))
    assert "scores have moved" in drift_in_the_list(engine)
    engine = Engine().send(*(pair("a", each) for each in "aaaaaabbbc" * 300))
    engine.wait(HOUR).send(*(pair("a", each) for each in "aaaaaaaabb" * 100))
    assert drift_in_the_list(engine) == "c is no longer predicted. It was 10% of the predictions."


def test_a_judge_that_was_checked_three_times_has_a_wide_interval():
    engine = Engine(join={}, judges=["llm"], fields={"reviewer": "by"})
    engine.send(*(said(n, 1) for n in range(3)))
    engine.send(*(told(n, 1, by=who) for n in range(3) for who in ("llm", "person")))
    [judge] = engine.detail()["judged"]["judges"]
    assert judge["accuracy"] == 1 and judge["accuracy_lower"] < 0.45


def test_every_tie_is_listed():
    engine = Engine(join={"vote": True}, examples=True, fields={"reviewer": "by"})
    engine.send(*(said(n, 1) for n in range(25)))
    engine.send(*(told(n, answer, by=answer) for n in range(25) for answer in (0, 1)))
    assert len(engine.wait(MINUTE).detail()["agreement"]["disputed_ids"]) == 25


def test_no_threshold_comes_from_one_positive_and_a_target_has_only_one():
    engine = Engine(**GOAL).send(pair(1, 1, score=0.9), *[pair(0, 0, score=0.1)] * 50)
    assert "met_by" not in engine.detail()["objectives"][0]
    rng = random.Random(0)
    for minute in range(60):
        answers = [rng.random() < 0.4 for _ in range(100)]
        scores = [min(1, max(0, rng.gauss(0.3 + 0.4 * each, 0.12))) for each in answers]
        cut = 0.5 if minute < 40 else 0.75
        engine.send(*(pair(a, s > cut, score=s) for a, s in zip(answers, scores, strict=True)))
        engine.wait(MINUTE)
    found = engine.detail(live=Chosen(None, {}))
    assert found["objectives"][0]["met_by"] == found["breaches"][0]["met_by"]


def test_a_ratio_that_is_unknown_in_the_window_is_not_drawn():
    engine = Engine(join={"sampled": True}).send(*(said(n, 0) for n in range(99))).wait(10 * MINUTE)
    engine.send(*(pair(1, 1, id=f"later {n}") for n in range(500))).wait(MINUTE)
    found = engine.detail("1h", live=Chosen(None, {}))
    assert found["ratios"]["accuracy"] is None and found["trend"]["points"]
    assert {(each["accuracy"], each["precision"]) for each in found["trend"]["points"]} == {
        (None, 1)
    }


def test_after_a_change_of_zone_the_page_shows_the_history_that_it_can():
    engine = Engine(history={"hours": "2d"})
    for _ in range(6):
        engine.send(pair(1, 1)).wait(DAY)
    engine.reload(history={"hours": "2d", "timezone": "Asia/Tokyo"})
    found = Questions(engine.loop).periods({"model": "default", "since": "90d"}, Grant(frozenset()))
    assert found["periods"] and "Asia/Tokyo" in found["left_out"]


def test_a_forgotten_model_that_the_config_names_has_no_events():
    engine = Engine(models={"default": GOAL}).send(pair(1, 1))
    engine.loop.forget(["default"], False)
    assert [each["has_events"] for each in overview(engine.wait(0).view(), "5m")["models"]] == [
        False
    ]
