import json
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from recalld.analysis.summary.detail import Chosen
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.examples import KEPT
from recalld.state.store.opening import open_store
from tests.support.engine import NOW, Engine, pair, said, told
from tests.support.simulation import onset_errors

CONFIG = {
    "segments": {"country": "country", "app": "app"},
    "examples": True,
    "objectives": [{"class": "fraud", "at_least": 0.8}],
}
USUAL = {"US": (0.5, 0.92), "DE": (0.3, 0.92), "BR": (0.2, 0.65)}
ONSET = NOW + 10 * HOUR


def traffic(*stretches, seed=0, start=NOW):
    """Each stretch is hours, and by country a share of the traffic and a recall. 600 an hour."""
    rng, events = np.random.default_rng(seed), []
    for hours, countries in stretches:
        shares = [share for share, _ in countries.values()]
        for country in rng.choice(list(countries), hours * 600, p=shares).tolist():
            app = "web" if rng.random() < 0.9 else "ios"
            found = rng.random() < countries[country][1]
            about = {"id": f"p{len(events)}", "timestamp": start + len(events) * 6000}
            events.append(
                pair("fraud", "fraud" if found else "ok", country=country, app=app, **about)
            )
    return events


def after(events, at_once=100_000, store=None, **config):
    engine = Engine(store, **CONFIG | config)
    for first in range(0, len(events), at_once):
        engine.now = (some := events[first : first + at_once])[-1]["timestamp"]
        engine.send(*some)
    return engine


def milliseconds(text):
    return datetime.fromisoformat(text).timestamp() * 1000


@pytest.mark.slow
def test_the_onset_is_within_a_median_of_eight_minutes():
    assert np.median(np.abs(onset_errors(per_hour=500, to=0.7, runs=40))) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_segment_that_broke_leads_and_not_the_one_that_was_always_bad(seed):
    events = traffic((10, USUAL), (2, USUAL | {"DE": (0.3, 0.4)}), seed=seed)
    [found] = after(events).breaches()
    assert [(each["segment"], each["value"]) for each in found["where"]] == [("country", "DE")]
    assert abs(milliseconds(found["onset"]) - ONSET) < 15 * MINUTE
    hits = np.array([event["prediction"] == "fraud" for event in events])
    since = np.array([event["timestamp"] >= milliseconds(found["onset"]) for event in events])
    assert (found["before"], found["during"]) == pytest.approx(
        (hits[~since].mean(), hits[since].mean())
    )
    assert [(c["answer"], c["prediction"]) for c in found["confusions"]] == [("fraud", "ok")]


@pytest.mark.slow
def test_a_change_of_mix_is_told_from_a_drop_everywhere():
    moved = {"US": (0.15, 0.92), "DE": (0.05, 0.92), "BR": (0.8, 0.65)}
    [mix] = after(traffic((10, USUAL), (3, moved))).breaches()
    assert (mix["cause"], mix["where"], mix["mix"][0]["value"]) == ("mix", [], "BR")
    assert "mix of traffic changed" in mix["summary"]
    assert mix["diagnosis"] == "mix" and "country BR" in mix["next_step"]
    lower = {country: (share, recall - 0.17) for country, (share, recall) in USUAL.items()}
    [everywhere] = after(traffic((10, USUAL), (3, lower))).breaches()
    assert everywhere["where"] == [] and "No segment stands out" in everywhere["summary"]


@pytest.mark.slow
def test_a_new_version_is_named_as_new_though_the_onset_is_late():
    for seed in range(12):
        release = {"v1": (0.7, 0.89), "v2": (0.3, 0.1)}
        events = traffic((5, {"v1": (1, 0.89)}), (1, release), seed=seed, start=NOW + 7000 * seed)
        events[2960] |= {"country": "v2", "prediction": "ok"}  # four minutes before the rest
        [found] = after(events).breaches()
        assert [(each["value"], each["before"]) for each in found["where"]] == [("v2", None)]


@pytest.mark.slow
def test_a_rare_hard_value_that_takes_over_is_a_change_of_mix_whatever_its_few_pairs_showed():
    for seed in range(8):
        usual, now = ({"US": (1 - share, 0.9), "BR": (share, 0.4)} for share in (0.002, 0.97))
        [found] = after(traffic((8, usual), (1, now), seed=seed)).breaches()
        assert (found["cause"], found["mix"][0]["value"]) == ("mix", "BR")


def test_one_batch_of_answers_has_no_rate():
    engine = Engine(objectives=[{"class": 1, "at_least": 0.8}], windows=[])
    usual = [pair(1, 1)] * 90 + [pair(1, 0)] * 10 + [pair(0, 0)] * 200
    for _ in range(5):
        engine.send(*usual).wait(DAY)
    engine.send(*[pair(1, 1)] * 90, *[pair(1, 0)] * 150, *[pair(0, 0)] * 60).wait(2 * MINUTE)
    [found] = engine.breaches()
    assert found["diagnosis"] == "answers" and "an hour" not in found["next_step"]


def test_a_segments_recall_is_of_the_classes_that_it_has():
    events = [pair("a", "a" if n < 89 else "bcdef"[n % 5], site="x") for n in range(100)]
    [row] = Engine(segments={"site": "site"}).send(*events).detail()["segments"]
    assert (row["recall"], row["precision"]) == (0.89, 1)


def test_a_new_value_and_a_cross_of_two_fields_can_lead():
    [new] = after(traffic((10, USUAL), (2, {"FR": (1, 0.6)}))).breaches()
    assert (new["where"][0]["value"], new["where"][0]["before"]) == ("FR", None)
    events = traffic((14, {"US": (0.5, 0.86), "DE": (0.5, 0.86)}))
    for at, event in enumerate(events):
        event["app"] = "ios" if at % 2 else "web"
        if at > 6000 and (event["country"], event["app"]) == ("DE", "ios"):
            event["prediction"] = "ok"
    [found] = after(events, segments=CONFIG["segments"] | {"both": "[country, app]"}).breaches()
    assert (found["where"][0]["segment"], found["where"][0]["value"]) == ("both", "DE / ios")


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [300, 100_000])
def test_an_ended_breach_keeps_its_explanation_and_examples_as_the_past_grows_coarse(at_once):
    events = traffic((10, USUAL), (1, USUAL | {"DE": (0.3, 0.1)}), (20, USUAL))
    engine = after(events, at_once).wait(MINUTE)
    [before] = engine.breaches()
    engine.wait(20 * DAY).send(pair("fraud", "fraud")).wait(MINUTE).save().restart()
    [found] = engine.breaches()
    assert found["end"] and found["where"][0]["value"] == "DE" and found["during"] < 0.67
    assert (found["onset"], found["during"], found["examples"]) == (
        before["onset"],
        before["during"],
        before["examples"],
    )
    missed = {event["id"] for event in events[5900:6700] if event["prediction"] == "ok"}
    assert len(found["examples"]) == KEPT and {each["id"] for each in found["examples"]} <= missed
    assert len(engine.view().model("default").examples) <= 2 * KEPT
    assert engine.wait(11 * DAY).breaches()[0]["examples"] == []


def test_an_example_has_its_fields_through_the_join_and_goes_when_it_is_corrected():
    engine = Engine(join={}, examples=True, segments={"site": "site"}, score_scale=[0, 100])
    engine.send(said("a", 0, score=20, site="eu"), said("b", 0)).restart().send(
        told("a", 1), told("b", 1)
    )
    engine.wait(MINUTE).send(told("b", 0))
    assert engine.detail(live=Chosen(None, {}))["examples"] == [
        {
            "id": "a",
            "time": "2025-11-02T00:00:00Z",
            "answer": "1",
            "prediction": "0",
            "score": 20,
            "segments": {"site": "eu"},
        }
    ]


def test_ids_are_kept_only_when_asked_never_exported_and_forgotten(cli):
    events = traffic((1, {"US": (1, 0.2)}))
    assert after(events, examples=False).breaches()[0]["examples"] == []
    with closing(open_store("s.db")) as store:
        engine = after(events, store=store).save().send(pair("fraud", "ok", id="p9999"))
        assert engine.breaches()[0]["examples"][0]["id"] == "p9999"
        assert "p9999" not in engine.metrics().text
    assert cli("state", "forget", "default", "--state", "s.db").status == 0
    with closing(open_store("s.db")) as store:
        assert (
            Engine(store, **CONFIG).send(pair(1, 1)).detail(live=Chosen(None, {}))["examples"] == []
        )


def test_the_alerts_series_carry_the_onset_the_ratio_and_the_leading_segment():
    engine = after(traffic((10, USUAL), (2, USUAL | {"DE": (0.3, 0.4)})))
    [found], metrics = engine.breaches(), engine.metrics()
    assert metrics("breach_onset_timestamp_seconds") * 1000 == milliseconds(found["onset"])
    assert metrics("breach_ratio") == found["during"]
    assert metrics("breach_explained_ratio", value="DE") == found["where"][0]["explains"]


@pytest.mark.slow
def test_backtest_explains_each_breach_with_its_own_examples(cli, tmp_path):
    broken = [(2, USUAL | {name: (USUAL[name][0], 0.2)}) for name in ("DE", "US")]
    events = traffic((6, USUAL), broken[0], (6, USUAL), broken[1], (6, USUAL))
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, reversed(events))))
    found = json.loads(cli("backtest", "e.jsonl", "--format", "json", config=CONFIG).out)
    assert [each["where"][0]["value"] for each in found] == ["DE", "US"]
    for each in found:
        assert len(each["examples"]) >= 10
        assert all(each["onset"] <= example["time"] < each["end"] for example in each["examples"])
    assert "country DE explains" in cli("backtest", "e.jsonl", config=CONFIG).out
