import numpy as np
import pytest
from pytest import approx

from recalld.config.load import parse_config
from recalld.config.values import DAY
from recalld.errors import ConfigError
from tests.support.engine import Engine, pair, said, told
from tests.support.groups import ever_exceeded

GAPS = {"segments": {"sex": "sex"}, "gaps": {"of": ["sex"], "at_most": 0.05}}
COUNTS = {"f": (300, 100, 300, 800), "m": (800, 100, 200, 900), "x": (40, 10, 10, 40)}
"""TP, FP, FN and TN."""
CELLS = (1, 1), (0, 1), (1, 0), (0, 0)
EXPECTED = {
    "recall": 300 / 600 - 840 / 1050,
    "precision": 300 / 400 - 840 / 950,
    "false_positive_rate": 100 / 900 - 110 / 1050,
    "predicted_share": 400 / 1500 - 950 / 2100,
}


def rows():
    return [
        (sex, *cell, n)
        for sex, counts in COUNTS.items()
        for cell, times in zip(CELLS, counts, strict=True)
        for n in range(times)
    ]


def of_f(metrics, name="segment_gap"):
    return {each: metrics(name, metric=each, value="f", class_="1") for each in EXPECTED}


@pytest.mark.slow
def test_a_gap_is_a_values_ratio_minus_that_of_all_others_together(cli, tmp_path):
    engine = Engine(**GAPS).send(*(pair(a, p, sex=sex) for sex, a, p, _ in rows())).save().restart()
    metrics = engine.metrics()
    assert of_f(metrics) == approx(EXPECTED)
    assert (
        of_f(metrics, "segment_gap_lower")["recall"]
        < EXPECTED["recall"]
        < of_f(metrics, "segment_gap_upper")["recall"]
    )
    exceeded = of_f(metrics, "segment_gap_exceeded")
    assert exceeded["recall"] == approx(-0.3) and exceeded["false_positive_rate"] is None
    assert engine.detail()["gaps"]["rows"][0]["exceeded"]
    (tmp_path / "e.csv").write_text(
        "sex,answer,prediction\n" + "".join(f"{s},{a},{p}\n" for s, a, p, _ in rows())
    )
    for form in ("table", "html"):
        shown = cli("report", "e.csv", "--format", form, config=GAPS).out
        assert "-0.300" in shown and "too wide" in shown


def test_gaps_hold_when_each_group_is_sampled_at_its_own_rate():
    engine, events = Engine(**GAPS, join={"sampled": True}), []
    for name, (sex, answer, prediction, n) in enumerate(rows()):
        every = 1 if prediction else {"f": 10, "m": 2, "x": 5}[sex]
        events += [said(name, prediction, sex=sex), *[told(name, answer)] * (n % every == 0)]
    assert of_f(engine.send(*events).metrics()) == approx(EXPECTED)
    assert (
        of_f(engine.send(*(said(f"y{n}", 0, sex="y") for n in range(500))).metrics())["recall"]
        is None
    )


@pytest.mark.slow
def test_a_gap_that_rests_on_default_answers_waits_for_them():
    engine, events = Engine(**GAPS, join={"default_answer": 0, "horizon": "1d"}), []
    for name, (sex, answer, prediction, _) in enumerate(rows()):
        events += [said(name, prediction, sex=sex), *[told(name, 1)] * answer]
    assert of_f(engine.send(*events).metrics()) == approx(
        EXPECTED | {"precision": None, "false_positive_rate": None}
    )
    assert of_f(engine.wait(2 * DAY).metrics()) == approx(EXPECTED)


@pytest.mark.slow
@pytest.mark.parametrize("sampled", [False, True])
def test_a_gap_at_the_bound_seldom_alerts_and_a_wide_one_does(sampled):
    assert np.mean([ever_exceeded(seed, [0.85] * 5 + [0.8], sampled, 8) for seed in range(10)]) == 0
    assert ever_exceeded(0, [0.9, 0.4], sampled, 20)


def test_gaps_of_no_segment_are_refused():
    with pytest.raises(ConfigError, match=r"gaps\.of: 'age' is not one of `segments`"):
        parse_config(GAPS | {"gaps": {"of": "age"}})
