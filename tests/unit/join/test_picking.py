import csv
import io
import json
from contextlib import closing

import numpy as np
import pytest
from pytest import approx

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.daemon.forgetting import StoredJournal, forget_offline
from recalld.state.store.opening import open_store
from tests.support.engine import NOW, Engine, said, told
from tests.support.reviewing import Team, open_ids, recall_of, simulated_pool

POOL = simulated_pool(np.random.default_rng(0))
REVIEW = {"join": {"horizon": "3d"}, "review": {"per_day": 200}}


def listed(engine, model="default"):
    return [pick.listed() for pick in engine.store.picks.open(model, 10**6)]


@pytest.mark.slow
@pytest.mark.parametrize(("a_day", "scored"), [(3000, True), (20_000, True), (600, False)])
def test_the_budget_is_kept_over_a_week_from_a_cold_start(a_day, scored):
    pool = POOL if scored else (*POOL[:2], None)
    metrics = Team(1, a_day=a_day).run(pool, 7).engine.metrics()
    assert metrics("picked_total") == approx(1400, rel=0.1) and metrics("reviews_open") == 0


@pytest.mark.slow
def test_the_budget_holds_for_a_nightly_load_and_after_traffic_grows_tenfold():
    engine, first = Engine(**REVIEW), 0
    for night in range(14):
        size = 1000 if night < 7 else 10_000
        engine.send(*(said(n, n % 2) for n in range(first, first + size))).wait(
            DAY + night % 3 * HOUR - HOUR
        )
        first += size
        if night in (6, 13):
            assert engine.metrics()("picked_total") == approx(200 * (night + 1), rel=0.15)


def test_batches_restarts_and_replicas_make_the_same_picks(postgres):
    team = Team(2)
    events = [event for _ in range(4) for event in team.predictions(POOL)]
    at_once = team.engine.send(*events)
    with closing(open_store(url := postgres.database())) as one, closing(open_store(url)) as other:
        engines = Engine(one, **REVIEW), Engine(other, **REVIEW)
        for turn, start in enumerate(range(0, len(events), 337)):
            engine = engines[turn % 2]
            engine.now = at_once.now
            (engine.save() if turn % 5 else engine).restart().send(*events[start : start + 337])
        assert listed(engine) == listed(at_once) != []


def test_an_answer_that_nobody_asked_for_changes_no_ratio():
    team = Team(3).run(POOL, 2)
    events = team.predictions(POOL)
    before, picks = team.engine.send(*events).metrics(), set(open_ids(team.engine))
    others = [each["id"] for each in events if each["id"] not in picks][:50]
    after = team.engine.send(
        *(told(name, 1) for name in others), told("x", 1, prediction=0) | {"id": None}
    ).metrics()
    assert after("unpicked_answers_total") == 51 and after("samples") == before("samples")
    assert after("recall", **{"class": "1"}) == approx(before("recall", **{"class": "1"}), abs=1e-4)
    assert sum(map(len, team.engine.store.pages("entries"))) == after("picked_total") + 50


@pytest.mark.slow
def test_intervals_hold_though_a_third_of_the_queue_is_never_reached():
    found = [
        Team(seed, a_day=2000).run(POOL, 3, lambda names: names[: len(names) * 2 // 3]).scores()
        for seed in range(40)
    ]
    truth = recall_of(*POOL[:2])
    assert np.mean([each["recall_lower"] <= truth <= each["recall_upper"] for each in found]) >= 0.9
    assert np.mean([each["recall"] for each in found]) == approx(truth, abs=0.025)


def test_a_band_that_reviewers_skip_is_named_and_recall_is_left_out():
    team = Team(4)
    for _ in range(8):
        events = team.predictions(POOL)
        scores = {each["id"]: each["score"] for each in events}
        team.answer(n for n in open_ids(team.engine.send(*events)) if scores.get(n, 0) > 0.01)
    assert "recall" not in team.scores() and team.scores()["precision"] > 0.4
    assert "no pick of '0' with a score from 0 to 0.01" in " ".join(
        team.engine.detail()["warnings"]
    )


@pytest.mark.slow
def test_with_many_classes_accuracy_is_known_before_each_has_a_pick():
    rng, engine = np.random.default_rng(5), Engine(**REVIEW)
    classes = rng.integers(500, size=6000).tolist()
    engine.wait(2 * DAY).send(
        *(said(n, c, timestamp=NOW + n * 28_000) for n, c in enumerate(classes))
    )
    answers = (told(n, classes[int(n)] if int(n) % 5 else "other") for n in open_ids(engine))
    assert engine.send(*answers).metrics()("accuracy") == approx(0.8, abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("shadow_first", [False, True])
def test_a_shadow_segments_history_and_corrections_all_rest_on_the_same_picks(shadow_first):
    team = Team(6, models={"next": {"baseline": "default"}}, segments={"side": "side"}, history={})
    for _ in range(8):
        events = [each | {"side": n % 2} for n, each in enumerate(team.predictions(POOL))]
        shadow = [each | {"model": "next", "prediction": each["score"] > 0.6} for each in events]
        for half in (shadow, events) if shadow_first else (events, shadow):
            team.engine.send(*half)
        names = open_ids(team.engine)
        team.engine.send(*(told(name, 0, model="default") for name in names)).wait(MINUTE)
        team.answer(names)
    engine, one = team.engine.save().restart(), {"class": "1"}
    metrics, compared = engine.metrics(), engine.compared("next", metric="recall", window="all")
    assert (
        metrics("samples", model="next")
        == metrics("samples", model="default")
        == metrics("picked_total")
    )
    assert metrics("recall", model="default", **one) == approx(team.true_recall(), abs=0.08)
    assert compared["kind"] == "paired" and compared["difference"] < -0.1
    assert metrics("segment_recall", model="default", value="0", **one) > 0.6
    assert metrics("roc_auc", model="default") > 0.95 and not open_ids(engine, "next")
    [month] = engine.history(by="month", **one)
    assert month["recall"] == approx(metrics("recall", model="default", **one))
    assert month["predictions"] == len(team.truth)


@pytest.mark.slow
def test_a_drop_is_paged_and_a_steady_model_is_not():
    team = Team(7, per_day=600, objectives=[{"class": 1, "at_least": 0.7, "step": "10m"}]).run(
        POOL, 5
    )
    assert team.engine.metrics()("objective_breached") == 0
    worse = POOL[0], POOL[2] > 0.95, POOL[2]
    assert team.run(worse, 4).engine.wait(HOUR).metrics()("objective_breached") == 1


def test_the_page_says_what_budget_would_judge_an_objective():
    team = Team(8, per_day=60, windows=["24h"], objectives=[{"class": 1, "at_least": 0.8}]).run(
        POOL, 3
    )
    assert "A `review.per_day` of about" in " ".join(team.engine.detail()["warnings"])


SHOWN = {
    "per_day": 100,
    "show": {"text": "post.text"},
    "link": "https://admin.example/{id}?q={post.tag}",
}


@pytest.mark.parametrize("end", ["answer", "horizon", "forget"])
def test_what_is_shown_is_bounded_and_is_deleted_with_its_pick(end):
    engine = Engine(join={"horizon": "1h"}, review=SHOWN)
    engine.send(said("a/b", 1, post={"text": "secret" * 2000, "tag": "x&y"})).save().restart()
    [pick] = listed(engine)
    assert (
        pick["link"] == "https://admin.example/a%2Fb?q=x%26y" and len(pick["show"]["text"]) == 4000
    )
    assert "secret" not in engine.metrics().text
    if end == "forget":
        forget_offline(engine.store, StoredJournal.of(engine.store), ["default"])
    engine.restart().send(*[told("a/b", 1)] * (end == "answer")).wait(2 * HOUR * (end == "horizon"))
    assert listed(engine) == [] and not engine.metrics()("reviews_open")


@pytest.mark.parametrize(
    ("url", "link"), [("javascript:alert(1)", None), ("https://a.example/b", "https://a.example/b")]
)
def test_only_a_web_address_is_a_link(url, link):
    engine = Engine(join={}, review={"per_day": 100, "link": "{url}"}).send(said(1, 1, url=url))
    assert listed(engine)[0]["link"] == link


def test_each_row_of_a_batch_shows_its_own_input():
    engine = Engine(join={}, batch=True, review={"per_day": 100, "show": ["texts"]})
    engine.send(said("q", [1, 0], texts=["first", "second"]))
    picks = {pick["show"]["texts"]: pick["id"] for pick in listed(engine)}
    assert engine.send(told(picks["second"], 1)).metrics()("reviews_open") == 1
    assert [pick["show"]["texts"] for pick in listed(engine)] == ["first"]


def test_picks_stay_open_and_count_once_review_is_turned_off():
    engine = Engine(**REVIEW).send(said(1, 1), said(2, 0)).reload(join={"horizon": "3d"})
    metrics = engine.send(told(1, 1), told(2, 1)).metrics()
    assert (metrics("recall", **{"class": "1"}), metrics("reviews_open"), listed(engine)) == (
        0.5,
        0,
        [],
    )


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"review": {"per_day": 5}}, "`review` needs `join`"),
        (REVIEW | {"review": {"per_day": 0}}, "per_day: should be over 0"),
        (REVIEW | {"review": {"show": ["a"]}}, "give `per_day`"),
        (REVIEW | {"join": {"sampled": True}}, "remove `join.sampled`"),
        (REVIEW | {"join": {"default_answer": 0}}, "remove `join.default_answer`"),
        (REVIEW | {"fields": {"weight": "w"}}, "remove `fields.weight`"),
        (REVIEW | {"review": {"per_day": 5, "link": "javascript:{id}"}}, "should begin with http"),
        ({"kafka": {"review_topic": "t"}}, "needs `review`"),
    ],
)
def test_a_config_that_cannot_work_gets_a_clear_error(cli, config, words):
    done = cli("check", "--offline", config=config)
    assert done.status == 2 and words in done.err


@pytest.fixture
def past(tmp_path):
    """Six days, with the answers in a file of their own."""
    team = Team(9)
    events = [e | {"text": "=1+1"} for _ in range(12) for e in team.predictions(POOL)]
    answers = [
        told(e["id"], y, timestamp=e["timestamp"] + HOUR)
        for e, y in zip(events, team.truth, strict=True)
    ]
    for name, lines in (("a.jsonl", events), ("b.jsonl", answers)):
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
    return team


@pytest.mark.slow
def test_a_rehearsal_uses_only_the_answers_that_a_budget_buys(cli, past):
    flags = "report", "a.jsonl", "b.jsonl", "--format", "prometheus"
    rehearsed, whole = (
        cli(*flags, "--rehearse", config=REVIEW).metrics,
        cli(*flags, config=REVIEW).metrics,
    )
    assert rehearsed("samples") == approx(1200, rel=0.1) and whole("samples") == len(past.truth)
    assert whole("recall", **{"class": "1"}) == approx(past.true_recall())
    lower, upper = (rehearsed(f"recall_{end}", **{"class": "1"}) for end in ("lower", "upper"))
    assert lower < past.true_recall() < upper
    goal = {"objectives": [{"class": 1, "at_least": 0.97, "step": "10m"}]}
    found = cli("backtest", *flags[1:3], "--rehearse", "--format", "json", config=REVIEW | goal)
    assert json.loads(found.out)[0]["metric"] == "recall"


@pytest.mark.slow
@pytest.mark.parametrize("reading", [REVIEW, {"join": {}, "fields": {"weight": "weight"}}])
def test_a_sample_with_its_answers_filled_in_goes_into_report(cli, past, tmp_path, reading):
    config = REVIEW | {"review": {"per_day": 1, "show": ["text"]}}
    rows = list(
        csv.DictReader(io.StringIO(cli("sample", "a.jsonl", "--size", 1500, config=config).out))
    )
    assert len(rows) == 1500 and rows[0]["text"] == "'=1+1" and "prediction" not in rows[0]
    assert sum(float(row["weight"]) for row in rows) == approx(len(past.truth), rel=0.1)
    with (tmp_path / "done.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"answer": past.truth[int(row["id"][2:])]} for row in rows)
    metrics = cli("report", "a.jsonl", "done.csv", "--format", "prometheus", config=reading).metrics
    assert metrics("recall", **{"class": "1"}) == approx(past.true_recall(), abs=0.06)
