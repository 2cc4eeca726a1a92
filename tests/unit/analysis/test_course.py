import numpy as np
import pytest
from pytest import approx

from recalld.analysis.objectives.cusum import NO_SHIFT, DetectorState, Rule, margin_for
from recalld.analysis.objectives.trials import Trials
from recalld.analysis.summary.overview import overview
from recalld.config.values import MINUTE
from recalld.state.store.codec import pack
from recalld.state.store.format3 import OldModel, upgraded_model
from tests.support.courses import DAY, courses, lasting, minutes_to_open, spans_of
from tests.support.engine import Engine, pair


@pytest.mark.slow
@pytest.mark.parametrize("hourly, weight", [(6, 1), (500, 1), (500, 20)])
def test_a_breach_ends_about_as_soon_as_it_opened_and_the_next_drop_pages(hourly, weight):
    opened, closed, again = courses(hourly, 0.4, 30, weight)
    assert closed <= 2 * opened and again >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("to", [0.4, 0.72])
def test_a_lasting_drop_is_one_breach(to):
    assert lasting(20, to, 20) >= 0.9


def test_a_rise_that_stays_under_the_target_ends_nothing_and_a_further_fall_is_said():
    rng = np.random.default_rng(0)
    [span] = spans_of(rng, 500, [(DAY, 0.85), (DAY, 0.2), (DAY, 0.65), (DAY, 0.85)])
    assert span.end == approx(3 * DAY + 15, abs=15) and span.deeper is None
    [span] = spans_of(rng, 500, [(DAY, 0.85), (DAY, 0.65), (DAY, 0.3)])
    assert span.deeper == (approx(2 * DAY + 10, abs=10), approx(0.3, abs=0.12))


def minutes(engine, count, recalls, **more):
    for _ in range(count):
        events = [
            pair(c, c if n < 20 * r else "z", **more) for c, r in recalls.items() for n in range(20)
        ]
        engine.send(*events).wait(MINUTE)
    return engine


GOALS = [
    {"class": "a", "at_least": 0.8},
    {"class": "b", "at_least": 0.8},
    {"class": "a", "max_drop": 0.2},
    {"metric": "accuracy", "at_least": 0.8},
    {"class": "a", "at_least": 0.8, "segment": "site"},
]


def alerting(engine):
    found = engine.metrics()
    every = found.matching("incident") + found.matching("segment_incident")
    return [(each.labels["metric"], each.labels["class"]) for each in every]


@pytest.mark.slow
def test_one_drop_is_one_incident_until_its_last_breach_ends():
    engine = minutes(Engine(objectives=GOALS, segments={"site": "s"}), 10, {"a": 0.9, "b": 0.9})
    seen = [alerting(minutes(engine, 1, {"a": 0.2, "b": 0.6})) for _ in range(12)]
    assert engine.metrics().sum("objective_breached") == 4
    assert seen[0] == [] and all(each in ([], [("recall", "a")]) for each in seen)
    assert alerting(minutes(engine.save().restart(), 10, {"a": 1, "b": 0.6})) == [("recall", "a")]
    assert alerting(minutes(engine, 15, {"a": 1, "b": 1})) == []


def test_a_later_drop_in_another_class_is_an_incident_of_its_own():
    engine = minutes(Engine(objectives=GOALS[:2]), 30, {"a": 0.2, "b": 0.9})
    assert alerting(minutes(engine, 6, {"a": 0.2, "b": 0.2})) == [("recall", "a"), ("recall", "b")]


@pytest.mark.slow
def test_a_deeper_breach_says_so():
    engine = minutes(minutes(Engine(objectives=GOALS[:1]), 30, {"a": 0.6}), 10, {"a": 0.2})
    assert engine.metrics()("breach_deeper_ratio") == approx(0.2, abs=0.05)
    assert "got clearly deeper" in engine.breaches()[0]["summary"]


def test_a_breach_that_an_earlier_format_stored_open_ends_by_the_new_rule():
    engine = minutes(Engine(objectives=GOALS[:1]), 20, {"a": 0.2})
    [before] = engine.breaches()
    stored = engine.stored()
    for mark in stored.objectives[0].detector.marks:
        mark.recovery = mark.worsening = NO_SHIFT
    stored.objectives = upgraded_model(OldModel(objectives=stored.objectives)).objectives
    engine.store.put_model("default", *[engine.store.sequence()] * 2, pack(stored))
    [after] = minutes(engine.restart(), 5, {"a": 0.9}).breaches()
    assert after["start"] == before["start"] and after["end"]


@pytest.mark.slow
@pytest.mark.parametrize("hourly", [3_000, 50_000])
def test_a_budget_holds_where_bad_hours_and_not_chance_give_the_false_pages(hourly):
    def false_pages(margin):
        near_the_target = [(100 * DAY, 0.83)]
        return len(spans_of(np.random.default_rng(0), hourly, near_the_target, 1, margin))

    margin = margin_for(1000, 1)
    assert false_pages(0) >= 10 and false_pages(margin) <= 1
    assert minutes_to_open(hourly, 0.6, 20, 1, margin) <= minutes_to_open(hourly, 0.6, 20) + 4


@pytest.mark.parametrize("margin", [0, margin_for(1000, 1)])
def test_trials_are_enough_just_when_as_many_misses_would_reach_the_limit(margin):
    rule, said = Rule(None, 0.002, MINUTE, margin), set()
    for misses in range(1, 1000):
        state = DetectorState(learned=True, baseline=Trials(8e6, 8e6, 2e6, 2e6))
        rule.observe(state, 1, Trials(0, 0, misses, misses))
        said.add(enough := rule.has_enough(state, 1))
        assert enough == (state.evidence[0] >= 1), misses
    assert said == {False, True}


@pytest.mark.slow
def test_a_budget_raises_the_limits_with_the_fleet_and_lasts_through_a_restart(cli):
    def starts(**budget):
        engine = Engine(objectives=[{"at_least": 0.8}], **budget)
        engine.send(*(pair(c, c, model=f"m{n}") for n in range(40) for c in "abcde"))
        [breach] = minutes(engine, 20, {"a": 0.6}).breaches()
        assert engine.save().restart().breaches() == [breach]
        return breach["start"], overview(engine.view(), "all")["false_pages"]

    (early, many), (late, few) = starts(false_pages="off"), starts(false_pages=0.5)
    assert early < late and many == approx(0.3 * 201) and 0.25 < few <= 0.5
    config = {"models": {"a": {"classes": [1, 2, 3, 4], "objectives": [{"at_least": 0.8}]}}}
    assert "up to about 1 in all" in cli("check", "--offline", config=config).out
    config["false_pages"] = False
    assert "up to about 1.2 from the 4 series" in cli("check", "--offline", config=config).out
