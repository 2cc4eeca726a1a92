"""Counts that leave memory, and saves in small steps, change no number."""

import random
import threading
from contextlib import closing

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.errors import Outage
from recalld.pipeline import saving
from recalld.store.opening import open_store
from tests.support.engine import NOW, Engine, pair, said, told

RICH = {
    "windows": ["1h", "last20"],
    "segments": {"site": "site"},
    "join": {"horizon": "1d", "sampled": True},
    "objectives": [{"class": 1, "at_least": 0.8}, {"class": 1, "at_least": 0.8, "segment": "site"}],
    "models": {"m1": {"baseline": "m0"}},
}
MODELS = [f"m{n}" for n in range(12)]


def traffic(rng, turn):
    """Predictions, answers to some earlier ones, and corrections."""
    for n in range(turn * 20, turn * 20 + 20):
        for model in MODELS:
            score = round(rng.random(), 2)
            yield said(n, int(score > 0.5), model=model, score=score, site="abc"[n % 3])
    yield from (told(rng.randrange(turn * 20 + 20), rng.randrange(2)) for _ in range(15))


def figures(engine):
    lines = engine.metrics().text.splitlines()
    series = dict(line.rsplit(" ", 1) for line in lines if 'model="m' in line)
    for model in MODELS[:2]:
        for row in engine.history(model, by="hour", segment="site"):
            about = [row[key] for key in ("model", "period", "value", "class")]
            series |= {f"{about} {key}": row[key] or 0 for key in ("samples", "tp", "fn")}
    return {name: float(value) for name, value in series.items()}


def assert_same(one, other):
    one, other = figures(one), figures(other)
    assert one.keys() ^ other.keys() == set()
    assert {k: (v, other[k]) for k, v in one.items() if abs(v - other[k]) > 1e-8} == {}


@pytest.mark.parametrize(("memory", "part"), [(1_000_000, "segments"), (500_000, "whole")])
def test_counts_that_do_not_fit_are_read_back_and_give_the_same(memory, part, caplog, monkeypatch):
    monkeypatch.setattr("recalld.parsing.known_names.KnownNames.is_full", lambda *_: False)
    rng, roomy, tight = random.Random(1), Engine(**RICH), Engine(**RICH, limits={"memory": memory})
    for turn in range(12):
        events = list(traffic(rng, turn))
        for engine in (roomy, tight):
            engine.send(*events).wait(MINUTE)
        rng.choice([tight.metrics, tight.save, tight.restart, tight.metrics])()
    assert_same(tight, roomy)
    assert tight.metrics()("models_out_of_memory", part=part) and "read back" in caplog.text
    with tight.loop.journal.board.if_free() as residents:
        assert residents.size <= memory


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_kill_at_any_step_of_a_save_loses_and_doubles_nothing(
    kind, request, tmp_path, monkeypatch
):
    monkeypatch.setattr(saving, "_MODELS_AT_ONCE", 3)
    state = request.getfixturevalue("postgres").database() if kind == "postgres" else tmp_path / "s"
    rng, unsaved = random.Random(2), Engine(**RICH)
    with (
        closing(open_store(str(state))) as one,
        closing(open_store(str(state) + ("" if one.shared else "2"))) as other,
    ):
        engines = [Engine(store, **RICH) for store in (one, other)[: 1 + one.shared]]
        for turn in range(14):
            events, engine = list(traffic(rng, turn)), rng.choice(engines)
            for each in (unsaved, engine):
                each.now = NOW + turn * MINUTE
                each.send(*events)
            journal = engine.loop.journal
            saver = saving.Saver(journal.board, engine.store, 0, lambda e=engine: e.now)
            for steps in (saver.save(), *map(saver.rewrite, rng.sample(MODELS[:4], 2))):
                for _ in zip(range(rng.randrange(18)), steps, strict=False):
                    pass
            if rng.random() < 0.6:
                engine.restart()
        for engine in engines:
            assert_same(engine.wait(unsaved.now - engine.now), unsaved)


def test_a_save_writes_what_changed_and_not_what_is_held():
    rng, engine = random.Random(3), Engine(segments={"site": "site"})
    engine.send(*(pair(1, 1, score=rng.random(), site=n % 50) for n in range(20_000))).save()
    held = engine.store.model("default")
    engine.send(pair(1, 0, score=0.1, site=1)).save(whole=False)
    assert engine.store.model("default") == held and not engine.store.read(None).journal
    assert sum(size for _, size in engine.store.addition_sizes("default")) < len(held[1]) / 100
    assert engine.restart().metrics().cells() == {("1", "1"): 20_000, ("1", "0"): 1}


def test_the_loop_counts_and_saves_while_a_reader_is_stuck():
    engine = Engine(limits={"memory": 40_000}).send(pair(1, 1))
    stuck, freed = threading.Event(), threading.Event()

    def read():
        with engine.loop.journal.board.if_free():
            stuck.set()
            freed.wait()

    engine.metrics()
    (reader := threading.Thread(target=read)).start()
    stuck.wait()
    try:
        for _ in range(300):
            engine.send(pair(1, 0))
    finally:
        freed.set()
        reader.join()
    assert engine.store.snapshot_sequence() > 0
    assert engine.metrics().cells() == {("1", "1"): 1, ("1", "0"): 300}


def test_while_the_store_is_away_a_scrape_has_all_that_is_in_memory(monkeypatch):
    def away(name):
        raise Outage("store", "away")

    engine = Engine(segments={"site": "site"}, limits={"memory": 100_000})
    engine.send(*(pair(1, 1, site=n % 20) for n in range(900))).save().restart()
    engine.send(*(pair(1, 1, site=n % 90, score=n / 900) for n in range(900))).save(whole=False)
    monkeypatch.setattr(engine.store, "model", away)
    assert engine.metrics()("samples") == 1800


def test_segments_objectives_stop_growing_at_the_limit_and_cost_no_other_model_its_place():
    goal = {"class": 1, "at_least": 0.8, "segment": "site"}
    engine = Engine(
        segments={"site": "site"}, objectives=[goal], windows=["5m"], limits={"memory": 400_000}
    )
    sizes = []
    for hours in range(0, 50, 5):
        times = range(NOW + hours * HOUR, NOW + (hours + 5) * HOUR, MINUTE)
        engine.wait(5 * HOUR).send(
            *(pair(1, 1, site=n, timestamp=t) for t in times for n in range(10))
        )
        sizes.append(engine.wait(MINUTE).metrics()("limit_used", limit="memory"))
    assert max(sizes) < 550_000
    assert engine.send(pair(1, 1, model="other")).metrics()("samples", model="other") == 1


RETIRING = {"retire_after": "1d", "objectives": [{"class": 1, "at_least": 0.8}]}


def minutes(engine, number, *events):
    for _ in range(number):
        engine.send(*events).wait(MINUTE)
    return engine


def test_late_answers_keep_a_model_from_retiring():
    engine = Engine(**RETIRING, join={"time": "prediction"}, segments={"v": "v"})
    engine.send(*(said(n, n % 2, v="x") for n in range(400))).wait(4 * DAY)
    assert engine.metrics()("retired_models") == 1
    metrics = engine.send(*(told(n, 1) for n in range(400))).wait(5 * MINUTE).metrics()
    assert (metrics("objective_breached"), metrics("segment_samples", value="x")) == (1, 400)


def test_a_silent_model_keeps_its_open_breach_through_a_restart(caplog):
    engine = minutes(
        Engine(**RETIRING), 5, *[pair(1, 0, model="bad"), pair(1, 1, model="good")] * 50
    )
    caplog.set_level("INFO", "recalld")
    for step in (engine.wait(3 * DAY).save, engine.restart):
        metrics = step().metrics()
        assert (metrics("objective_breached", model="bad"), metrics("retired_models")) == (1, 1)
    assert caplog.text.count("The model 'good' is retired") == 1


def test_a_breach_keeps_its_cause_and_examples_once_the_value_is_retired():
    engine = Engine(**RETIRING, segments={"v": "v"}, examples=True)
    good = [pair(1, 1, v="v1")] * 50
    minutes(minutes(engine, 30, *good), 10, *good, *[pair(1, 0, v="v2", id="x")] * 50)
    [before] = minutes(engine, 20, *good).breaches()
    for _ in range(4):
        engine.wait(12 * HOUR).send(*good).save()
    [after] = engine.breaches()
    assert engine.metrics()("segment_samples", value="v2") is None
    assert after["cause"] == "segment" and after["examples"] == before["examples"] != []


def test_an_idle_baseline_stays_while_its_shadow_does():
    engine = Engine(retire_after="1d", models={"new": {"baseline": "old"}})
    engine.send(*[pair(1, 1, model="old"), pair(1, 0, model="new")] * 50)
    engine.wait(3 * DAY).send(pair(1, 1, model="new")).wait(MINUTE)
    assert engine.compared(metric="accuracy", window="all")["difference"] == -1


def test_a_value_that_returns_has_its_place_and_its_objective():
    goal = {"class": 1, "max_drop": 0.2, "segment": "v"}
    engine = Engine(
        retire_after="1d", segments={"v": "v"}, objectives=[goal], limits={"segment_values": 2}
    )
    minutes(engine, 2, *[pair(1, 1, v="old"), pair(1, 1, v="stays")] * 300)
    for _ in range(3):
        engine.wait(12 * HOUR).send(pair(1, 1, v="stays")).wait(MINUTE)
    assert [each.subject.value for each in engine.view().counts("default").objectives] == ["stays"]
    metrics = engine.send(pair(1, 1, v="new")).send(pair(1, 1, v="old")).metrics()
    assert [metrics("segment_samples", value=v) for v in ("old", "new", "(other)")] == [
        601,
        1,
        None,
    ]
    assert metrics("segment_objective", value="old") == pytest.approx(0.8)
