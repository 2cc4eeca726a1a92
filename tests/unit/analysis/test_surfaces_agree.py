"""Whatever the set-up, every way of asking gives the same ratio, and it holds the truth."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from recalld.config.values import HOUR
from recalld.ingest.parsing.times import iso
from tests.support import crossings
from tests.support.crossings import ROUND, WAYS
from tests.support.engine import NOW, Engine, pair

GOAL = {"class": 1, "at_least": 0.999}


def nothing_is_negative(engine):
    assert engine.least_count() > -1e-6


@pytest.mark.slow
@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(
    way=st.sampled_from(sorted(WAYS)),
    shadow=st.sampled_from(["paired", "unpaired", None]),
    corrected=st.sampled_from([0, 0.1]),
    change_at=st.integers(0, 5),
    restart_at=st.integers(0, 5),
    seed=st.integers(0, 1000),
)
def test_every_surface_gives_the_same_ratio(
    cli, tmp_path, way, shadow, corrected, change_at, restart_at, seed
):
    way, rng, sent = WAYS[way], np.random.default_rng(seed), []
    config = crossings.config_of(way, [""], shadow) | {"objectives": [GOAL], "windows": ["24h"]}
    engine, due = Engine(**config), [[] for _ in range(8)]
    for turn in range(4):
        made = crossings.traffic(rng, way, "", NOW + turn * ROUND, 1500, shadow, corrected)
        for wait, events in enumerate(made):
            due[turn + wait] += events
    for turn in range(5):  # the last round's corrections never come
        # Under `sampled`, neither do its answers, so its predictions are too young.
        if turn < 4 or not way.config["join"].get("sampled"):
            sent += due[turn]
            engine.wait(ROUND if turn else 0).send(*due[turn])
        if turn == change_at:
            goals = [GOAL, {"metric": "accuracy", "max_drop": 0.1}]
            config |= {"windows": ["24h", "2h", "last50"], "objectives": goals, "top_k": [2]}
            engine.save().reload(**config)
        if turn == restart_at:
            engine.restart()
    engine.wait(4 * HOUR if "default_answer" in way.config["join"] else ROUND // 2)
    sent.append(pair(1, 1, model="clock", timestamp=engine.now))
    engine.send(sent[-1])
    nothing_is_negative(engine)

    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, sent)))
    live, report = (
        engine.metrics(),
        cli("report", "e.jsonl", "--format", "prometheus", config=config).metrics,
    )
    by_day = json.loads(
        cli("report", "e.jsonl", "--by", "day", "--format", "json", config=config).out
    )
    for model in ("old", "new") if shadow else ("old",):
        about = {"model": model, "class_": "1"}
        for name in ("recall", "precision"):
            wanted = live(name, **about)
            [day] = engine.history(model, **{"class": "1"})
            [of_files] = [row for row in by_day if (row["model"], row["class"]) == (model, "1")]
            assert wanted is not None and [
                live(name, window="24h", **about),
                engine.detail(model=model, class_="1")["ratios"][name],
                report(name, **about),
                day[name],
                of_files[name],
            ] == approx([wanted] * 5)
            site = [row[name] for row in engine.history(model, segment="site=0", **{"class": "1"})]
            assert site == approx([live(f"segment_{name}", value="0", **about)])
        [breach] = [b for b in engine.breaches() if (b["model"], b["metric"]) == (model, "recall")]
        if breach["onset"] == iso(NOW):  # else its span is shorter
            assert breach["during"] == approx(live("recall", **about))
    if shadow:
        found = engine.compared()
        assert found["kind"] == shadow
        assert found["ratio"] == approx(live("recall", model="new", class_="1"))
        # On shared ids, the baseline's strata are parted by the shadow's predictions too.
        slack = 0.04 if shadow == "paired" and way is not WAYS["all answered"] else 1e-9
        assert found["baseline_ratio"] == approx(live("recall", model="old", class_="1"), abs=slack)
        assert found["difference"] == approx(live("difference", metric="recall", class_="1"))


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_intervals_hold_the_truth_and_a_worse_model_seldom_passes(way):
    """The `verdicts` benchmark has enough runs to hold each ratio to this. Here they are pooled."""
    covered, passed = crossings.simulated(WAYS[way], runs=24, size=250)
    held = [run for runs in covered.values() for run in runs]
    assert crossings.coverage(held) >= 0.92 and held.count(None) < 0.1 * len(held)
    assert np.mean(passed) <= 0.05
