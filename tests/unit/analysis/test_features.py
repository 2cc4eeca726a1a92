"""Features: what is read, changed inputs, weak slices, and the cause of a breach."""

import json

import numpy as np
import pytest

import recalld
from recalld.analysis.features.rows import inputs_of
from recalld.analysis.summary.breaches import breaches
from recalld.analysis.summary.slices import Unknowable, features_tab, slices_asked
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.ingest.features import number_codes, numbers_of
from recalld.state.store.codec import pack
from tests.support import inputs
from tests.support.engine import Engine, pair, said, told
from tests.support.inputs import made_up, records, with_recall

GOAL = {"objectives": [{"class": 1, "at_least": 0.8}]}


def weak(frame):
    return ((frame["age"] >= 60) & (frame["country"] == "DE")).to_numpy()


def traffic(size, seed=0, is_weak=weak, positives=1.0):
    rng = np.random.default_rng(seed)
    frame = made_up(rng, size)
    return with_recall(frame, rng, is_weak and is_weak(frame), positives)


def slices_of(engine, **asked):
    return slices_asked(engine.view(), "default", asked)


def bins_of(engine, feature, window="all"):
    view = engine.view()
    rows = features_tab(view, "default", view.windows[window], None)["features"]
    return {b["name"]: b for row in rows if row["feature"] == feature for b in row["bins"]}


def test_codes_keep_the_order_of_numbers_and_three_digits():
    rng = np.random.default_rng(0)
    values = np.sort(
        [*rng.normal(size=9999) * 10 ** rng.uniform(-20, 20, 9999), 999.6, 9996.5, 1000]
    )
    codes = number_codes(values)
    assert (np.diff(codes) >= 0).all() and numbers_of(codes) == pytest.approx(values, rel=0.0051)


def test_slices_needs_no_config_and_reads_csv_as_it_reads_json(cli, tmp_path):
    frame = traffic(6000)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    [found], same = (
        json.loads(cli("slices", f, "--format", "json").out) for f in ("a.csv", "a.jsonl")
    )
    assert [found] == same
    age, country = found["conditions"]
    assert country == {"feature": "country", "values": ["DE"]}
    assert abs(age["from"] - 60) <= 2 and age["to"] is None
    inside = inputs.rows_in(frame, found["conditions"])
    assert found["share"] == pytest.approx(inside.mean())
    assert found["value"] == pytest.approx(frame["prediction"][inside].mean())
    assert found["rest"] == pytest.approx(frame["prediction"][~inside].mean())
    assert found["lower"] < found["value"] < found["upper"]
    assert "and over, `country` DE: recall of 1 0." in cli("slices", "a.csv").out
    assert "no class '7'" in cli("slices", "a.csv", "--class", 7).err
    frame[["answer", "prediction"]].to_csv(tmp_path / "b.csv", index=False)
    assert "no other field" in cli("slices", "b.csv").err


def test_two_weak_slices_come_by_harm_and_equally_weak_values_are_one():
    def is_weak(frame):
        return frame["country"].isin(["DE", "JP"]) | (frame["amount"] > 100)

    found = recalld.evaluate(traffic(20_000, is_weak=is_weak)).slices()
    [countries], [amounts] = found["conditions"]
    assert sorted(countries["values"]) == ["DE", "JP"]
    assert amounts["feature"] == "amount" and 90 < amounts["from"] < 115


@pytest.mark.slow
def test_a_planted_slice_is_first_and_noise_gives_none():
    first = false = 0
    for seed in range(15):
        frame = traffic(6000, seed)
        first += inputs.overlap(inputs.first_slice(frame), weak(frame)) > 0.8
        false += inputs.first_slice(traffic(6000, seed, False)) is not None
    assert first >= 14 and false <= 1


def test_since_and_until_go_by_the_time_of_the_prediction():
    engine = Engine(features="*", join={})
    for day, is_weak in enumerate((weak, False)):
        rows = records(traffic(3000, day, is_weak))
        engine.send(*({**each, "answer": None, "id": f"{day}-{n}"} for n, each in enumerate(rows)))
        engine.wait(DAY).send(*(told(f"{day}-{n}", 1) for n in range(3000)))
    assert len(slices_of(engine, until="2025-11-03")) == 1
    assert slices_of(engine, since="2025-11-03") == []


def sampled(engine, frame, rate):
    rows, rng = records(frame), np.random.default_rng(1)
    engine.send(*({**each, "answer": None, "id": n} for n, each in enumerate(rows)))
    answered = np.flatnonzero((frame["prediction"] == 1) | (rng.random(len(frame)) < rate))
    return engine.wait(MINUTE).send(*(told(n, rows[n]["answer"]) for n in answered.tolist()))


@pytest.mark.slow
def test_sampled_answers_stand_for_the_rest_and_more_reviews_of_one_country_make_no_slice():
    config = {"features": "*", "join": {"sampled": True}}
    [found] = slices_of(sampled(Engine(**config), traffic(30_000, positives=0.5), 0.2))
    assert found["lower"] < 0.5 < found["upper"] and found["rest"] == pytest.approx(0.88, abs=0.02)
    frame = traffic(30_000, is_weak=False, positives=0.5)
    engine = sampled(Engine(**config), frame, np.where(frame["country"] == "DE", 0.8, 0.1))
    assert slices_of(engine) == []
    germany = bins_of(engine, "country")["DE"]
    assert germany["lower"] < 0.88 < germany["upper"]


def test_where_recall_cannot_be_known_no_slice_is_given_and_it_says_why():
    engine = sampled(Engine(features="*", join={}), traffic(4000, positives=0.5), 0.05)
    with pytest.raises(Unknowable, match="recall cannot be known"):
        slices_of(engine.wait(DAY))
    assert all(each["value"] is None for each in bins_of(engine, "country").values())


def test_features_pass_through_the_join_a_restart_and_a_correction():
    engine = Engine(features=["device.os"], join={})
    engine.send(*(said(n, 1, device={"os": "ios" if n % 2 else "web"}) for n in range(20))).save()
    engine.restart().send(*(told(n, 1) for n in range(20)))
    engine.wait(MINUTE).send(*(told(n, 0) for n in range(0, 20, 2))).restart()
    pairs = inputs_of(engine.view(), "default").pairs
    seen = [
        (pairs.words[c], pairs.kinds[k].answer)
        for c, k in zip(pairs.codes[0], pairs.kind, strict=True)
    ]
    assert sorted(seen) == [("ios", "1")] * 10 + [("web", "0")] * 10


def test_an_odd_value_never_costs_its_record_and_missing_is_counted_exactly():
    odd = [[1, 2], {"a": 1}, "x" * 9999, 10**400, "\ud800", True, "inf", 1e300, -0.0]
    engine = Engine(features=["x", "y"])
    engine.send(
        *(pair(1, 1, x=each) for each in (*odd, None, "", "NaN")), *[pair(1, 1, x=1)] * 9988
    )
    metrics = engine.metrics()
    assert metrics("samples") == 10_000 and not metrics.refused()
    assert metrics("feature_missing_ratio", feature="x", window="5m") == 3 / 10_000
    assert "no record has had a value for these `features`: 'y'" in " ".join(
        engine.detail()["warnings"]
    )


def test_a_record_with_several_predictions_has_a_value_for_each_or_one_for_all():
    engine = Engine(features=["size", "site"], batch=True)
    engine.send(*[pair([1, 1], [1, 0], size=[3, 4], site="eu")] * 3)
    assert {name: each["value"] for name, each in bins_of(engine, "size").items()} == {
        "3": 1,
        "4": 0,
    }
    assert list(bins_of(engine, "site")) == ["eu"]


def stored(engine):
    return repr(engine.stored()).encode() + pack(engine.view().model("default").sample.words)


def test_ids_and_texts_are_passed_over_with_a_note_and_never_stored():
    engine = Engine(features="*")
    for n in range(0, 300, 10):
        engine.send(*(
            pair(1, 1, user=f"secret{k}", mail="secret@a.org", day="2025-11-02", plan="gold",
                 row=k, order_id=k * 7919 % 10_007)
            for k in range(n, n + 10)
        ))  # fmt: skip
        assert b"secret" not in stored(engine)
    assert inputs_of(engine.wait(MINUTE).restart().view(), "default").pairs.features == ["plan"]
    assert "'day', 'mail', 'order_id', 'row' and 1 more" in " ".join(engine.detail()["warnings"])
    assert b"gold" in stored(engine) and "gold" not in engine.metrics().text


@pytest.mark.parametrize("how", ["age", "config", "forget"])
def test_values_go(how):
    engine = Engine(features=["plan", "size"]).send(*[pair(1, 1, plan="gold", size=1)] * 5)
    if how == "forget":
        engine.loop.forget(["default"], False)
    engine.reload(features=["size"]) if how == "config" else None
    engine.wait(36 * DAY if how == "age" else MINUTE).send(pair(1, 1, size=1))
    assert b"gold" not in stored(engine)


def test_nothing_is_kept_unless_it_is_named_and_limits_hold():
    assert not len(Engine().send(*[pair(1, 1, plan="gold")] * 5).stored().sample.rows)
    engine = Engine(features=["inputs.*"], limits={"features": 2, "feature_values": 3})
    engine.send(*(pair(1, 1, inputs={"a": f"v{n % 9}", "b": 1, "c": 2}) for n in range(90)))
    assert inputs_of(engine.view(), "default").pairs.features == ["inputs.a", "inputs.b"]
    assert bins_of(engine, "inputs.a")["(other)"]["now"] == pytest.approx(6 / 9)
    assert "limits.features" in " ".join(engine.detail()["warnings"])


def test_the_sample_is_bounded_keeps_rare_misses_and_stands_for_all(monkeypatch):
    monkeypatch.setattr("recalld.state.model.IN_A_DAEMON", 2000)
    engine = Engine(features=["x"])
    for _ in range(20):
        engine.send(*[pair(1, 1, x=1)] * 2000, *[pair(1, 0, x=2)] * 3).wait(MINUTE)
    pairs = inputs_of(engine.view(), "default").pairs
    is_miss = np.array([each.prediction == "0" for each in pairs.kinds])[pairs.kind]
    assert len(pairs) <= 2400 and pairs.weight[is_miss].tolist() == [1] * 60
    assert pairs.weight.sum() == pytest.approx(40_060, rel=0.08)


def hours(engine, number, change=lambda frame: frame, size=60, is_weak=False):
    rng = np.random.default_rng(engine.now)
    frame = change(made_up(rng, number * size))
    frame = with_recall(frame, rng, is_weak and is_weak(frame))
    times = engine.now + np.arange(len(frame)) * HOUR // size
    engine.now += number * HOUR
    return engine.send(*records(frame.assign(timestamp=times)))


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (
            lambda f: f.drop(columns=["age", "is_new"]),
            "missing",
            "`age` is missing in 100%, up from 0%, since 08:00 UTC.",
        ),
        (lambda f: f.assign(age=f["age"] * 12), "scale", "times as large since 08:00 UTC"),
        (
            lambda f: f.assign(country="de"),
            "new",
            "`country` is de, which is new, in 100% since 08:00",
        ),
    ],
)
def test_a_broken_input_is_one_warning_until_it_is_mended(change, kind, words):
    engine = hours(Engine(features="*"), 8 * 24 + 8, size=30)
    assert not engine.metrics().matching("alert_feature_changed")
    metrics = hours(engine.restart(), 2, change).metrics()
    [alert] = metrics.matching("alert_feature_changed")
    assert alert.labels["change"] == kind and words in inputs.warning(engine)["summary"]
    drift = {
        each.labels["feature"]: each.value
        for each in metrics.matching("feature_drift", window="1h")
    }
    assert drift[alert.labels["feature"]] > 0.5 and drift["amount"] == 0
    assert not inputs.warning(hours(engine, 2))


def test_a_harmful_change_leads_a_larger_one_that_is_harmless_and_only_it_warns():
    def hard(frame):
        return frame["country"] == "DE"

    def change(frame):
        return frame.assign(is_new=True, country=frame["country"].replace({"US": "DE", "JP": "DE"}))

    engine = hours(hours(Engine(features="*"), 8 * 24, is_weak=hard), 4, change, 200, hard)
    first, second = engine.detail()["changed_inputs"]
    assert (first["feature"], first["warns"], second["warns"]) == ("country", True, False)
    assert first["effect"] == pytest.approx(-0.4 * 0.38, abs=0.04) and abs(second["effect"]) < 0.02


def test_drift_works_under_multilabel_and_before_any_answer():
    engine = Engine(features=["age"], multilabel=True, join={})
    engine.send(*(said(n, ["a"], age=n % 50) for n in range(500))).wait(HOUR)
    engine.send(*(said(n, ["a", "b"]) for n in range(500, 600)))
    assert inputs.warning(engine)["change"] == "missing"
    assert engine.metrics()("feature_drift", window="5m") > 0.9


@pytest.mark.slow
def test_daily_and_weekly_cycles_give_no_warning():
    assert inputs.steady_warnings(seed=0, days=10, features=9, an_hour=40) == []


def test_a_breach_names_the_broken_input_and_keeps_its_values_from_strangers():
    engine = hours(Engine(features="*", **GOAL), 30)
    hours(
        engine,
        4,
        lambda f: f.assign(age=f["age"].where(f["is_new"])),
        200,
        lambda f: f["age"].isna(),
    )
    [breach] = engine.breaches()
    assert (breach["diagnosis"], breach["cause"]) == ("input", "segment")
    assert (breach["where"][0]["segment"], breach["where"][0]["value"]) in [
        ("age", "(none)"),
        ("is_new", "false"),
    ]
    assert "`age` is missing in" in breach["summary"] and "`age`" in breach["next_step"]
    [hidden] = breaches(engine.view().without_details())
    assert (
        "slices" in breach and "slices" not in hidden and hidden["where"][0]["value"] == "(hidden)"
    )
    assert engine.metrics().matching("breach_explained_ratio")[0].labels["value"] == ""


@pytest.mark.slow
@pytest.mark.parametrize("by", ["features", "segments"])
def test_the_drop_in_the_census_is_a_change_of_mix_and_relp_leads(by):
    frame, names = inputs.census(), inputs.census_inputs()
    frame = frame.iloc[[*range(128_000, 138_000), *range(195_000, 206_000)]]
    answers = frame[["id", "answer"]].assign(timestamp=frame["answered"])
    config = GOAL | {"join": {}, by: "*" if by == "features" else {n: n for n in names}}
    found = recalld.evaluate(frame.drop(columns=["answer", "answered"]), answers, config).breaches
    breach = found.iloc[-1]
    assert (breach["cause"], breach["diagnosis"], breach["mix"][0]["segment"]) == (
        "mix",
        "mix",
        "RELP",
    )


@pytest.mark.slow
def test_relp_is_flagged_before_the_first_answer_of_the_drop():
    frame = inputs.census()[inputs.DROP_STARTS - 24_000 : inputs.DROP_STARTS + 120]
    engine, start = Engine(features="*", join={}), frame["timestamp"].iloc[-120]
    engine.now = int(frame["answered"][-120:].min()) * 1000 - 1
    made = frame[frame["timestamp"] * 1000 < engine.now].drop(columns=["answer", "answered"])
    for at in range(0, len(made), 4000):
        engine.send(*records(made[at : at + 4000]))
    early = frame[frame["answered"] * 1000 < engine.now]
    assert early["timestamp"].max() < start
    engine.send(*records(early[["id", "answer"]].assign(timestamp=early["answered"])))
    assert inputs.warning(engine)["feature"] == "RELP"
