"""A state that a release wrote, opened by this version."""

import random
import time

import pytest

from tests.support.engine import pair, said, told
from tests.support.released import RELEASES, released

CONFIG = {
    "http": {"ingest": True},
    "windows": ["1h", "24h", "last50"],
    "fields": {"weight": "w"},
    "segments": {"site": "site"},
    "join": {"horizon": "2d"},
    "objectives": [{"class": 1, "at_least": 0.8}, {"class": 1, "max_drop": 0.1}],
    "models": {"tags": {"multilabel": True, "objectives": []}},
}
CHANGED = ("process_", "commit_", "last_commit", "limit_used", "objective_evidence")


def series(daemon):
    return {
        (name, *sorted(each.labels.items())): each.value
        for name, samples in daemon.metrics().by_name.items()
        for each in samples
        if not name.startswith(CHANGED)
        and (each.labels.get("model") != "weighed" or name[-5:] not in ("lower", "upper", "_data"))
    }


@pytest.mark.parametrize("stores", RELEASES)
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_every_series_is_as_it_was_and_waiting_halves_still_pair(run, cli, request, store, stores):
    rng, now = random.Random(1), time.time()
    config = CONFIG | (
        {"state": request.getfixturevalue("postgres").database()} if store == "postgres" else {}
    )
    old = run(config, env=released(stores)).ready()
    for turn in range(2):  # one in the snapshot, and one in the journal
        for minute in range(20):
            about = {"timestamp": now - 3000 + 60 * (20 * turn + minute), "site": rng.choice("ab")}
            answers = [rng.random() < 0.5 for _ in range(100)]
            scores = [rng.random() * 0.55 + a * (0.45 - 0.3 * turn) for a in answers]
            old.post(
                [pair(a, s > 0.5, score=s, **about) for a, s in zip(answers, scores, strict=True)]
            )
        old.post([pair(["a", "b"], ["b"], model="tags"), pair(1, 0, w=2.5, model="weighed"), {}])
        old.post([said(f"waits{turn}", 1, score=0.9), pair(1, 1, id=turn), told(f"early{turn}", 0)])
        old.post([told(turn, 0)])
        if not turn:
            old.stop()
            old.start().ready()
    before = series(old)
    assert old.metrics().sum("objective_breached", model="default") == 2
    if store == "sqlite":
        old.kill()
    assert f"format {stores}" in cli("state", "show", config=config).out
    new = run(config).ready()
    assert f"from format {stores}" in new.log()
    if store == "postgres":  # as in a rolling update, which waits for the new one to be ready
        assert old.process.wait(30) == 1 and "newer recalld" in old.log()
    after = series(new)
    assert {key: after.get(key) for key in before} == pytest.approx(before, abs=1e-9)
    new.post([told("waits0", 1), told("waits1", 1), said("early0", 0), told(0, 1)])
    metrics = new.metrics()
    assert (
        metrics("pairs_total", model="default") == 4005
        and metrics("corrected_total", model="default") == 3
    )
    assert metrics("limit_used", limit="waiting") == 6 and "no longer" not in new.log()


@pytest.mark.parametrize(
    "how", [{"join": {"sampled": True}}, {"join": {}, "fields": {"withheld": "blocked"}}]
)
def test_scaled_counts_and_their_open_breach_carry_over_from_format_2(run, how):
    def minute(at, misses):
        """Of 40 flagged, 20 have an answer. All of the 100 others do."""
        about = {"timestamp": now - 3000 + 60 * at}
        flagged = [said(f"f{at} {n}", 1, blocked=n >= 20, **about) for n in range(40)]
        answers = [told(f"f{at} {n}", 1, **about) for n in range(20)]
        return (
            flagged + answers + [pair(n < misses, 0, id=f"{at} {n}", **about) for n in range(100)]
        )

    now = time.time()
    config = how | {"http": {"ingest": True}, "objectives": [{"class": 1, "at_least": 0.8}]}
    old = run(config, env=released(2)).ready()
    for at in range(20):
        old.post(minute(at, misses=40))
    assert old.metrics()("objective_breached") == 1
    old.stop()
    new = run(config).ready()
    metrics = new.metrics()
    assert metrics("recall", class_="1") == pytest.approx(0.5)
    assert metrics("objective_breached") == 1
    for at in range(20, 48):
        new.post(minute(at, misses=0))
    metrics = new.metrics()
    assert metrics("recall", class_="1") == pytest.approx(48 / 68)
    assert metrics("objective_breached") == 0


def test_a_half_of_format_1_keeps_its_score_and_the_order_of_its_answers(run):
    now, config = time.time(), {"http": {"ingest": True}, "join": {}}
    old = run(config, env=released(1)).ready()
    old.post([said("a", 1, score=0.75, timestamp=now - 50), told("b", 1, timestamp=now - 10)])
    old.post([told("b", 0, timestamp=now - 20)])
    old.stop()
    new = run(config).ready()
    new.post([told("a", 1), said("b", 1, timestamp=now - 50)])
    metrics = new.metrics()
    assert metrics("brier") == 0.25**2 and metrics("confusion", answer="1", prediction="1") == 2


def test_a_half_of_format_2_reaches_the_window_that_it_was_counted_in(run):
    config = {"http": {"ingest": True}, "join": {"time": "prediction"}, "windows": ["1h"]}
    run(config, env=released(2)).ready().stop()
    config["windows"] = ["1h", "2h"]
    old = run(config, env=released(2)).ready()
    old.post([said("a", 1)])
    old.stop()
    new = run(config | {"windows": ["1h", "2h", "3h"]}).ready()
    new.post([told("a", 1)])
    metrics = new.metrics()
    assert [metrics("samples", window=each) for each in ("1h", "2h", "3h")] == [1, 1, 0]


def test_an_answer_of_format_3_that_came_after_its_model_was_forgotten_still_waits(run):
    token = {"token": "t" * 32, "models": ["*"], "may": ["read", "post", "manage"]}
    config = {"http": {"ingest": True, "tokens": [token]}, "join": {}}
    old = run(config, env=released(3)).ready()
    old.http.headers["authorization"] = f"Bearer {'t' * 32}"
    old.post([said("a", 1, model="m"), told("before", 1, model="m", timestamp=time.time() - 5)])
    assert old.http.post("/v1/forget?model=m").status_code == 200
    time.sleep(0.01)
    old.post([told("after", 1, model="m")])
    old.stop()
    new = run(config).ready()
    new.http.headers.update(old.http.headers)
    new.post([said("before", 0, model="m"), said("after", 1, model="m"), told("a", 0)])
    metrics = new.metrics()
    assert metrics("pairs_total") == metrics("true_positives_total", class_="1") == 1
