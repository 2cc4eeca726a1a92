from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recalld.config.values import HOUR, MINUTE, SECOND
from tests.support.engine import NOW, Engine, pair
from tests.support.oracle import assert_as_scikit_learn

SPANS = {"45s": 45 * SECOND, "5m": 5 * MINUTE, "1h": HOUR}
classes = st.sampled_from("abc")
ages = (
    st.integers(-MINUTE, 6 * MINUTE) | st.integers(0, 2 * HOUR) | st.sampled_from([*SPANS.values()])
)
events = st.tuples(st.sampled_from(["m", "n"]), classes, classes, ages)
idle = st.sampled_from([0, 1, 4999, 44 * SECOND, 5 * MINUTE, 2 * HOUR])
batches = st.tuples(st.lists(events, max_size=12), idle, st.sampled_from(["", "kill", "snapshot"]))


@pytest.mark.slow
@given(st.lists(batches, min_size=1, max_size=8))
def test_every_window_equals_brute_force_through_late_events_idling_and_restarts(script):
    engine, sent = Engine(windows=[*SPANS, "last5", "last20"]), []
    for batch, pause, mishap in script:
        new = [(model, a, p, engine.now - age) for model, a, p, age in batch]
        engine.send(*(pair(a, p, model=model, timestamp=time) for model, a, p, time in new))
        sent += new
        if mishap == "snapshot":
            engine.save()
        if mishap:
            engine.restart()
        metrics = engine.wait(pause).metrics()
        for model in {each[0] for each in sent}:
            own = [each[1:] for each in sent if each[0] == model]
            held = {"all": own, "last5": own[-5:], "last20": own[-20:]}
            for name, span in SPANS.items():
                # A window holds all that is newer than W, and then whole slices, newest first.
                newest_first = sorted(own, key=lambda each: -each[2])
                size = int(metrics("samples", model=model, window=name))
                assert all(time <= engine.now - span for *_, time in newest_first[size:])
                assert all(
                    time >= engine.now - span - span / 60 for *_, time in newest_first[:size]
                )
                held[name] = newest_first[:size]
            for name, pairs in held.items():
                assert metrics.cells(name, model=model) == Counter(each[:2] for each in pairs)
    if sent:
        answers, predictions = ([each[at] for each in held["1h"]] for at in (0, 1))
        assert_as_scikit_learn(metrics, answers, predictions, model=model, window="1h")


def test_backlog_makes_no_spike_in_the_five_minute_window():
    engine = Engine().send(*[pair(1, 0, timestamp=NOW - 30 * MINUTE)] * 500, pair(1, 1))
    assert engine.metrics().cells("5m") == {("1", "1"): 1}
    assert engine.metrics()("samples", window="1h") == 501


def test_an_idle_model_has_no_ratios_but_keeps_its_counters():
    metrics = Engine().send(pair(1, 1), pair(1, 0)).wait(6 * MINUTE).metrics()
    assert metrics("samples", window="5m") == 0
    assert metrics("recall", window="5m", class_="1") is None
    assert metrics("false_negatives_total", class_="1") == 1


def test_an_event_from_the_future_counts_as_of_now_and_is_reported(caplog):
    engine = Engine().send(pair(1, 1, timestamp=NOW + HOUR))
    assert engine.metrics()("samples", window="5m") == engine.metrics()("future_events_total") == 1
    assert engine.wait(6 * MINUTE).metrics()("samples", window="5m") == 0
    assert "in the future" in caplog.text


def test_a_huge_weight_leaves_no_rounding_behind_in_a_window():
    engine = Engine(fields={"weight": "w"}).send(pair(1, 1, w=1e15))
    engine.wait(3 * MINUTE).send(pair(1, 1, w=0.001), pair(1, 0, w=0.003))
    metrics = engine.wait(3 * MINUTE).metrics()
    assert metrics("recall", window="5m", class_="1") == pytest.approx(0.25, abs=1e-12)


def test_a_changed_config_keeps_stored_counts_and_says_what_starts_empty(caplog):
    engine = Engine(windows=["1h"]).send(pair(1, 1))
    engine.save()
    engine.restart(windows=["60m", "7d"], segments={"site": "site"})
    metrics = engine.metrics()
    assert [metrics("samples", window=name) for name in ("60m", "7d", "all")] == [1, 0, 1]
    assert "the window 7d; the segment site" in caplog.text and "60m" not in caplog.text


@pytest.mark.slow
def test_the_stored_state_does_not_grow_with_events():
    engine, sizes = Engine(windows=["1m", "last10"]), []
    for _ in range(2):
        for _ in range(1100):
            engine.send(pair(1, 1, score=0.7)).wait(SECOND)
        stored = engine.store.read(None)
        sizes.append(
            len(stored.snapshot[1]) + engine.save().loop.journal.state.snapshot.shards.size_held
        )
        assert len(stored.journal) <= 1002
    assert sizes[1] < 1.2 * sizes[0]
