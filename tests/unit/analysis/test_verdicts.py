import json
import random

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from tests.support.data import path_of
from tests.support.engine import NOW, Engine, pair

AT_LEAST = {"metric": "recall", "class": "fraud", "at_least": 0.8}
MAX_DROP = {"metric": "recall", "class": "fraud", "max_drop": 0.05}


def minute(time, recall, size=100, **more):
    hits = round(recall * size)
    return [
        pair("fraud", "fraud" if n < hits else "legit", timestamp=time, **more) for n in range(size)
    ]


def live(engine, recalls, size=100, **more):
    """The verdict after each minute."""
    verdicts = []
    for recall in recalls:
        engine.send(*minute(engine.now, recall, size, **more)).wait(MINUTE)
        verdicts.append(int(engine.view().verdicts[0].breached_since is not None))
    return verdicts


@pytest.mark.parametrize("objective", [AT_LEAST, MAX_DROP])
def test_a_drop_is_one_breach_that_ends_by_itself(objective):
    verdicts = live(Engine(objectives=[objective]), [0.87] * 12 + [0.6] * 6 + [0.87] * 10)
    assert verdicts == [0] * 14 + [1] * 6 + [0] * 8


def test_a_backlog_whose_partitions_lie_weeks_apart_gives_the_verdict_of_live_traffic():
    start, rng = NOW - 10_000 * MINUTE, random.Random(1)
    recalls = [0.5 if 2000 <= n < 2300 else 0.88 for n in range(10_000)]
    events = [
        pair("fraud", "fraud" if rng.random() < recall else "legit", timestamp=start + n * MINUTE)
        for n, recall in enumerate(recalls)
        for _ in range(2)
    ]
    engine = Engine(objectives=[AT_LEAST])
    engine.feed.read_up_to = start
    for partition in (events[::2], events[1::2]):
        engine.wait(MINUTE).send(*partition).save().wait(MINUTE)
    [expected] = Engine(objectives=[AT_LEAST]).send(*events).view().verdicts[0].breaches
    assert engine.view().verdicts[0].breaches == [expected]
    engine.feed.read_up_to = None
    assert len(engine.wait(MINUTE).stored().objectives[0].detector.rows) < 5000


def test_one_terrible_minute_pages_nobody_once_the_next_ones_are_good():
    assert not any(live(Engine(objectives=[AT_LEAST]), [0.9, 0.5, 0.92, 0.92, 0.92], size=200))


def test_a_recall_that_hovers_at_the_turning_point_does_not_flap():
    rng = random.Random(1)
    recalls = [0.5] * 5 + [rng.choice((0.7, 0.76, 0.82)) for _ in range(60)]
    assert all(live(Engine(objectives=[AT_LEAST]), recalls)[3:])


@pytest.mark.slow
def test_the_baseline_does_not_learn_the_drop():
    engine = Engine(objectives=[MAX_DROP])
    assert all(live(engine, [0.9] * 10 + [0.7] * 200)[14:])
    assert engine.metrics()("objective", kind="max_drop") == pytest.approx(0.85)


def test_too_little_data_is_said_and_is_no_breach():
    engine = Engine(objectives=[AT_LEAST, MAX_DROP]).send(pair("legit", "legit")).wait(MINUTE)
    assert engine.metrics().sum("objective_enough_data") == 0
    live(engine, [0, 0, 0, 0], size=1)
    metrics = engine.metrics()
    assert metrics.sum("objective_breached") == metrics.sum("objective_enough_data") == 0
    assert metrics("objective", kind="max_drop") is None
    live(engine, [1])
    assert engine.metrics()("objective_enough_data", kind="at_least") == 1
    assert engine.wait(5 * DAY).metrics()("objective_enough_data", kind="at_least") == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_backlog_with_restarts_gives_the_verdict_of_live_traffic(seed):
    rng = random.Random(seed)
    recalls = [rng.uniform(0.8, 0.95) for _ in range(60)] + [
        rng.uniform(0.4, 0.9) for _ in range(20)
    ]
    watched, late = (Engine(objectives=[AT_LEAST, MAX_DROP]) for _ in range(2))
    live(watched, recalls, size=40)
    backlog = [e for n, recall in enumerate(recalls) for e in minute(NOW + n * MINUTE, recall, 40)]
    rng.shuffle(backlog)
    late.wait(80 * MINUTE)
    for start in range(0, len(backlog), 300):
        late.send(*backlog[start : start + 300]).view()
        late.save(whole=rng.random() < 0.5)
        late.restart()
    assert late.view().verdicts == watched.view().verdicts
    assert all(verdict.breached_since for verdict in late.view().verdicts)


@pytest.mark.slow
def test_a_breach_and_its_baseline_outlive_the_history_that_is_kept():
    engine = Engine(objectives=[MAX_DROP])
    live(engine, [0.9] * 10 + [0.5] * 4)
    before = engine.view().verdicts[0]
    times = range(engine.now, engine.now + 6000 * MINUTE, MINUTE)
    engine.wait(6000 * MINUTE).send(*(e for time in times for e in minute(time, 0.5, 2)))
    engine.save()
    engine.restart()
    [stored] = engine.stored().objectives
    assert len(stored.detector.rows) < 4700
    assert engine.view().verdicts[0][:3] == before[:3]


def test_a_weight_is_not_that_many_observations():
    engine = Engine(objectives=[AT_LEAST], fields={"weight": "w"})
    assert not any(live(engine, [0.5] * 6, size=2, w=1000))
    metrics = engine.metrics()
    assert metrics("recall_lower", class_="fraud") == pytest.approx(0.2538, abs=1e-4)  # 6 of 12


def test_objectives_cover_each_class_or_segment_value_unless_they_name_one():
    goals = [
        {"metric": "precision", "at_least": 0.5},
        {"metric": "precision", "class": "b", "at_least": 0.9},
        {"metric": "accuracy", "at_least": 0.8, "segment": "site"},
    ]
    engine = Engine(objectives=goals, segments={"site": "site"})
    for _ in range(4):
        engine.send(*[pair("a", "a", site="eu")] * 50, *[pair("a", "b", site="us")] * 50).wait(
            MINUTE
        )
    metrics = engine.metrics()
    assert [metrics("objective", class_=name) for name in "ab"] == [0.5, 0.9]
    assert [metrics("objective_breached", class_=name) for name in "ab"] == [0, 1]
    assert [metrics("segment_objective_breached", value=site) for site in ("eu", "us")] == [0, 1]


def test_a_changed_target_is_judged_on_the_kept_history():
    engine = Engine(objectives=[AT_LEAST])
    assert not any(live(engine, [0.85] * 8))
    engine.save()
    engine.restart(objectives=[AT_LEAST | {"at_least": 0.95}])
    assert engine.metrics()("objective_breached") == 1


@pytest.mark.slow
@pytest.mark.parametrize("time", ["answer", "prediction"])
def test_precision_is_not_judged_on_early_chargebacks_alone(time):
    goal = {"metric": "precision", "class": "fraud", "max_drop": 0.1}
    engine = Engine(
        objectives=[goal], join={"horizon": "10m", "default_answer": "legit", "time": time}
    )
    for n in range(40):
        predictions = [{"id": f"{n}-{k}", "prediction": "fraud"} for k in range(60)]
        engine.send(*predictions, *({"id": f"{n}-{k}", "answer": "fraud"} for k in range(30)))
        assert engine.wait(MINUTE + 1).metrics()("objective_breached") == 0
    assert engine.metrics()("objective") == pytest.approx(0.4, abs=0.02)


@pytest.mark.slow
def test_backtest_on_the_census_finds_exactly_the_real_drop(cli):
    files = path_of("census-answers.csv.gz"), path_of("census-predictions.csv.gz")
    config = {
        "join": {"horizon": "1d"},
        "objectives": [g | {"class": 1} for g in (AT_LEAST, MAX_DROP)],
    }
    breaches = json.loads(cli("backtest", *files, "--format", "json", config=config).out)
    assert sorted(each["kind"] for each in breaches) == ["at_least", "max_drop"]
    for each in breaches:
        # Recall falls for predictions from 03-12 07:30 to 03-15 18:00; answers lag up to 6 hours.
        assert (each["model"], each["metric"], each["class"]) == ("default", "recall", "1")
        assert "2025-03-12T08:30" < each["start"] < "2025-03-12T13:30"
        assert "2025-03-15T18:00" < each["end"] < "2025-03-16T12:00"


def test_backtest_leaves_the_end_of_a_lasting_breach_open(cli, tmp_path):
    events = [e for n in range(10) for e in minute(NOW - HOUR + n * MINUTE, 0.9 if n < 5 else 0.4)]
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events)))
    config = {"objectives": [AT_LEAST]}
    [breach] = json.loads(cli("backtest", "e.jsonl", "--format", "json", config=config).out)
    assert (breach["start"], breach["end"]) == ("2025-11-01T23:08:00Z", None)
    assert "still breached" in cli("backtest", "e.jsonl", config=config).out
    assert cli("backtest", "e.jsonl").status == 2
