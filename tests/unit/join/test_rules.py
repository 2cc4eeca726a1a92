"""Reused ids, ties, limits and expiry."""

import random
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.join import entry, matcher
from tests.support.engine import NOW, Engine, pair, said, told

HOURLY = {"horizon": "1h"}


@pytest.mark.slow
@given(st.integers(), st.sampled_from([None, "x"]), st.sampled_from(["answer", "prediction"]))
def test_the_join_equals_a_plain_model_as_halves_expire_ids_return_and_the_config_changes(
    seed, default, timed_by
):
    rng, join = random.Random(seed), HOURLY | {"default_answer": default, "time": timed_by}
    engine, events = Engine(join=join, windows=["30d"]), []
    for name in range(3):
        for model in "ab":
            minute = rng.randrange(60)
            while minute < 600:
                events.append(said(name, rng.choice("xy"), model=model, timestamp=minute))
                minute += rng.randrange(61, 200)
        for minute in rng.sample(range(600), 8):
            by = rng.choice([None, "a"])
            events.append(told(name, rng.choice("xy"), model=by, timestamp=minute))
    for event in events:
        event["timestamp"] = NOW + event["timestamp"] * MINUTE

    # Each is read up to 40 minutes late, and some twice. Expiry follows what has surely been read.
    sent = events + rng.sample(events, 10)
    arrivals = sorted((e["timestamp"] + rng.randrange(40) * MINUTE, n) for n, e in enumerate(sent))
    for time, number in arrivals:
        engine.feed.read_up_to = time - 41 * MINUTE
        engine.wait(time - engine.now).send(sent[number])
        if rng.random() < 0.1:
            windows = ["30d", *rng.sample(["1h", "5h", "last3"], rng.randrange(3))]
            change = engine.reload if rng.random() < 0.5 else engine.save().restart
            change(join=join, windows=windows, classes=rng.choice([["x", "y"], ["X", "Y"]]))
    engine.feed.read_up_to = None
    metrics = engine.reload(join=join, windows=["30d"], classes=["x", "y"]).wait(DAY).metrics()

    for model in "ab":
        uses = [e for e in events if "prediction" in e and e["model"] == model]
        newest = {}
        for answer in sorted((e for e in events if "answer" in e), key=lambda e: e["timestamp"]):
            time = answer["timestamp"]
            near = [
                u for u in uses if u["id"] == answer["id"] and abs(u["timestamp"] - time) <= HOUR
            ]
            before = [u for u in near if u["timestamp"] <= time]
            if near and answer["model"] in (None, model):
                newest[id(before[-1] if before else near[0])] = answer["answer"]
        cells = Counter((newest.get(id(u), default), u["prediction"]) for u in uses)
        pairs = {cell: n for cell, n in cells.items() if cell[0]}
        assert metrics.cells(model=model) == metrics.cells("30d", model=model) == pairs
        assert metrics("expired_total", model=model, half="prediction") == len(uses) - sum(
            pairs.values()
        )
    assert not any(each.value for each in metrics.matching("pending"))
    assert metrics("limit_used", limit="waiting") == 0 and not list(engine.store.pages("entries"))


@pytest.mark.slow
@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_one_answer_serves_one_use_of_an_id_in_any_order(order):
    events = [said("a", 1, timestamp=NOW - 75 * MINUTE), said("a", 0, timestamp=NOW)]
    events.append(told("a", 1, timestamp=NOW - 45 * MINUTE))
    engine = Engine(join=HOURLY, windows=["last5"])
    for at in order:
        engine.send(events[at])
    assert engine.metrics().cells() == engine.metrics().cells("last5") == {("1", "1"): 1}
    assert engine.metrics()("pending", half="prediction") == 1


def test_the_work_for_a_reused_id_grows_with_its_rows(monkeypatch):
    calls, near = Counter(), matcher.near
    for rows in (200, 800):
        monkeypatch.setattr(matcher, "near", lambda *a, n=rows: calls.update([n]) or near(*a))
        events = (pair(1, 1, id="a", timestamp=NOW - 2 * n * MINUTE) for n in range(rows))
        assert Engine(join={"horizon": "1m"}).send(*events).metrics()("pairs_total") == rows
    assert 3 * calls[200] < calls[800] < 5 * calls[200]


def test_a_shared_answer_that_one_model_cannot_take_costs_no_record(caplog):
    models = {"strict": {"classes": ["a", "b"], "join": {"default_answer": "a"}}}
    engine = Engine(join=HOURLY, models=models).send(said(1, "a", model="strict"), told(1, "c"))
    metrics = engine.send(said(1, "c", model="open"), told(1, "c")).wait(DAY).metrics()
    assert metrics.refused() == {} and metrics.cells(model="open") == {("c", "c"): 1}
    outcomes = [metrics(f"{n}_total", model="strict") for n in ("unusable", "pairs", "defaulted")]
    assert (
        outcomes == [1, 0, 0] and metrics("expired_total", model="strict", half="prediction") == 1
    )
    assert "'strict' cannot use an answer" in caplog.text


def test_the_limit_covers_whole_pairs_and_a_refused_one_takes_no_name():
    engine = Engine(join=HOURLY, limits={"waiting": 10}, segments={"v": "v"})
    metrics = engine.send(*(pair(1, 1, id=n, v=n, model=n // 50) for n in range(90))).metrics()
    assert sum(map(len, engine.store.pages("entries"))) == 10
    assert [metrics("limit_used", limit=n) for n in ("waiting", "segment_values", "models")] == [
        10,
        10,
        1,
    ]
    assert metrics.refused() == {"too_many_waiting": 80}


@pytest.mark.parametrize("first", "xy")
def test_of_two_answers_with_one_time_the_order_decides_only_within_a_file(first):
    answers = [told(1, value, timestamp=NOW) for value in (first, "xy".replace(first, ""))]
    apart = (
        Engine(join=HOURLY).send(said(1, "x"), answers[0], stream="a").send(answers[1], stream="b")
    )
    assert apart.metrics().cells() == {("y", "x"): 1}
    together = Engine(join=HOURLY).send(said(1, "x"), *answers, stream="a")
    assert together.metrics().cells() == {(answers[1]["answer"], "x"): 1}


@pytest.mark.parametrize("step", [1, -1])
def test_of_two_answers_from_a_clock_far_ahead_the_newer_stands(step):
    engine = Engine(join=HOURLY).send(said(1, "x"))
    for value, days in [("y", 365), ("x", 366)][::step]:
        engine.send(told(1, value, timestamp=NOW + days * DAY)).wait(MINUTE)
    assert engine.metrics().cells() == {("x", "x"): 1}
    assert engine.send(told(1, "z")).metrics().cells() == {("z", "x"): 1}


def test_an_old_half_gets_five_minutes_for_its_backfill():
    old = NOW - 9 * DAY
    engine = Engine(join=HOURLY).send(*(said(n, 1, timestamp=old) for n in range(2)))
    engine.wait(4 * MINUTE).send(told(0, 1, timestamp=old)).wait(4 * MINUTE)
    metrics = engine.send(told(0, 0, timestamp=old + 1)).metrics()
    assert metrics.cells() == {("0", "1"): 1} and metrics("expired_total", half="prediction") == 1


def test_an_id_keeps_16_answers_with_the_first_and_the_newest():
    engine = Engine(join=HOURLY, fields={"weight": "w"})
    answers = [told(1, n, timestamp=NOW - 100 + n, w=7 if n == 1 else None) for n in range(40)]
    metrics = engine.send(said(1, 0), *answers).metrics()
    [[(_, body)]] = engine.store.pages("entries")
    kept = [answer.value for answer in entry.decode(body).answers]
    assert (len(kept), kept[0], metrics.cells()) == (16, "0", {("39", "0"): 7})


def test_a_settled_id_takes_no_correction():
    engine = Engine(join=HOURLY | {"default_answer": 0}).send(said(1, 1))
    engine.wait(50 * MINUTE).send(told(1, 1)).wait(15 * MINUTE)
    metrics = engine.send(told(1, 0, timestamp=NOW + 55 * MINUTE)).metrics()
    assert metrics.cells() == {("1", "1"): 1} and metrics("corrected_total") == 0


def test_an_answers_weight_wins_and_a_correction_with_none_keeps_it():
    engine = Engine(join=HOURLY | {"default_answer": "d"}, fields={"weight": "w"})
    engine.send(*(said(name, name, w=2) for name in "abc")).send(
        told("a", "x"), told("b", "x", w=5)
    )
    assert engine.metrics().cells() == {("x", "a"): 2, ("x", "b"): 5}
    engine.wait(MINUTE).send(told("a", "x", w=3), told("b", "y")).wait(DAY)
    assert engine.metrics().cells() == {("x", "a"): 3, ("y", "b"): 5, ("d", "c"): 2}
