import json
import random

import numpy as np
import pytest
from pytest import approx

from recalld.config.load import parse_config
from recalld.config.values import DAY, MINUTE
from recalld.errors import ConfigError
from tests.support import judging
from tests.support.engine import NOW, Engine, said, told
from tests.support.judging import JUDGED, JudgedTeam, days_of, has_moved, right
from tests.support.reviewing import open_ids, recall_of, simulated_pool

POOL = simulated_pool(np.random.default_rng(0), positives=0.5)
POOL = POOL[0], POOL[2] > 0.75, POOL[2]
CELLS = {(1, 1): (800, 20, 20), (1, 0): (200, 20, 5), (0, 0): (900, 30, 1), (0, 1): (100, 50, 40)}
"""By prediction and verdict: their number, how many people check, and how many they say are 1."""
TP, FN = 800 + 200 * 5 / 20, 900 / 30 + 100 * 40 / 50


def checked(judge="llm-v1", prefix="", **more):
    events = []
    for (prediction, verdict), (made, people, positive) in CELLS.items():
        for n in range(made):
            name = f"{prefix}{prediction}{verdict}-{n}"
            events += [said(name, prediction, **more), told(name, verdict, by=judge)]
            events += [told(name, int(n < positive), by="ann")] * (n < people)
    return events


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_each_verdict_is_a_stratum_whatever_the_order_of_arrival(seed):
    events, engine = checked(site="eu"), Engine(**JUDGED, segments={"site": "site"})
    random.Random(seed).shuffle(events)
    for at in range(0, len(events), 700):
        engine.send(*events[at : at + 700])
        if at == 1400:
            engine.save().restart()
    metrics = engine.send(*events[:500]).metrics()
    for name in ("recall", "segment_recall"):
        assert metrics(name, class_="1") == approx(TP / (TP + FN))
    assert metrics("recall", class_="1", window="5m") == approx(TP / (TP + FN))
    assert engine.history(**{"class": "1"})[0]["recall"] == approx(TP / (TP + FN))
    assert metrics("judged_recall", class_="1") == approx(800 / 900)
    assert metrics("judge_accuracy") == approx((800 + 150 + 870 + 80) / 2000)
    assert metrics("judge_recall", class_="1") == approx(880 / (TP + FN))
    assert (metrics("samples"), metrics("pairs_total"), metrics("corrected_total")) == (120, 120, 0)
    assert "ann" not in metrics.text.replace("cannot", "") and "llm-v1" not in metrics.text


def test_a_judge_alone_gives_only_uncorrected_ratios_and_says_how_to_begin(cli, tmp_path):
    events = [each for each in checked() if each.get("by") != "ann"]
    told = Engine(**JUDGED).send(*events).detail()
    assert told["ratios"]["recall"] is told["ratios"]["precision"] is None
    assert told["judged"]["model"]["recall"] == approx(800 / 900) and told["class"] == "1"
    assert "only the judge 'llm-v1'" in told["warnings"][0] and "To begin" in told["warnings"][0]
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events)))
    for form in ("table", "html"):
        shown = cli("report", "e.jsonl", "--format", form, config=JUDGED)
        assert shown.status == 0 and "uncorrected" in shown.out and "0.889" in shown.out


def test_where_people_check_only_disputes_the_ratios_are_left_out():
    events = [e for e in checked() if not (e.get("by") == "ann" and e["id"][0] == e["id"][1])]
    told = Engine(**JUDGED).send(*events).detail()
    assert told["ratios"]["recall"] is None
    assert "for which the judge 'llm-v1' said '0'" in " ".join(told["warnings"])


def test_judged_predictions_stand_for_those_that_the_judge_did_not_see():
    engine = Engine(**JUDGED).send(*checked(), *(said(f"u{n}", 0) for n in range(2000)))
    assert engine.metrics()("recall", class_="1") == approx(TP / (TP + 3 * FN))


def test_a_new_judge_has_its_own_strata():
    engine = Engine(**JUDGED).send(*checked())
    later = checked("llm-v2", "later")
    engine.send(*(each for each in later if each.get("by") != "ann"))
    assert engine.metrics()("recall", class_="1") is None
    assert "'llm-v2'" in engine.detail()["warnings"][0]
    told = engine.send(*later).detail()
    assert told["ratios"]["recall"] == approx(TP / (TP + FN))
    assert [(j["judge"], j["checked"]) for j in told["judged"]["judges"]] == [
        ("llm-v1", 120),
        ("llm-v2", 120),
    ]


def test_a_shadow_and_its_comparison_follow_the_verdicts_and_their_corrections():
    events = checked(model="old")
    events += [each | {"model": "new"} for each in events if "prediction" in each]
    wrong = [e | {"answer": 1, "timestamp": NOW - 1} for e in events if e.get("by") == "llm-v1"]
    engine = Engine(**JUDGED, models={"new": {"baseline": "old"}})
    random.Random(0).shuffle(events)
    for some in (wrong, events[:3000], events[3000:]):
        engine.send(*some)
    found = engine.compared()
    assert found["kind"] == "paired"
    assert (found["ratio"], found["baseline_ratio"]) == approx([TP / (TP + FN)] * 2)
    assert engine.metrics()("judged_recall", model="new", class_="1") == approx(800 / 900)


def test_a_verdict_that_is_no_class_or_has_no_id_is_refused_and_harms_nothing():
    engine = Engine(**JUDGED, classes=[0, 1]).send(said(1, 1), told(1, 1), told(1, 0, by="LLM-v1"))
    engine.send(
        told(1, "I cannot tell", by="llm-v1"), {"answer": 0, "prediction": 1, "by": "llm-v1"}
    )
    metrics = engine.metrics()
    assert metrics.refused() == {"unknown_class": 1, "missing_field": 1}
    assert (metrics("accuracy"), metrics("judged_accuracy")) == (1, 0)


def test_the_number_of_judges_is_bounded():
    events = [e for n in range(50) for e in (said(n, 1), told(n, 1, by=f"llm-{n}"))]
    engine = Engine(**JUDGED).send(*events[:30]).restart().send(*events[30:])
    judges = engine.detail()["judged"]["judges"]
    assert len(judges) == 21 and judges[0] | {"judge": "(other)", "verdicts": 30} == judges[0]


@pytest.mark.parametrize(
    "config, words",
    [
        ({"judges": ["a"], "join": {}}, "`judges` needs `fields.reviewer`"),
        ({"join": {"vote": True}}, "`join.vote` needs `fields.reviewer`"),
        (JUDGED | {"join": "off"}, "`judges` needs `join`"),
        (JUDGED | {"join": {"default_answer": 0}}, "remove `join.default_answer`"),
        (JUDGED | {"multilabel": True}, "does not apply under `multilabel`"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(config)


@pytest.mark.slow
def test_a_good_judge_narrows_the_interval_and_it_still_holds():
    def runs(judge):
        found = [judging.estimated(seed, POOL, 2000, 300, judge)[0] for seed in range(40)]
        return np.array([(each["recall_lower"], each["recall_upper"]) for each in found]).T

    (lower, upper), useless = runs(right(0.97)), runs(right(0.5))
    assert np.mean((lower <= recall_of(*POOL[:2])) & (recall_of(*POOL[:2]) <= upper)) >= 0.9
    assert np.mean(upper - lower) < 0.75 * np.mean(useless[1] - useless[0])


@pytest.mark.slow
def test_a_worse_judge_is_flagged_and_breaches_nothing_but_a_drop_that_it_misses_does():
    steady, flags = (8, POOL, right(0.95), "llm-v1"), []
    engine = days_of(
        1, [steady, (4, POOL, right(0.7), "llm-v1")], watch=lambda e: flags.append(has_moved(e))
    )
    assert not any(flags[:8]) and any(flags[8:]) and not engine.breaches()
    worse = POOL[0], POOL[2] > 0.995, None
    [breach] = days_of(1, [steady, (4, worse, lambda rng, _, said: said, "llm-v1")]).breaches()
    assert breach["during"] == approx(recall_of(*worse[:2]), abs=0.1)


@pytest.mark.slow
def test_picks_go_where_the_judge_disputes_and_keep_to_the_budget():
    team = JudgedTeam(0, right(0.95), per_day=100).run(POOL, 6)
    metrics = team.engine.metrics()
    assert metrics("picked_total") == approx(600, rel=0.12)
    assert metrics("unpicked_answers_total") == 0
    scores = team.scores()
    assert scores["recall"] == approx(team.true_recall(), abs=0.04)
    lessons = team.engine.loop.journal.state.snapshot.samplers["default"].lessons
    assert sum(each.pairs for (kind, _), each in lessons.items() if kind.agrees is False) > 150


def test_a_pick_waits_for_its_verdict_for_a_bounded_time_through_a_restart():
    review = {"per_day": 10**6, "wait": "2m", "show": ["text"]}
    engine = Engine(**JUDGED, review=review, models={"old": {}, "new": {"baseline": "old"}})
    engine.send(*(said(n, 1, text="hi", model=m) for n in "ab" for m in ("old", "new")))
    assert open_ids(engine, "old") == []
    assert open_ids(engine.send(told("a", 0, by="llm-v1")), "old") == ["a"]
    assert open_ids(engine.restart().wait(MINUTE), "old") == ["a"]
    assert sorted(open_ids(engine.wait(2 * MINUTE), "old")) == ["a", "b"]
    assert engine.store.picks.open("old", 1)[0].listed()["show"] == {"text": "hi"}
    metrics = engine.send(told("a", 1, by="ann"), told("b", 1, by="ann")).wait(4 * DAY).metrics()
    assert [metrics("samples", model=model) for model in ("old", "new")] == [2, 2]
    assert metrics.sum("pending") == metrics("reviews_open") == 0
