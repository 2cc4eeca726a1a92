"""Replacing and dropping a period, and what notices that the past was sent again."""

import random
import shutil
from contextlib import closing

import pytest

from recalld.analysis.features.rows import inputs_of
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.errors import Failure, Outage
from recalld.state.store.postgres import PostgresStore
from recalld.state.store.sqlite import SqliteStore
from tests.support import formats
from tests.support.engine import NOW, Engine, pair, said, told
from tests.support.programs import ROOT
from tests.support.repairing import replace

GOAL = {"class": 1, "at_least": 0.8}
EVERYTHING = {
    "windows": ["1h", "24h", "7d", "last50"],
    "segments": {"site": "site"},
    "features": ["size"],
    "objectives": [GOAL, {"metric": "accuracy", "max_drop": 0.15}, GOAL | {"segment": "site"}],
    "examples": True,
}
SETUPS = {
    "plain": {},
    "by answer": {"join": {"horizon": "2d"}},
    "by prediction": {"join": {"horizon": "2d", "time": "prediction"}},
    "defaults": {"join": {"horizon": "1d", "default_answer": 0}},
    "sampled": {"join": {"horizon": "2d", "sampled": True}},
    "shadow": {"join": {"horizon": "2d"}, "models": {"next": {"baseline": "default"}}},
}
OF_THE_PROCESS = (
    "_total",
    "pending",
    "limit",
    "answer_delay",
    "answered_ratio",
    "last_event",
    "_stopped",
)


def day_of(seed, day, config, recall=0.9, size=240, odd=False):
    """Each answer comes within three hours."""
    rng, found, join = random.Random(f"{seed} {day} {odd}"), [], config.get("join")
    for n in range(size):
        time, answer = NOW + day * DAY + n * DAY // size, int(rng.random() < 0.5)
        name, site = f"{day}-{n}", rng.choice(["eu", "odd" if odd else "us"])
        for model in ("default", *config.get("models", ())):
            value = answer if rng.random() < recall else 1 - answer
            about = {"model": model, "timestamp": time, "site": site, "size": n % 7}
            found.append(said(name, value, score=(value + rng.random()) / 2, **about))
            found[-1] |= {} if join else {"answer": answer}
        is_unseen = join and (
            (join.get("sampled") and not value and rng.random() < 0.5)
            or ("default_answer" in join and not answer)
        )
        if join and not is_unseen:
            found.append(told(name, answer, timestamp=time + rng.randrange(3 * HOUR)))
    return found


def lived(engine, records, days, seed=0):
    """From where its clock stands, with checkpoints and kills on the way."""
    rng = random.Random(seed)
    for end in range(engine.now + 8 * HOUR, NOW + days * DAY + 1, 8 * HOUR):
        due = [each for each in records if engine.now <= each["timestamp"] < end]
        engine.now = end
        engine.send(*sorted(due, key=lambda each: each["timestamp"])).wait(0)
        rng.choice([engine.restart, engine.view, lambda: engine.save(False)])()
    return engine


def figures(engine):
    return {
        (name, *sorted(each.labels.items())): each.value
        for name, samples in engine.metrics().by_name.items()
        for each in samples
        if not any(part in name for part in OF_THE_PROCESS)
    }


def counters(engine):
    found = engine.metrics().by_name
    return {
        (n, *s.labels.items()): s.value for n in found if n.endswith("_total") for s in found[n]
    }


def history(engine, **asked):
    return [{k: v for k, v in row.items() if k != "repaired"} for row in engine.history(**asked)]


def sampled_pairs(engine):
    pairs = inputs_of(engine.view(), "default").pairs
    return sorted(
        zip(pairs.time, pairs.codes[0], (pairs.kinds[k][:3] for k in pairs.kind), strict=True)
    )


def assert_alike(repaired, fresh, exact_breaches):
    ours, theirs = figures(repaired), figures(fresh)
    if not exact_breaches:
        ours, theirs = (
            {k: v for k, v in each.items() if "objective" not in k[0] or "breached" in k[0]}
            for each in (ours, theirs)
        )
    assert ours.keys() ^ theirs.keys() == set()
    assert ours == pytest.approx(theirs, abs=1e-6)
    for asked in ({}, {"segment": "site"}, {"by": "hour"}):
        assert history(repaired, **asked) == history(fresh, **asked)
    assert sampled_pairs(repaired) == sampled_pairs(fresh)
    keys = ("metric", "class", "value", *(("start", "end", "onset") if exact_breaches else ()))
    found = [
        sorted(repr([b.get(k) for k in keys]) for b in e.breaches()) for e in (repaired, fresh)
    ]
    assert found[0] == found[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "day", "recall"),
    [
        *((setup, 1, 0.9) for setup in SETUPS if setup != "sampled"),
        ("plain", 2, 0.4),
        ("sampled", 4, 0.9),
        ("by answer", 4, 0.9),
        ("defaults", 4, None),
        ("shadow", 4, None),
    ],
)
def test_after_a_repair_all_reads_as_a_fresh_run_on_the_right_data(tmp_path, setup, day, recall):
    config, seed = EVERYTHING | SETUPS[setup], f"{setup} {day}"
    if day == 4:  # no pair is kept from before the last 50, so such a window has to fill again
        config["windows"] = config["windows"][:-1]
    others = [each for d in range(7) if d != day for each in day_of(seed, d, config)]
    wrong = day_of(seed, day, config, 0.9 if recall == 0.4 else 0.4, odd=True)
    right = recall and day_of(seed, day, config, recall)
    ours = lived(Engine(**config), others + wrong, 5, seed)
    fresh = lived(Engine(**config), others + (right or []), 5)
    assert history(ours) != history(fresh)
    before, models = counters(ours), ("default", *config.get("models", ()))
    known = right and [each for each in right if each["timestamp"] < ours.now]
    for _ in range(2):
        replace(ours, tmp_path, known, NOW + day * DAY, NOW + (day + 1) * DAY, models)
    assert before == counters(ours)
    exact = setup in ("plain", "by prediction", "sampled")
    assert_alike(ours.restart(), fresh, exact)
    assert ours.least_count() > -1e-6
    for engine in (ours, fresh):  # with the answers that were still to come
        lived(engine, others + (right or []), 7)
    assert_alike(ours, fresh, exact)
    for name in ("pending", "limit_used"):
        about = {"half": "prediction"} if name == "pending" else {"limit": "waiting"}
        assert ours.metrics().sum(name, **about) == fresh.metrics().sum(name, **about)


def week(**config):
    records = [each for day in range(6) for each in day_of(0, day, config, size=24)]
    return lived(Engine(**config), records, 6)


def test_the_plan_shows_before_and_after_and_changes_nothing(tmp_path):
    engine = week().send(pair(1, 1, model="other", timestamp=NOW + DAY))
    was, right = engine.history(), [pair(1, n % 2, timestamp=NOW + DAY + n) for n in range(10)]
    [plan] = replace(engine, tmp_path, right, NOW + DAY, NOW + 2 * DAY, yes=False)["models"]
    assert (plan["before"]["samples"], plan["after"]["samples"], plan["after"]["recall"]) == (
        24,
        10,
        0.5,
    )
    assert engine.history() == was
    replace(engine, tmp_path, right, NOW + DAY, NOW + 2 * DAY)
    assert {row["period"][:10] for row in engine.history() if row.get("repaired")} == {"2025-11-03"}
    assert engine.metrics()("samples", model="other") == 1


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([], "There are no records"),
        (
            [pair(1, 1, timestamp=NOW), pair(1, 1, timestamp=NOW + DAY)],
            "line 2 lies outside the period",
        ),
        ([pair(1, 1, timestamp=NOW, model="b")], "line 1 is of another model"),
        ([pair(1, 1)], "has no time"),
        ([{"timestamp": NOW}], "no prediction of 'default' in 1 record"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(tmp_path, records, words):
    engine = Engine().send(pair(1, 1)).wait(DAY)
    with pytest.raises(Failure, match=words):
        replace(engine, tmp_path, records, NOW, NOW + DAY)
    assert engine.metrics()("samples") == 1


def test_old_counts_grow_coarse_and_it_names_bounds_that_do(tmp_path):
    engine = week()
    replace(engine, tmp_path, None, NOW + 5 * DAY, NOW + 5 * DAY + 3 * HOUR)
    assert engine.metrics()("samples") == 6 * 24 - 3
    with pytest.raises(Failure, match=r"--since 2025-11-03T00:00:00.00:00 --until 2025-11-04T00"):
        replace(engine, tmp_path, None, NOW + DAY + HOUR, NOW + DAY + 90 * MINUTE)
    engine.wait(130 * DAY)
    assert engine.store.run("SELECT count(*) FROM recalld_totals").fetchone()[0] == 1
    with pytest.raises(Failure, match=r"--since 2025-11-01T00:00:00.00:00 --until 2025-12-01T00"):
        replace(engine, tmp_path, None, NOW + DAY, NOW + 2 * DAY)
    replace(engine, tmp_path, None, NOW - DAY, NOW + 29 * DAY)
    assert not engine.metrics()("samples") and engine.history() == []


def test_counts_of_an_earlier_release_are_replaced_as_a_whole(tmp_path):
    shutil.copy(ROOT / "tests/unit/state/formats/3.db", tmp_path)
    with closing(SqliteStore(tmp_path / "3.db")) as store:
        engine = Engine(store, **formats.CONFIG).wait(HOUR)
        engine.send(*[pair(1, 1, score=0.5)] * 4)
        replace(engine, tmp_path, [pair(1, 0, score=0.25, timestamp=NOW)] * 4, NOW, NOW + HOUR)
        assert engine.save().metrics().cells(model="default") == {("1", "1"): 4, ("1", "0"): 4}
        assert engine.metrics()("brier", model="default") == pytest.approx((0.25 + 0.5625) / 2)


def test_a_wrong_positive_is_mended(tmp_path):
    records = [
        {"answer": "ab"[n % 2], "score": 0.9 - 0.8 * (n % 2), "timestamp": NOW + n}
        for n in range(20)
    ]
    config = {"classes": ["a", "b"], "threshold": 0.5}
    engine = Engine(**config, positive="b").wait(HOUR).send(*records).wait(9 * DAY)
    assert engine.reload(**config, positive="a").metrics()("accuracy") == 0
    replace(engine, tmp_path, records, NOW, NOW + DAY)
    assert engine.metrics()("accuracy") == engine.metrics()("roc_auc") == 1


def test_a_backfill_meets_answers_that_came_first_also_when_it_is_done_twice(tmp_path):
    engine = Engine(join={}).wait(DAY).send(told("a", 1))
    for _ in range(2):
        replace(engine, tmp_path, [said(n, 1, timestamp=NOW) for n in "ab"], NOW, NOW + DAY)
        assert engine.metrics()("samples") == 1 == engine.metrics().sum("pending")
    assert engine.send(told("b", 0)).metrics()("precision", class_="1") == 0.5


def test_a_period_older_than_a_detectors_steps_loses_its_breach_and_others_stay(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("recalld.analysis.objectives.detector._KEPT_STEPS", 100)
    config = {"objectives": [GOAL]}
    records = [
        each for d in range(7) for each in day_of(0, d, config, 0.4 if d in (1, 3) else 0.95)
    ]
    engine = lived(Engine(**config), records, 7).wait(MINUTE)
    _, second = engine.breaches()
    replace(engine, tmp_path, day_of(0, 1, config, 0.95), NOW + DAY, NOW + 2 * DAY)
    [left] = engine.restart().breaches()
    assert all(left[key] == second[key] for key in ("onset", "start", "end", "target"))


def test_a_failure_in_the_middle_leaves_all_as_it_was(tmp_path, monkeypatch):
    engine = week(join={})
    was = figures(engine), engine.metrics().sum("pending"), list(engine.store.pages("entries"))

    def fail():
        raise Outage("store", "gone")

    monkeypatch.setattr(engine.store, "fence", fail)
    with pytest.raises(Outage):
        replace(engine, tmp_path, None, NOW, NOW + 6 * DAY)
    monkeypatch.undo()
    assert was == (
        figures(engine.restart()),
        engine.metrics().sum("pending"),
        list(engine.store.pages("entries")),
    )


def test_every_replica_follows(tmp_path, postgres):
    url, config = postgres.database(), {"join": {}, "objectives": [GOAL]}
    with closing(PostgresStore(url)) as one, closing(PostgresStore(url)) as other:
        first, second = Engine(one, **config), Engine(other, **config)
        lived(first, day_of(0, 0, config, 0.4), 2)
        second.now = first.now
        assert second.wait(0).breaches()
        first.send(pair(1, 1, id="unseen", timestamp=NOW + HOUR))
        replace(second, tmp_path, [said("a", 1, timestamp=NOW)], NOW, NOW + DAY)
        first.send(told("a", 1))
        for engine in (first, second.wait(0), second.save().restart()):
            assert engine.metrics().cells() == {("1", "1"): 1} and not engine.breaches()


def test_the_past_sent_again_is_not_complete_until_it_is_replaced(tmp_path):
    records = [each for day in range(6) for each in day_of(0, day, {}, size=24)]
    engine = Engine(segments={"site": "site"}).wait(6 * DAY)
    for at in range(0, len(records), 10):
        engine.send(*records[at : at + 10])
    assert all(row["complete"] for row in engine.history())
    engine.send(*records[:48]).save()
    for asked in ({}, {"segment": "site"}):
        late = {
            (row["period"][:10], row["late"])
            for row in engine.history(**asked)
            if not row["complete"]
        }
        assert late == {("2025-11-02", 24), ("2025-11-03", 24)}
    assert "48 predictions came for days that were complete" in " ".join(
        engine.detail()["warnings"]
    )
    replace(engine, tmp_path, records[:48], NOW, NOW + 2 * DAY)
    assert all(row["complete"] for row in engine.history()) and engine.metrics()("samples") == 144
    assert "complete" not in " ".join(engine.detail()["warnings"])


def test_a_backlog_out_of_order_is_not_late():
    engine = Engine().wait(6 * DAY)
    engine.feed.read_up_to = NOW
    engine.send(pair(1, 1, timestamp=NOW + 5 * DAY)).send(pair(1, 1, timestamp=NOW + DAY))
    assert all(row["complete"] for row in engine.history())


@pytest.mark.parametrize("target", [0.3, 0.93])
def test_a_breach_keeps_its_facts_when_the_target_changes(target):
    records = [each for d in range(3) for each in day_of(0, d, {}, (0.9, 0.5, 1)[d])]
    engine = lived(Engine(objectives=[GOAL]), records, 3)
    [was] = engine.breaches()
    engine.reload(objectives=[GOAL | {"at_least": target}])
    assert engine.breaches() == [was] == engine.save().restart().breaches() and was["target"] == 0.8


def test_an_open_breach_ends_when_its_target_is_lowered_and_stays_on_record():
    engine = lived(Engine(objectives=[GOAL]), day_of(0, 0, {}, 0.4), 1)
    [breach] = engine.reload(objectives=[GOAL | {"at_least": 0.3}]).breaches()
    assert (breach["end"], breach["target"]) == ("2025-11-03T00:00:00Z", 0.8)


def test_the_commands_show_a_plan_and_then_act_on_a_stopped_state(cli, tmp_path):
    (tmp_path / "a.csv").write_text("answer,prediction,timestamp\n1,1,2025-03-02\n1,0,2025-03-09\n")
    period = "--model", "default", "--since", "2025-03-01", "--until", "2025-04-01"
    plan = cli("state", "replace", "a.csv", *period, config={"objectives": [GOAL]})
    assert plan.status == 1 and "0.500" in plan.out and "Add --yes" in plan.err
    assert "Give the config" in cli("state", "replace", "a.csv", *period, "--yes").err
    assert cli("state", "replace", "a.csv", *period, "--yes", "-c", "config.yaml").status == 0
    assert " 2 " in cli("state", "show").out
    assert (
        "nearest is 'default'"
        in cli("state", "drop", *period, "--model", "defolt", "-c", "config.yaml").err
    )
    assert cli("state", "drop", *period, "--yes", "-c", "config.yaml").status == 0
    assert " 2 " not in cli("state", "show").out


def test_a_backfill_grows_coarse_as_it_reads_and_keeps_the_same_breach(tmp_path, monkeypatch):
    config = {"objectives": [GOAL], "segments": {"site": "site"}}
    records = [
        each for d in range(7) for each in day_of(0, d, config, 0.4 if d == 2 else 0.95, 720)
    ]
    fresh, ours = lived(Engine(**config), records, 7), Engine(**config).wait(7 * DAY)
    monkeypatch.setattr("recalld.daemon.maintenance._MOST_HEAD_OVER_FILES", 1)
    monkeypatch.setattr("recalld.sources.files.once.BATCH_RECORDS", 1)
    replace(ours, tmp_path, records, NOW, NOW + 7 * DAY)
    [breach], [right] = ours.restart().breaches(), fresh.breaches()
    assert all(breach[key] == right[key] for key in ("onset", "start", "end", "summary"))
    assert history(ours) == history(fresh)
