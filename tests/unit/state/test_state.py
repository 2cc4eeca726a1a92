import random
import sys
import threading
from contextlib import closing

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.state.store.opening import open_store
from tests.support.engine import NOW, Engine, pair, said, told

RETIRING = {"retire_after": "1d", "segments": {"v": "v"}, "windows": ["30d"]}


@pytest.mark.slow
def test_a_view_from_another_thread_is_always_of_one_moment():
    engine, faults, done = Engine(windows=["5m"]), [], threading.Event()

    def look():
        while not done.is_set():
            try:
                view = engine.view()
                pairs = sum(m.whole.pairs.sum() for _, m in view.first_counted())
                assert pairs == view.ledger.of("records")
            except Exception as fault:
                faults.append(fault)

    interval, thread = sys.getswitchinterval(), threading.Thread(target=look)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for turn in range(150):
            engine.send(*(pair(turn, n, model=n) for n in range(8)))
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert not faults and engine.metrics().sum("pairs_total") == 1200


def test_a_stray_class_spoils_only_the_windows_that_hold_it():
    engine = Engine().send(pair("unknown", 1, score=0.7)).wait(30 * DAY)
    metrics = engine.send(
        *(pair(n % 2, n % 2, score=0.2 + n % 2 / 2) for n in range(600))
    ).metrics()
    assert [metrics(n, window="5m") for n in ("roc_auc", "estimated_recall")] == [1, 1]
    assert metrics("roc_auc") is metrics("estimated_recall") is None


def test_a_producer_far_behind_is_why_a_short_window_is_empty(caplog):
    engine = Engine().send(pair(1, 1, timestamp=NOW - 3 * HOUR))
    assert "3 hours ago, so events like it leave these windows empty: 5m, 1h." in caplog.text
    assert "dated 3 hours ago" in engine.detail("5m")["warnings"][0]


@pytest.mark.parametrize(
    "fault", [{"timestamp": "soon"}, {"answer": [1, 0.5], "prediction": [1, 1]}]
)
def test_refused_records_take_no_room_even_from_their_own_batch(fault):
    limits = {"segment_values": 3, "models": 2}
    engine = Engine(segments={"v": "v"}, limits=limits, batch=True)
    junk = [pair(1, 1, v=n, model=n // 5 or "real") | fault for n in range(20)]
    metrics = engine.send(
        *junk, pair(1, 1, v="a", model="real"), pair(1, 1, model="other")
    ).metrics()
    assert (
        metrics("segment_samples", value="a") == metrics("limit_used", limit="segment_values") == 1
    )
    assert sum(metrics.refused().values()) == 20 and metrics("pairs_total", model="other") == 1


@pytest.mark.slow
def test_memory_follows_what_was_counted_and_comes_back_from_windows():
    rng, engine = random.Random(1), Engine(segments={"v": "v"})

    def used():
        return engine.metrics()("limit_used", limit="memory")

    engine.send(*(pair(1, 1, score=0.5, v=n) for n in range(100)))
    assert used() < 150_000
    for _ in range(20):
        engine.wait(MINUTE).send(*(pair(1, 1, score=rng.random(), v=n % 5) for n in range(2000)))
    full = used()
    engine.wait(2 * DAY)
    assert used() < 0.6 * full and engine.metrics()("samples") == 40_100


@pytest.mark.slow
def test_past_the_memory_limit_values_share_a_bucket_and_then_models_are_refused(caplog):
    engine = Engine(segments={"v": "v"}, limits={"memory": 30_000, "segment_values": 10_000})
    for turn in range(10):
        engine.send(*(pair(1, 1, v=f"{turn}-{n}") for n in range(50)))
    metrics = engine.send(*(pair(1, 1, model=n) for n in range(30))).metrics()
    assert metrics("segment_samples", value="(other)", model="default") > 300
    assert (
        metrics("pairs_total", model="default")
        == metrics.sum("segment_samples", model="default", window="all")
        == 500
    )
    assert 15 < metrics.refused()["too_many_models"] < 30
    assert metrics("limit_used", limit="memory") >= metrics("limit", limit="memory")
    assert caplog.text.count("have reached `limits.memory`") == 1


def test_an_idle_model_leaves_metrics_and_memory_and_comes_back_whole():
    goal = {"class": 1, "max_drop": 0.2}
    engine = Engine(**RETIRING, join={"horizon": "9d"}, objectives=[goal], limits={"models": 1})
    engine.send(*[pair(1, 1, model="a")] * 500, said(1, 0, model="a")).wait(MINUTE)
    metrics = engine.wait(2 * DAY).metrics()
    assert metrics("pairs_total", model="a") is None and metrics("retired_models") == 1
    assert metrics("last_event_timestamp_seconds", model="a", half="prediction") == NOW / 1000
    assert metrics("limit_used", limit="memory") < 1000
    assert engine.save().restart().metrics()("limit_used", limit="memory") < 1000
    with engine.loop.journal.state.if_free() as models:
        assert not models.held
    metrics = engine.send(pair(1, 1, model="b"), told(1, 1)).metrics()
    assert metrics.cells("30d", model="a") == {("1", "1"): 500, ("1", "0"): 1}
    assert metrics("objective", model="a") == pytest.approx(0.8)


def test_an_idle_segment_value_leaves_and_comes_back_through_saves_and_restarts():
    engine = Engine(**RETIRING).send(pair(1, 1, v="x"), pair(1, 0, v="y"), pair(0, 0, v="z"))
    for _ in range(3):
        engine.wait(20 * HOUR).send(pair(0, 0, v="z")).save()
    assert [scope.value for scope in engine.view().segments("default")] == ["z"]
    for value, step in (("x", engine.save), ("y", engine.restart)):
        step()
        metrics = engine.send(pair(1, 1, v=value)).metrics()
        assert metrics("segment_samples", value=value, window="30d") == 2
    assert (
        engine.save().restart(segments={"v": "v"}).metrics().sum("segment_samples", window="all")
        == 8
    )


@pytest.mark.parametrize("seed", range(3))
def test_replicas_that_retire_and_save_at_different_times_agree(postgres, seed):
    url, rng, sent = postgres.database(), random.Random(seed), []
    with closing(open_store(url)) as one, closing(open_store(url)) as other:
        engines = Engine(one, **RETIRING), Engine(other, **RETIRING)
        for turn in range(60):
            engine = rng.choice(engines)
            sent.append(pair(1, 1, model=rng.choice("ab"), v=rng.choice("xyz")))
            engine.wait(NOW + turn * 9 * HOUR - engine.now).send(sent[-1])
            if rng.random() < 0.4:
                engine.save()
        wake = [pair(1, 1, model=model, v=value) for model in "ab" for value in "xyz"]
        engines[0].wait(NOW + 23 * DAY - engines[0].now).send(*wake)
        for engine in engines:
            metrics = engine.wait(NOW + 23 * DAY - engine.now).metrics()
            for event in wake:
                labels = {"model": event["model"], "value": event["v"]}
                assert metrics("segment_samples", **labels) == sent.count(event) + 1
