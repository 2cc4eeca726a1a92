import json
import random
from itertools import permutations

import numpy as np
import pytest
import yaml
from sklearn.metrics import f1_score, precision_score

from recalld.config.load import parse_config
from recalld.config.values import DAY, HOUR, MINUTE, SECOND
from recalld.errors import ConfigError
from tests.support.engine import NOW, Engine, pair, said, told
from tests.support.programs import ROOT
from tests.support.simulation import ever_apart

SHADOW = {"join": {"horizon": "1d"}, "models": {"new": {"baseline": "old"}}}
CANARY = {"segments": {"v": "v"}, "baseline": {"segment": "v", "value": "v1"}}


def both(name, answer, new, old, **more):
    return [said(name, new, model="new"), said(name, old, model="old"), told(name, answer, **more)]


def many(*kinds):
    """Each kind is how many, the answer, and the two predictions."""
    rows = [row for times, *row in kinds for _ in range(times)]
    return [event for name, row in enumerate(rows) for event in both(name, *row)]


def score(told, metric="recall"):
    row = next(row for row in told["ratios"] if row["metric"] == metric)
    return row["wins"], row["losses"], row["ties"]


@pytest.mark.slow
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_order_of_the_three_records_and_restarts_are_no_matter(order):
    engine, events = Engine(**SHADOW), both(1, 1, 1, 0)
    for at in order:
        engine.send(events[at]).restart()
    assert score(engine.send(*events).compared()) == (1, 0, 0)
    assert engine.wait(MINUTE).send(told(1, 0)).metrics()("difference", metric="accuracy") == -1


def test_the_differences_are_scikit_learns_on_the_shared_ids_with_weights():
    rng = random.Random(1)
    rows = [(*(rng.choice("abc") for _ in range(3)), rng.choice([1, 5])) for _ in range(300)]
    events = [e for n, (a, new, old, w) in enumerate(rows) for e in both(n, a, new, old, w=w)]
    events += [pair("a", "a", model="new", id=f"easy{n}") for n in range(200)]
    metrics = Engine(**SHADOW, fields={"weight": "w"}).send(*events).metrics()
    answers, new, old, weights = zip(*rows, strict=True)
    for labels, formula, more in (
        ({"metric": "macro_f1"}, f1_score, {}),
        ({"metric": "precision", "class_": "b"}, precision_score, {"labels": ["b"]}),
    ):
        ours, theirs = (
            formula(answers, each, average="macro", sample_weight=weights, **more)
            for each in (new, old)
        )
        assert metrics("difference", **labels) == pytest.approx(ours - theirs)


def test_a_ratio_that_rests_on_defaults_waits_for_both_horizons():
    engine = Engine(**SHADOW | {"join": {"horizon": "1h", "default_answer": 0}})
    engine.send(said(1, 1, model="new"), said(2, 1, model="new")).wait(10 * SECOND)
    engine.send(said(1, 1, model="old"), said(2, 0, model="old"), told(1, 1))
    waiting = engine.compared(metric="precision")
    assert (waiting["difference"], waiting["known_from"]) == (None, "2025-11-02T01:00:00Z")
    assert engine.metrics()("difference", metric="recall", class_="1") == 0
    assert (
        engine.wait(HOUR - 5 * SECOND).metrics()("difference", metric="precision", class_="1")
        is None
    )
    assert engine.wait(MINUTE).metrics()("difference", metric="precision", class_="1") == -0.5
    assert engine.wait(DAY).metrics()("limit_used", limit="waiting") == 0


@pytest.mark.slow
def test_a_harmful_release_is_not_called_better_before_its_false_alarms_are_in():
    engine = Engine(**CANARY, join={"horizon": "1h", "default_answer": 0})
    for minute in range(100):
        for version, alarms in (("v1", 2), ("v2", 6))[: 1 + (minute >= 30)]:
            names = [f"{version} {minute} {n}" for n in range(8 + alarms)]
            engine.send(
                *(said(name, 1, v=version) for name in names),
                *(told(name, 1) for name in names[:8]),
            )
        difference = engine.wait(MINUTE).metrics()(
            "segment_difference", metric="precision", class_="1"
        )
        assert difference is None if minute < 90 else difference == pytest.approx(8 / 14 - 0.8)


def test_a_canary_is_compared_only_over_the_time_in_which_both_ran():
    engine = Engine(**CANARY).send(*[pair(1, 0, v="v1")] * 100).wait(MINUTE)
    assert "never ran" in engine.send(pair(1, 1, v="v2")).compared("default")["summary"]
    engine.send(pair(1, 1, v="v1")).wait(HOUR).send(*[pair(1, 0, v="v2")] * 50)
    engine.wait(MINUTE).save().restart()
    for window in ("all", "24h"):
        told = engine.compared("default", window=window)
        assert (told["kind"], told["difference"], told["pairs"], told["baseline_pairs"]) == (
            "unpaired",
            0,
            1,
            1,
        )
    assert "'v1' has no pairs in 5m" in engine.compared("default", window="5m")["summary"]


def test_the_time_in_which_two_models_both_ran_stays_exact_as_it_ages():
    engine = Engine(models={"new": {"baseline": "old"}})
    for minute in range(90):
        ran = ["old", "new"][: 1 + (31 <= minute < 61)]
        engine.send(*(pair(1, len(ran) - 1, model=model) for model in ran)).wait(MINUTE)
    told = engine.wait(9 * DAY).send(pair(1, 0, model="old")).save().restart().compared()
    assert (told["difference"], told["pairs"], told["baseline_pairs"]) == (0, 30, 30)


def test_models_with_no_shared_ids_are_unpaired_and_other_classes_get_a_note():
    engine = Engine(**SHADOW)
    engine.send(
        *(
            pair(a, a, model=m, id=m + a)
            for m, classes in (("new", "abc"), ("old", "ab"))
            for a in classes
        )
    )
    told = engine.send(pair("c", "a", model="new")).compared()
    assert (told["kind"], told["metric"], told["difference"]) == ("unpaired", "accuracy", 0)
    assert "not on 'c'" in told["notes"][0]


def test_sampled_answers_are_scaled_by_both_predictions():
    engine = Engine(**SHADOW | {"join": {"sampled": True}})
    events = many((10, 1, 1, 1), (10, 1, 1, 0), (80, 1, 0, 0))
    engine.send(*(e for e in events if "answer" not in e or e["id"] < 12 or e["id"] == 99))
    assert engine.metrics()("difference", metric="recall", class_="1") == pytest.approx(0.1)


def test_wins_losses_and_their_ids_are_shown_from_either_side():
    engine = Engine(**SHADOW, examples=True).send(*many((2, 1, 1, 0), (1, 1, 0, 1), (4, 1, 1, 1)))
    for model, baseline, wanted in (("new", "old", (2, 1, 4)), ("old", "new", (1, 2, 4))):
        told = engine.wait(MINUTE).compared(model, baseline=baseline)
        assert (score(told), len(told["examples"]["wins"])) == (wanted, wanted[0])
    assert [each["id"] for each in told["examples"]["wins"]] == ["2"]


@pytest.mark.slow
@pytest.mark.parametrize("paired", [True, False])
def test_equal_models_are_seldom_called_different_and_a_real_gain_is_found(paired):
    assert np.mean(ever_apart(0.88, 0.88, paired, runs=12)) <= 0.05
    assert np.mean(ever_apart(0.93, 0.88, paired, runs=6)) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kinds", "flags", "status", "words"),
    [
        (
            [(60, 1, 1, 0), (10, 1, 0, 1), (900, 1, 1, 1)],
            (),
            0,
            "new is better than old on recall of 1",
        ),
        ([(10, 1, 1, 0), (60, 1, 0, 1), (900, 1, 1, 1)], (), 3, "new is worse than old"),
        (
            [(10, 1, 1, 0), (60, 1, 0, 1), (900, 1, 1, 1)],
            ("--margin", "10%"),
            0,
            "no worse than old",
        ),
        ([(12, 1, 1, 0), (8, 1, 0, 1), (200, 1, 1, 1)], (), 4, "more answers would decide it"),
        ([(1, 1, 1, 0)], ("--class", "cat"), 2, "has no class 'cat'"),
        ([(1, 1, 1, 0)], ("--baseline", "odl"), 2, "The nearest is 'old'"),
    ],
)
def test_the_exit_status_gates_a_release(cli, tmp_path, kinds, flags, status, words):
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, many(*kinds))))
    done = cli("compare", "new", "e.jsonl", "--baseline", "old", *flags, config={"join": {}})
    assert done.status == status and words in done.out + done.err


@pytest.mark.slow
def test_as_many_more_answers_as_it_asks_for_decide_it():
    kinds = [(12, 1, 1, 0), (8, 1, 0, 1), (200, 1, 1, 1)]
    times = 1 + Engine(**SHADOW).send(*many(*kinds)).compared()["more_answers"] / 220
    for factor, verdict in ((0.8, "undecided"), (1.1, "better")):
        more = [(round(n * times * factor), *rest) for n, *rest in kinds]
        assert Engine(**SHADOW).send(*many(*more)).compared()["verdict"] == verdict


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"models": {"a": {"baseline": "a"}}}, "its own baseline"),
        ({"models": {"a": {"baseline": "b"}, "b": {"baseline": "a"}}}, "a -> b -> a"),
        ({"baseline": {"segment": "v", "value": "1"}}, "not one of `segments`"),
        ({"baseline": {"segment": "v"}}, "segment: NAME, value: VALUE"),
        ({"baseline": "a", "multilabel": True}, "multilabel"),
    ],
)
def test_a_wrong_baseline_is_refused(config, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(config)


def test_a_baseline_that_was_never_seen_draws_a_warning_with_the_nearest_name():
    engine = Engine(**SHADOW).send(pair(1, 1, model="new"), pair(1, 1, model="olde"))
    assert "never been seen. The nearest is 'olde'" in " ".join(
        engine.detail(model="new")["warnings"]
    )


def test_the_example_config_compares_a_shadow_and_a_canary():
    engine = Engine(**yaml.safe_load((ROOT / "config" / "shadow.yaml").read_text()))
    engine.send(
        said("p1", "fraud", model="fraud-v8"),
        said("p1", "legit", model="fraud-v7"),
        told("p1", "legit"),
    )
    engine.send(
        *(
            pair("spam", p, model="spam", version=v, timestamp=NOW)
            for v, p in (("v1", "ham"), ("v2", "spam"))
        )
    )
    metrics = engine.metrics()
    assert metrics("difference", model="fraud-v8", baseline="fraud-v7", metric="accuracy") == -1
    assert metrics("segment_difference", value="v2", baseline="v1", metric="accuracy") == 1
