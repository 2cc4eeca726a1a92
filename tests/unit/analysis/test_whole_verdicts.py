import json
import random

import pytest

from recalld.config.values import HOUR, MINUTE
from tests.support.engine import NOW, Engine, pair

GOAL = {"class": 1, "at_least": 0.8}


def batch(recall, size=200, name=1, **more):
    return [pair(name, name if n < recall * size else 0, **more) for n in range(size)]


@pytest.mark.parametrize("more", [{}, {"timestamp": NOW}])
def test_the_end_of_a_file_closes_its_last_step(cli, tmp_path, more):
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, batch(0.6, **more))))
    (tmp_path / "c.yaml").write_text(json.dumps({"objectives": [GOAL]}))
    done = cli("report", tmp_path / "e.jsonl", "-c", tmp_path / "c.yaml", "--format", "json")
    assert json.loads(done.out)["models"]["default"]["all"]["objectives"][0]["state"] == "breached"


@pytest.mark.parametrize(("recall", "steps"), [(0.1, 1), (0.5, 3)])
def test_only_overwhelming_evidence_needs_no_three_steps(recall, steps):
    engine = Engine(objectives=[GOAL]).send(*batch(recall))
    seen = [engine.wait(MINUTE).metrics()("objective_breached") for _ in range(3)]
    assert seen.index(1) + 1 == steps


@pytest.mark.parametrize(("recall", "pages"), [(0, 1), (0.7, 0)])
def test_a_new_class_is_held_to_half_of_what_the_model_does_on_the_others(recall, pages):
    engine = Engine(objectives=[{"max_drop": 0.05}])
    for hour in range(8):
        new = batch(recall, 20, "new") if hour > 4 else []
        engine.send(*batch(0.9), *batch(1, name=0), *new).wait(HOUR)
    for metrics in (engine.metrics(), engine.save().restart().metrics()):
        assert metrics("objective", class_="new") == pytest.approx(0.47, abs=0.011)
        assert (
            metrics.sum("objective_breached")
            == metrics("objective_breached", class_="new")
            == pages
        )


@pytest.mark.slow
def test_a_class_that_was_always_rare_and_weak_is_not_taken_for_new():
    engine, rng = Engine(objectives=[{"max_drop": 0.05}]), random.Random(0)
    for hour in range(60):
        rare = [pair("rare", "rare" if rng.random() < 0.1 else 0)] * (hour > 1 and hour % 2)
        engine.send(*batch(0.9), *rare).wait(HOUR)
    assert not engine.breaches()


@pytest.mark.parametrize("saves", [False, True])
def test_a_breach_and_its_baseline_outlast_a_config_without_their_objective(saves):
    config = {"objectives": [{"class": 1, "max_drop": 0.1}]}
    engine = Engine(**config)
    for recall in [0.9] * 6 + [0.4] * 4:
        engine.send(*batch(recall)).wait(MINUTE)
    [breach] = engine.breaches()
    engine.restart(objectives=[]).send(*batch(0.4)).wait(MINUTE)
    assert not engine.metrics().matching("objective")
    if saves:
        engine.save()
    [again] = engine.restart(**config).breaches()
    assert (again["start"], again["end"], again["target"]) == (
        breach["start"],
        None,
        breach["target"],
    )


def test_a_warning_that_has_more_trials_does_not_come_before_the_page_about_the_same_drop():
    goals = [{"at_least": 0.8}, {"metric": "accuracy", "at_least": 0.8}]
    engine = Engine(objectives=goals)
    for hits in (90, 90, 70, 40, 40, 40, 40, 40, 40):
        engine.send(
            *(pair(c, c if n < hits else (c + 1) % 5) for c in range(5) for n in range(100))
        )
        metrics = engine.wait(60_000).metrics()
        assert {each.labels["metric"] for each in metrics.matching("incident")} <= {"recall"}
    assert metrics.sum("objective_breached") == 6
