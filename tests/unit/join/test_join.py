import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.detail import detail
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.keys import Scope
from tests.support.engine import NOW, Engine, pair, said, told

JOIN = {"horizon": "1d"}


def stored_ids(engine):
    return sum(map(len, engine.store.pages("entries")))


hours = st.integers(0, 40)
ids, values, models = st.integers(0, 4), st.sampled_from("xyz"), st.sampled_from(["a", "b"])


@pytest.mark.slow
@given(
    predictions=st.dictionaries(st.tuples(ids, models), st.tuples(values, hours)),
    answers=st.dictionaries(st.tuples(ids, hours), st.tuples(values, st.none() | models)),
    default=st.sampled_from([None, "x"]),
    timed_by=st.sampled_from(["answer", "prediction"]),
    rng=st.integers().map(random.Random),
)
def test_the_join_equals_a_plain_model_under_shuffles_repeats_corrections_and_restarts(
    predictions, answers, default, timed_by, rng
):
    start = NOW - 40 * HOUR
    events = [
        said(i, v, model=m, timestamp=start + h * HOUR) for (i, m), (v, h) in predictions.items()
    ]
    events += [
        told(str(i), v, model=m, timestamp=start + h * HOUR) for (i, h), (v, m) in answers.items()
    ]
    events += rng.sample(events, len(events) // 2)
    rng.shuffle(events)
    join = {"horizon": "10h", "default_answer": default, "time": timed_by}
    engine = Engine(join=join, windows=["20h", "last100"])
    engine.feed.read_up_to = 1
    while events:
        size = rng.randint(1, 6)
        engine.send(*events[:size])
        del events[:size]
        if rng.random() < 0.3:
            engine.save(whole=rng.random() < 0.5)
            engine.restart()

    def expected(model, settled):
        pairs, waiting = [], 0
        for (name, by), (value, hour) in predictions.items():
            fitting = sorted(
                (h, v)
                for (i, h), (v, m) in answers.items()
                if i == name and m in (None, by) and abs(h - hour) <= 10
            )
            if by == model and fitting:
                at = hour if timed_by == "prediction" else max(hour, fitting[0][0])
                pairs.append((fitting[-1][1], value, at))
            elif by == model and settled and default:
                pairs.append((default, value, 0))
            else:
                waiting += by == model
        return pairs, waiting

    metrics = engine.metrics()
    for model in {model for _, model in predictions}:
        pairs, waiting = expected(model, settled=False)
        for window, since in (("all", 0), ("last100", 0), ("20h", 20)):
            [card] = each_card(engine.view().cards([Scope(model)], [engine.view().windows[window]]))
            seen = {cell[:2]: cell.weight for cell in card.cells(observed=True)}
            assert seen == Counter(p[:2] for p in pairs if p[2] >= since)
        assert metrics("pending", model=model, half="prediction") == waiting
        assert metrics("pairs_total", model=model) == len(pairs)

    engine.feed.read_up_to = None
    metrics = engine.wait(2 * DAY).metrics()
    assert not any(each.value for each in metrics.matching("pending")) and stored_ids(engine) == 0
    for model in {model for _, model in predictions}:
        pairs, expired = expected(model, settled=True)
        assert metrics.cells(model=model) == Counter(each[:2] for each in pairs)
        assert metrics("expired_total", model=model, half="prediction") == expired


def test_a_correction_moves_the_pair_in_the_windows_that_hold_it_and_no_counter_falls():
    engine = Engine(join=JOIN, windows=["5m", "1h", "last1", "last2"], segments={"v": "v"})
    engine.send(said("a", 1, score=0.9, v=2), told("a", 1)).wait(10 * MINUTE).send(
        pair(0, 0, id="b")
    )
    metrics = engine.send(told("a", 0)).metrics()
    assert metrics.cells("5m") == metrics.cells("last1") == {("0", "0"): 1}
    assert metrics.cells("1h") == metrics.cells("last2") == {("0", "0"): 1, ("0", "1"): 1}
    assert metrics("segment_accuracy", value="2") == 0 and metrics("brier") == pytest.approx(0.81)
    assert metrics("true_positives_total", class_="1") == metrics("corrected_total") == 1


def test_a_whole_pair_with_an_id_counts_once_and_one_without_counts_each_time():
    metrics = Engine(join=JOIN).send(*[pair(1, 1, id=7)] * 3, *[pair(0, 0)] * 2).metrics()
    assert metrics.cells() == {("1", "1"): 1, ("0", "0"): 2}
    assert metrics("repeated_total", model="default", half="prediction") == 2


def test_nothing_takes_the_default_while_its_answer_may_be_unread():
    engine = Engine(join=JOIN | {"default_answer": "legit"}).send(
        said("a", "fraud"), said("b", "legit")
    )
    engine.feed.read_up_to = NOW + HOUR
    assert engine.wait(9 * DAY).metrics()("pending", half="prediction") == 2
    engine.send(told("a", "fraud", timestamp=NOW + 2 * HOUR))
    engine.feed.read_up_to = None
    metrics = engine.wait(HOUR).metrics()
    assert metrics.cells() == {("fraud", "fraud"): 1, ("legit", "legit"): 1}
    assert (metrics("defaulted_total"), metrics("answered_ratio")) == (1, 0.5)
    assert [metrics("answer_delay_seconds_bucket", le=le) for le in ("3600.0", "21600.0")] == [0, 1]


def test_a_model_that_awaits_default_answers_has_no_precision_until_some_have_come():
    engine = Engine(join=JOIN | {"default_answer": "legit"})
    engine.send(*(said(n, "fraud") for n in range(10)), told(0, "fraud"))
    before = detail(engine.view(), "default", "all", "fraud")
    assert (before["ratios"]["recall"], before["ratios"]["precision"]) == (1, None)
    assert "will end as 'legit'" in before["warnings"][0]
    after = detail(engine.wait(9 * DAY).view(), "default", "all", "fraud")
    assert after["ratios"]["precision"] == 0.1 and "unknown" not in after


def test_a_late_repeat_of_a_counted_prediction_is_not_paired_again():
    engine = Engine(join=JOIN).send(said("a", 1)).wait(20 * HOUR).send(told("a", 1)).wait(10 * HOUR)
    assert engine.send(said("a", 1, timestamp=NOW)).metrics()("pairs_total") == 1


def test_an_id_may_be_used_again_after_the_horizon():
    engine = Engine(join={"horizon": "1h"})
    engine.send(*(pair(n % 2, 1, id="a", timestamp=NOW - n * DAY) for n in range(3)))
    assert engine.metrics().cells() == {("0", "1"): 2, ("1", "1"): 1}


def test_one_answer_is_read_by_each_models_own_classes():
    models = {"new": {"classes": ["Ham", "Spam"]}, "old": {"aliases": {"spam": 1}}}
    engine = Engine(join=JOIN, models=models)
    metrics = engine.send(
        told(1, "spam"), said(1, [0.1, 0.9], model="new"), said(1, 0, model="old")
    ).metrics()
    assert metrics.cells(model="new") == {("Spam", "Spam"): 1}
    assert metrics.cells(model="old") == {("1", "0"): 1}


def test_features_and_long_ids_are_not_stored():
    engine = Engine(join=JOIN).send(said("x" * 5000, 1, features={"income": "secret" * 100}))
    [[(key, body)]] = engine.store.pages("entries")
    assert len(key) + len(body) < 72


def test_the_cap_refuses_new_halves_loudly_and_still_takes_their_answers(caplog):
    engine = Engine(join=JOIN, limits={"waiting": 2}).send(*(said(n, 1) for n in range(5)))
    assert engine.metrics().refused() == {"too_many_waiting": 3}
    assert "limits.waiting" in caplog.text
    metrics = engine.send(told(0, 1)).metrics()
    assert (metrics("pairs_total"), metrics("limit_used", limit="waiting")) == (1, 2)
    metrics = engine.wait(2 * DAY).send(said(9, 1)).metrics()
    assert (metrics("predictions_total"), metrics("limit_used", limit="waiting")) == (3, 1)


def test_ids_that_never_match_draw_a_warning_with_one_of_each(report):
    result = report("id,prediction,answer\norder-17,1,\n17,,1\n", config={"join": JOIN})
    assert result.status == 1 and "'order-17'" in result.err and "an answer '17'" in result.err


@pytest.mark.parametrize("name", [None, 1e17, "1.23457E+15", {"a": 1}, ["a", None]])
def test_a_half_whose_id_is_missing_or_rounded_is_refused(name):
    metrics = Engine(join=JOIN).send(said(name, 1)).metrics()
    assert sum(metrics.refused().values()) == 1 and metrics.sum("pending") == 0


def test_the_order_of_files_changes_no_result(cli, tmp_path):
    (tmp_path / "p.csv").write_text(
        "id,prediction,timestamp\n1,1,2025-01-01\n2,1,2025-03-01\n3,0,2025-01-05\n"
    )
    (tmp_path / "a.csv").write_text("id,answer\n1,0\n2,1\n")
    (tmp_path / "b.csv").write_text("id,answer\n1,1\n")
    config = {"join": JOIN, "windows": ["1h", "last1"]}
    orders = ("p.csv", "a.csv", "b.csv"), ("b.csv", "a.csv", "p.csv")
    one, other = (cli("report", *o, "--format", "prometheus", config=config) for o in orders)
    assert one.out == other.out
    assert [one.metrics("samples", window=window) for window in ("1h", "all")] == [1, 2]
    assert one.metrics("expired_total", half="prediction") == 1
