import numpy as np
import pytest
from pytest import approx

from recalld.config.values import DAY, HOUR, MINUTE
from tests.support import planting
from tests.support.engine import NOW, Engine, pair, said, told
from tests.support.planting import PLANTS, planted

RNG = np.random.default_rng(0)
ANSWERS = RNG.random(20_000) < 0.3
SCORES = planting.expit(2.5 * (RNG.normal(2.5 * ANSWERS) - 1.25))
POOL = ANSWERS, SCORES >= 0.5, SCORES
GOAL = {"class": 1, "at_least": 0.8, "step": "10m"}


@pytest.mark.slow
@pytest.mark.parametrize("join", [False, True])
@pytest.mark.parametrize("plant", PLANTS, ids=lambda plant: plant.__name__)
def test_each_kind_of_fault_is_told_from_the_others(plant, join):
    found = [each["diagnosis"] for each in planted(1, POOL, plant, 0.3, 3000, join)]
    # Under `join`, a lost feed is seen for what it is, and is no breach.
    assert found[-1:] == ([] if join and plant is planting.lost_feed else [PLANTS[plant]])


def test_a_moved_threshold_comes_with_the_one_that_wins_the_target_back():
    [breach] = planted(1, POOL, planting.shifted_scores, 0.3, 3000)
    later = (
        planting.shifted_scores(RNG, ANSWERS, SCORES, 0.5, 0.3)["scores"]
        >= breach["met_by"]["threshold"]
    )
    assert later[ANSWERS].mean() == approx(breach["target"], abs=0.03)
    assert ANSWERS[later].mean() == approx(breach["met_by"]["precision"], abs=0.03)
    evidence = {each["name"]: (each["before"], each["during"]) for each in breach["evidence"]}
    assert list(evidence) == ["precision", "roc_auc", "predicted_share", "answer_share"]
    assert evidence["roc_auc"] == approx((0.96, 0.96), abs=0.01)


def test_without_scores_a_moved_threshold_is_unknown_but_a_worse_model_is_not():
    assert (
        planted(1, POOL, planting.raised_threshold, 0.3, 3000, scored=False)[-1]["diagnosis"]
        == "unknown"
    )
    assert (
        planted(1, POOL, planting.unseen_positives, 0.5, 3000, scored=False)[-1]["diagnosis"]
        == "model"
    )


def hours(engine, count, events):
    rng = np.random.default_rng(engine.now)
    for _ in range(count):
        drawn = rng.integers(len(SCORES), size=400).tolist()
        made = [
            e
            for n, at in enumerate(drawn)
            for e in events(f"{engine.now}-{n}", at, engine.now + n * 9000, rng)
        ]
        engine.now += HOUR
        engine.send(*made).wait(0)
    return engine


@pytest.mark.slow
def test_a_version_that_came_with_the_drop_is_named_even_after_days_and_a_restart():
    def version(name, lost):
        def events(_, at, time, rng):
            score = float(rng.choice(SCORES[:50]) / 3 if rng.random() < lost else SCORES[at])
            return [pair(bool(ANSWERS[at]), score >= 0.5, score=score, v=name, timestamp=time)]

        return events

    engine = hours(Engine(objectives=[GOAL], segments={"version": "v"}), 10, version("v1", 0))
    hours(hours(engine, 6, version("v2", 0.4)), 4, version("v1", 0))
    [breach] = engine.wait(9 * DAY).send(pair(1, 1)).wait(MINUTE).save().restart().breaches()
    assert breach["end"] and breach["diagnosis"] == "model"
    assert breach["next_step"].startswith("version v2 appeared at the onset")


@pytest.mark.slow
def test_changed_answers_name_who_gave_them_and_their_delay():
    def reviewer(name, delay, wrong):
        def events(key, at, time, rng):
            answer = bool(ANSWERS[at] ^ (rng.random() < wrong))
            return [
                said(key, bool(POOL[1][at]), score=SCORES[at], timestamp=time - delay),
                told(key, answer, by=name, timestamp=time),
            ]

        return events

    engine = Engine(objectives=[GOAL], join={}, fields={"reviewer": "by"})
    hours(hours(engine, 12, reviewer("ann", 10 * MINUTE, 0)), 6, reviewer("a vendor", 30_000, 0.2))
    [breach] = engine.save().restart().breaches()
    assert breach["diagnosis"] == "answers"
    for words in ("a vendor gave", "delay went from 10 minutes to 3", "The answer 1 went from"):
        assert words in breach["next_step"]
    metrics = engine.metrics()
    assert metrics("breach_diagnosis", diagnosis="answers") == 1 and "vendor" not in metrics.text


@pytest.mark.slow
def test_sampled_answers_are_diagnosed_through_their_weights():
    def sampled(cut):
        def events(key, at, time, rng):
            flagged = bool(SCORES[at] >= cut)
            seen = rng.random() < (0.8 if flagged else 0.3)
            return [
                said(key, flagged, score=SCORES[at], timestamp=time),
                *[told(key, bool(ANSWERS[at]), timestamp=time)] * seen,
            ]

        return events

    engine = hours(
        hours(Engine(objectives=[GOAL], join={"sampled": True}), 16, sampled(0.5)),
        12,
        sampled(0.93),
    )
    assert engine.breaches()[-1]["diagnosis"] == "threshold"


def test_a_model_that_is_bad_from_its_first_event_has_no_before():
    events = [pair(1, n % 2, timestamp=NOW - HOUR + n * 3000) for n in range(1000)]
    [breach] = Engine(objectives=[GOAL]).send(*events).breaches()
    assert (breach["before"], breach["confusions"], breach["diagnosis"]) == (None, [], "unknown")
