"""Under the plainest config, a ratio is right, or it is absent with a reason."""

import random

import numpy as np
import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from tests.support import late
from tests.support.engine import NOW, Engine, pair, said, told


def fed(stream, days, more=lambda at: {}, every=DAY, **config):
    engine = Engine(**{"join": {}, "windows": ["24h", "7d"]} | config)
    for _ in late.played(engine, stream, days, every, more):
        pass
    return engine


def holds(metrics, name, window="all", true=None, prefix="", **labels):
    labels |= {"window": window} | ({} if name == "accuracy" else {"class_": "1"})
    lower, upper = (metrics(f"{prefix}{name}_{end}", **labels) for end in ("lower", "upper"))
    return lower <= (true or late.truth()[name]) <= upper and upper - lower < 0.25


def reasons(metrics, window="all"):
    return {each.labels["reason"] for each in metrics.matching("ratio_unknown", window=window)}


def test_answers_that_are_missing_at_random_leave_the_plain_counts_as_they_are():
    stream = late.drawn(4, "40% at random", "a minute", "a daily cycle")
    metrics = fed(stream, 4).metrics()
    seen = stream.answered <= NOW + 4 * DAY - HOUR
    hits = np.count_nonzero(seen & (stream.answer == 1) & (stream.prediction == 1))
    assert metrics("recall", class_="1") == hits / np.count_nonzero(seen & (stream.answer == 1))
    assert not metrics.matching("ratio_unknown") + metrics.matching("observed_recall")


def test_where_flagged_are_answered_more_only_their_precision_stands_until_the_config_says_why():
    stream = late.drawn(4, "all flagged, 30% of the rest", "a minute")
    engine = fed(
        stream,
        4,
        objectives=[late.GOAL],
        segments={"half": "half"},
        more=lambda at: {"half": at % 2},
    )
    metrics = engine.metrics()
    assert metrics("recall", class_="1") is metrics("accuracy") is None
    assert not metrics.matching("segment_recall", class_="1")
    assert holds(metrics, "precision") and metrics("observed_recall", class_="1") > 0.93
    assert reasons(metrics) == reasons(metrics, "24h") == {"uneven"}
    assert {row["recall"] for row in engine.history(**{"class": "1"})} == {None}
    [unknown] = metrics.matching("objective_unknown")
    assert "sampled: true" in unknown.labels["remedy"] and not metrics("objective_enough_data")
    detail = engine.detail()
    assert detail["objectives"][0]["state"] == "cannot be judged"
    assert len(detail["unknown"][0]["explanations"]) == 3

    metrics = engine.restart(join={"sampled": True}, objectives=[late.GOAL]).metrics()
    assert holds(metrics, "recall") and not reasons(metrics)
    assert not metrics("objective_breached")


def test_a_ratio_that_is_under_its_target_on_every_reading_still_breaches():
    stream = late.drawn(5, "all flagged, 30% of the rest", "a minute", drop=(3, 0.2))
    metrics = fed(stream, 5, objectives=[late.GOAL]).metrics()
    assert metrics("objective_breached") == 1 and not metrics.matching("objective_unknown")


def test_where_only_positives_are_reported_their_recall_stands_and_precision_is_not_1():
    engine = fed(late.drawn(3, "only positives", "a minute"), 3)
    metrics = engine.metrics()
    assert holds(metrics, "recall") and reasons(metrics) == {"only_positives"}
    assert (
        metrics("precision", class_="1") is metrics("accuracy") is metrics("f1", class_="1") is None
    )
    said = " ".join(engine.detail()["warnings"])
    assert "join: {default_answer: 0}" in said and "sampled" not in said


def test_complaints_alone_are_no_accuracy_of_0():
    engine = Engine(join={}).send(*(said(n, n % 2) for n in range(200)))
    metrics = engine.send(*(told(n, 1 - n % 2) for n in range(20))).metrics()
    assert metrics("accuracy") is None and reasons(metrics) == {"only_mistakes"}


@pytest.mark.slow
@pytest.mark.parametrize("time", ["answer", "prediction"])
def test_defaults_that_have_come_stand_for_those_that_wait(time):
    stream = late.drawn(10, "only positives", (0.3, 0.3), "triples")
    join = {"horizon": "5d", "default_answer": 0, "time": time}
    early = fed(stream, 4, join=join).metrics()
    assert early("precision", class_="1") is None and reasons(early) == {"defaults_wait"}
    assert holds(early, "recall")
    metrics = fed(stream, 10, join=join).metrics()
    for window in ("all", "7d"):
        assert all(holds(metrics, name, window) for name in ("precision", "accuracy", "recall"))
    assert metrics("observed_precision", class_="1") > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("time", ["answer", "prediction"])
@pytest.mark.parametrize("delays", [(1, 3), (3, 1)])
def test_unequal_delays_are_corrected_for_on_every_surface_and_through_a_restart(time, delays):
    stream = late.drawn(27, "all", delays, "triples", seed=4, a_day=400)
    stream = stream._replace(answered=np.minimum(stream.answered, stream.time + 13 * DAY))

    def more(at):
        return {"half": at % 2, "score": 0.2 + 0.6 * stream.prediction[at]}

    config = {"join": {"time": time}, "objectives": [late.GOAL], "segments": {"half": "half"}}
    engine = fed(stream, 22, more, **config)
    metrics = engine.metrics()
    for window in ("all", "7d"):
        assert holds(metrics, "recall", window) and holds(metrics, "precision", window)
        assert holds(metrics, "recall", window, prefix="segment_", value="0")
    assert abs(metrics("observed_recall", window="7d", class_="1") - late.RECALL) > 0.03
    assert metrics("roc_auc", window="7d") == pytest.approx((0.85 + 0.93) / 2, abs=0.025)
    days = [row for row in engine.history(**{"class": "1"})[-6:] if row["recall"] is not None]
    assert len(days) >= 4
    assert (
        sum(row["recall_lower"] <= late.RECALL <= row["recall_upper"] for row in days)
        >= len(days) - 1
    )
    assert not engine.breaches() and not metrics.matching("objective_unknown")
    again = engine.restart().metrics()
    recall = metrics("recall", window="7d", class_="1")
    assert again("recall", window="7d", class_="1") == pytest.approx(recall, abs=0.005)
    assert not engine.breaches()


def test_before_the_tail_is_seen_there_are_only_bounds_and_no_page():
    engine = fed(late.drawn(8, "all", (3, 10)), 8, objectives=[late.GOAL])
    detail = engine.detail()
    assert detail["ratios"]["recall"] is None and not engine.breaches()
    assert [each["reason"] for each in detail["unknown"]] == ["delays_unseen"]
    seen = detail["observed"]["recall"]
    assert seen["value"] < 0.6 and seen["least"] < late.RECALL < seen["most"]


@pytest.mark.slow
def test_a_horizon_that_cuts_off_the_hits_is_named_and_a_real_drop_still_pages():
    stream = late.drawn(36, "all", (3, 10), drop=(28, 0.5), a_day=500)
    engine = Engine(join={}, objectives=[late.GOAL])
    for day in late.played(engine, stream, 36):
        if 27 < day < 28:
            [unknown] = engine.metrics().matching("objective_unknown")
            assert unknown.labels["remedy"] == "join: {horizon: 42d}" and not engine.breaches()
    assert engine.metrics()("objective_breached") == 1


@pytest.mark.slow
def test_a_feed_of_answers_that_breaks_is_no_drop_and_is_forgotten_once_mended():
    stream = late.drawn(9, "all", "a minute", "a daily cycle", a_day=1500)
    lost = (stream.prediction == 1) & (stream.time // DAY == NOW // DAY + 5)
    stream = stream._replace(answered=np.where(lost, np.nan, stream.answered))
    engine = Engine(join={}, objectives=[late.GOAL], windows=["24h"])
    unknown = [
        int(day)
        for day in late.played(engine, stream, 9, 6 * HOUR)
        if engine.save().metrics().matching("objective_unknown", reason="uneven")
    ]
    assert 5 in unknown and set(unknown) <= {5, 6} and not engine.breaches()
    assert holds(engine.metrics(), "recall", "24h")
    left_out = [row["recall"] is None for row in engine.history(**{"class": "1"})]
    assert left_out == [day == 5 for day in range(9)]


@pytest.mark.slow
def test_versions_are_compared_by_when_they_predicted():
    stream = late.drawn(30, "all", (1, 3), a_day=500)
    config = {"segments": {"v": "v"}, "baseline": {"segment": "v", "value": "v1"}}

    def compared(version, **asked):
        engine = fed(
            stream, 30, lambda at: {"v": version(at, (stream.time[at] - NOW) // DAY)}, **config
        )
        return engine, engine.compared("default", margin="0.02", **asked)

    engine, apart = compared(lambda at, day: "v2" if day >= 22 else "v1")
    assert apart["verdict"] == "undecided" and "never ran at the same time" in apart["summary"]
    assert not engine.metrics().matching("segment_difference")
    anyway = engine.compared("default", anyway="true")
    assert abs(anyway["difference"]) < 0.04 and "never ran" in anyway["notes"][0]
    _, canary = compared(lambda at, day: "v2" if day >= 22 and at % 2 else "v1")
    assert abs(canary["difference"]) < 0.05
    assert canary["pairs"] == pytest.approx(canary["baseline_pairs"], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["by time", "predictions first", "answers first", "shuffled"])
def test_an_id_is_used_again_once_it_has_been_answered_in_any_order_of_reading(order):
    rng, events, cells = random.Random(1), [], {}
    for night in range(25):
        for customer in range(8):
            answer, prediction = rng.randrange(2), rng.randrange(2)
            cells[str(answer), str(prediction)] = cells.get((str(answer), str(prediction)), 0) + 1
            time = NOW - (26 - night) * DAY
            events += [
                said(customer, prediction, timestamp=time),
                told(customer, answer, timestamp=time + HOUR),
            ]
    if order == "shuffled":
        rng.shuffle(events)
    elif order != "by time":
        events.sort(key=lambda each: order.split()[0][:-1] not in each)
    engine = Engine(join={"horizon": "30d"})
    for start in range(0, len(events), 50):
        engine.send(*events[start : start + 50])
    assert engine.send(*events).metrics().cells() == cells
    assert "id that had no answer" not in str(engine.detail()["warnings"])


def test_unanswered_ids_that_come_again_with_other_times_are_said_to():
    engine = Engine(join={})
    for night in (3, 2, 1):
        engine.send(*(said(n, 1, timestamp=NOW - night * DAY) for n in range(10)))
    engine.send(told(0, 1))
    assert engine.metrics()("predictions_total") == 10
    assert 'id: "[customer, day]"' in " ".join(engine.detail()["warnings"])
    assert engine.wait(20 * DAY).metrics()("repeated_total", half="prediction") == 20


def test_a_shadow_meets_each_use_of_an_id_once():
    engine = Engine(join={}, models={"new": {"baseline": "old"}})
    for night in range(4):
        time = NOW - (5 - night) * DAY
        engine.send(
            said(1, 1, model="new", timestamp=time), said(1, night % 2, model="old", timestamp=time)
        )
        engine.send(told(1, 1, timestamp=time + HOUR))
    compared = engine.compared(**{"class": "1"})
    assert (compared["wins"], compared["ties"], compared["losses"]) == (2, 2, 0)


def test_the_withheld_count_in_estimates_where_only_answers_carry_weights():
    rng, events = random.Random(2), []
    for n in range(6000):
        score = rng.random()
        answer, flagged = int(rng.random() < score), score >= 0.7
        withheld = flagged and rng.random() < 0.9
        events.append(said(n, int(flagged), score=score, blocked=withheld))
        events += [told(n, answer, w=10 if flagged else 1)] * (not withheld)
    metrics = Engine(join={}, fields={"weight": "w", "withheld": "blocked"}).send(*events).metrics()
    assert metrics("estimated_recall") == pytest.approx(0.51, abs=0.04)


def test_a_reply_that_is_no_class_is_a_mistake_and_in_no_average():
    events = [
        pair("yes", "yes"),
        pair("yes", "Well, it depends"),
        pair("no", "no"),
        pair("no", "no"),
    ]
    for join in (None, {}):
        sent = [each | {"id": n} for n, each in enumerate(events)]
        metrics = (
            Engine(classes=["yes", "no"], join=join, objectives=[{"metric": "f1", "at_least": 0.5}])
            .send(*sent)
            .metrics()
        )
        assert (metrics("recall", class_="yes"), metrics("accuracy")) == (0.5, 0.75)
        assert (metrics("macro_precision"), metrics("macro_recall")) == (1, 0.75)
        assert metrics("mcc") == pytest.approx(6 / 80**0.5)
        assert metrics.cells()["yes", "(other)"] == 1
        assert not metrics.matching("precision", class_="(other)") + metrics.matching(
            "objective", class_="(other)"
        )


@pytest.mark.parametrize("at_once", [True, False])
def test_the_models_own_spelling_is_the_class_whichever_comes_first(at_once):
    events = [pair("SPAM", "ham"), pair("Ham", "ham"), pair("Spam", "spam"), pair("spam", "spam")]
    engine = Engine(objectives=[{"class": "Spam", "at_least": 0.8}])
    for some in [events] if at_once else [[each] for each in events]:
        engine.send(*some).metrics()
    for metrics in (engine.metrics(), engine.save().restart().metrics()):
        assert metrics.cells() == {("spam", "ham"): 1, ("ham", "ham"): 1, ("spam", "spam"): 2}
        assert [each.labels["class"] for each in metrics.matching("objective")] == ["spam"]
    assert {row["class"] for row in engine.history()} == {"ham", "spam"}


def test_two_vocabularies_are_unknown_and_page_nobody_even_once_mapped():
    events = [pair("yes", 1), pair("no", 0)] * 100
    engine = Engine(objectives=[{"class": "yes", "at_least": 0.8}]).send(*events).wait(10 * MINUTE)
    metrics = engine.metrics()
    assert metrics("accuracy") is None and reasons(metrics) == {"two_vocabularies"}
    assert metrics("objective_breached") == 0 and metrics("objective_unknown") == 1
    engine.save().restart(
        objectives=[{"class": "yes", "at_least": 0.8}], aliases={1: "yes", 0: "no"}
    )
    metrics = engine.send(*events).wait(10 * MINUTE).metrics()
    assert (metrics("accuracy"), metrics("objective_breached")) == (1, 0)
    assert not metrics.matching("objective_unknown")


def test_a_model_that_misses_every_fraud_reads_0():
    metrics = Engine().send(*[pair("fraud", "legit")] * 50).metrics()
    assert metrics("recall", class_="fraud") == metrics("accuracy") == 0
