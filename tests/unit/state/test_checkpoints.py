"""Checkpoints, shards that leave memory, and readers change no number."""

import random
import threading
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.block import stacked
from recalld.counts.delta import Delta
from recalld.errors import Outage
from recalld.state import checkpoint
from recalld.state.store import shards
from recalld.state.store.opening import open_store
from recalld.state.store.store import Commit
from recalld.state.store.totals import totals_of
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


@pytest.fixture
def small_shards(monkeypatch):
    """Several models share one, and one model's segments take several."""
    monkeypatch.setattr(shards, "MOST_ROWS", 700)
    monkeypatch.setattr(checkpoint, "_ROWS_AT_ONCE", 300)
    monkeypatch.setattr(checkpoint, "_ALWAYS_MERGED", 2000)


def holding(engine, room):
    """With so many bytes of shards in memory."""
    state = engine.loop.journal.state
    fewer = state.snapshot.shards.reloaded(engine.store, room)
    state.snapshot = replace(state.snapshot, shards=fewer)
    return engine


@pytest.mark.slow
@pytest.mark.parametrize(("room", "part"), [(90_000, "segments"), (0, "whole")])
def test_counts_that_do_not_fit_are_read_back_and_give_the_same(room, part, small_shards):
    rng, roomy, tight = random.Random(1), Engine(**RICH), Engine(**RICH)
    for turn in range(12):
        events = list(traffic(rng, turn))
        for engine in (roomy, tight):
            engine.send(*events).wait(MINUTE)
        rng.choice([tight.metrics, tight.save, tight.restart, tight.save])()
    assert_same(holding(tight, room), roomy)
    assert tight.metrics()("models_out_of_memory", part=part)
    assert any(each.first.value for each in shards.shards_in(tight.store, of_segments=True))


def test_the_shards_in_memory_keep_within_their_share_of_the_limit():
    rng, engine = random.Random(1), Engine(segments={"s": "s"}, limits={"memory": 200_000})
    for _ in range(10):
        engine.send(*(pair(1, 1, score=rng.random(), s=n % 20) for n in range(2000))).wait(MINUTE)
    held = engine.loop.journal.state.snapshot.shards
    assert held.size_held <= 50_000 < sum(s.size for s in shards.shards_in(engine.store, True))
    assert engine.metrics().sum("segment_samples", window="all") == 20_000


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_kill_at_any_step_of_a_checkpoint_loses_and_doubles_nothing(
    kind, request, tmp_path, small_shards, monkeypatch
):
    monkeypatch.setattr("recalld.daemon.maintenance.Maintenance.work", lambda *_: False)
    state = request.getfixturevalue("postgres").database() if kind == "postgres" else tmp_path / "s"
    rng, unsaved, cut_short = random.Random(2), Engine(**RICH), 0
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
            if rng.random() < 0.7 or not journal.state.due:
                journal.commit(Delta(checkpoint=engine.now), Commit(), engine.now)
            steps = checkpoint.Checkpoint(journal.state, engine.store, lambda e=engine: e.now)
            for _ in zip(range(rng.randrange(50)), steps.steps(), strict=False):
                pass
            cut_short += bool(journal.state.due)
            if rng.random() < 0.6:
                engine.restart()
        assert 3 < cut_short < 14
        for engine in engines:
            assert_same(holding(engine.wait(unsaved.now - engine.now), 20_000), unsaved)


def test_a_pair_that_moves_to_another_period_moves_once_though_its_checkpoint_is_cut(monkeypatch):
    monkeypatch.setattr("recalld.daemon.maintenance.Maintenance.work", lambda *_: False)
    monkeypatch.setattr(checkpoint, "_ALWAYS_MERGED", 0)
    first, second = NOW - 20 * DAY, NOW - 10 * DAY
    engine = Engine().send(*[pair(1, 1, timestamp=first)] * 3).save()
    [three] = totals_of(engine.store, "default")
    moved = three.stamps._replace(predicted=three.stamps.predicted * 0 + second)
    halves = [
        replace(three, amount=three.amount / -3),
        replace(three, amount=three.amount / 3, stamps=moved),
    ]
    journal = engine.loop.journal
    for delta in (Delta(stacked(halves)), Delta(checkpoint=NOW)):
        journal.commit(delta, Commit(), NOW)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(engine.store, "advance_snapshot", Mock(side_effect=InterruptedError))
        list(checkpoint.Checkpoint(journal.state, engine.store, lambda: NOW).steps())
    totals = totals_of(engine.restart().save().store, "default")
    assert [each.amount.max() for each in totals] == [2, 1]


@pytest.mark.slow
def test_a_checkpoint_rewrites_only_the_shards_that_have_new_rows(small_shards):
    rng, engine = random.Random(3), Engine(segments={"site": "site"})
    engine.send(*(pair(1, 1, score=rng.random(), site=n % 50) for n in range(20_000))).save()
    before = set(shards.shards_in(engine.store, of_segments=True))
    engine.send(pair(1, 0, score=0.1, site=1)).save(whole=False)
    assert len(before) > 20 and len(before - set(shards.shards_in(engine.store, True))) == 1
    assert not engine.store.read(None).journal
    assert engine.restart().metrics().cells() == {("1", "1"): 20_000, ("1", "0"): 1}


@pytest.mark.slow
def test_the_loop_counts_while_a_reader_is_stuck():
    engine = Engine(limits={"memory": 40_000}).send(pair(1, 1))
    stuck, freed = threading.Event(), threading.Event()

    def read():
        with engine.loop.journal.state.if_free():
            stuck.set()
            freed.wait()

    (reader := threading.Thread(target=read)).start()
    stuck.wait()
    try:
        for _ in range(300):
            engine.send(pair(1, 0))
    finally:
        freed.set()
        reader.join()
    assert engine.metrics().cells() == {("1", "1"): 1, ("1", "0"): 300}
    assert engine.wait(0).store.snapshot_sequence() > 0


@pytest.mark.slow
@pytest.mark.parametrize("memory", [30_000, 60_000, 400_000])
def test_what_is_counted_at_the_memory_limit_does_not_depend_on_who_reads(memory, monkeypatch):
    monkeypatch.setattr("recalld.daemon.maintenance._TIDY_SHARE", 1e9)  # or the clock would tell

    def counted(is_scraped):
        goal = {"class": 1, "at_least": 0.8, "segment": "site"}
        rng, engine = random.Random(1), Engine(**RICH | {"objectives": [goal]}, limits=limits)
        for turn in range(20):
            sites = (rng.randrange(5 * turn + 5) for _ in range(300))
            engine.send(*(pair(1, 1, score=rng.random(), site=n, model="m0") for n in sites))
            if engine.wait(4000) and is_scraped:
                engine.metrics()
        return figures(engine)

    limits = {"memory": memory}
    unread = counted(is_scraped=False)
    assert counted(is_scraped=True) == pytest.approx(unread)
    assert any("(other)" in name for name in unread) == (memory < 400_000)


@pytest.mark.slow
def test_while_the_store_is_away_a_scrape_is_whole_or_fails(monkeypatch):
    def away(*_):
        raise Outage("store", "away")

    engine = Engine(segments={"site": "site"})
    engine.send(*(pair(1, 1, site=n % 20) for n in range(900))).save().restart()
    engine.send(*(pair(1, 1, site=n % 90, score=n / 900) for n in range(900)))
    with monkeypatch.context() as patch:
        patch.setattr(engine.store, "run", away)
        assert engine.metrics()("samples") == 1800
    holding(engine, 0)
    monkeypatch.setattr(engine.store, "run", away)
    with pytest.raises(Outage):
        engine.metrics()


def test_after_postgresql_drops_its_connections_the_next_scrape_is_whole(postgres):
    with closing(open_store(postgres.database())) as store:
        engine = holding(Engine(store).send(*[pair(1, 1)] * 200).save().send(pair(1, 0)), 0)
        assert engine.metrics()("pairs_total") == 201
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        assert store.run(
            f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE {others}"
        ).rowcount
        assert engine.metrics()("pairs_total") == 201


@pytest.mark.slow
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


def test_models_are_tidied_though_one_checkpoint_follows_another(monkeypatch, caplog):
    monkeypatch.setattr("recalld.daemon.maintenance._MOST_DELTAS", -1)
    caplog.set_level("INFO", "recalld")
    engine = Engine(retire_after="1d").send(pair(1, 1, model="idle"))
    engine.now += 2 * DAY
    for _ in range(20):
        engine.send(pair(1, 1, model="busy"))
    assert "'idle' is retired" in caplog.text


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


@pytest.mark.slow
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
    assert [each.subject.value for each in engine.view().verdicts] == ["stays"]
    metrics = engine.send(pair(1, 1, v="new")).send(pair(1, 1, v="old")).metrics()
    assert [metrics("segment_samples", value=v) for v in ("old", "new", "(other)")] == [
        601,
        1,
        None,
    ]
    assert metrics("segment_objective", value="old") == pytest.approx(0.8)
