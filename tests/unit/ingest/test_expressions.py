"""Expressions, abstaining, and values that were read as something else."""

import json

import pytest
import yaml

from recalld.config.load import parse_config
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.errors import ConfigError
from recalld.ingest.parsing.expressions import Expression
from recalld.ingest.parsing.times import iso, milliseconds
from tests.support.engine import NOW, Engine, pair, said, told


@pytest.mark.parametrize(
    ("text", "row", "value"),
    [
        ("y == `-1`", {"y": "-1"}, True),
        ("y == `-1`", {"Y": -1.0}, True),
        ("y > `0.5`", {"y": "0,7"}, True),
        ("y == `-1`", {"y": ""}, None),
        ("y == `1` && 'a' || 'b'", {}, None),
        ("y != `null`", {}, False),
        ("a == `1` || b == `1`", {"b": "1"}, True),
        ("a || b", {"a": 0, "b": 1}, 0),
        ("a || b", {"a": "false", "b": "true"}, "true"),
        ("split(a, ':')[-1]", {"a": "9.8:1:dent"}, "dent"),
        ("split(a, '#', `1`)", {"a": "a#b#c"}, ["a", "b#c"]),
        ("split(a, '')", {"a": "ab"}, ["a", "b"]),
        ("split(a, '#')", {"a": 7}, ["7"]),
        ("split(a, '#')", {}, None),
        ("replace(a, '__label__', '')", {"a": "__label__x"}, "x"),
        ("replace(a, 'a', 'b', `1`)", {"a": "aa"}, "ba"),
        ("lower(trim(a, '.*'))", {"a": "**Yes.**"}, "yes"),
        ("from_json(a).b", {"a": 'Here:\n```json\n{"b": 1}\n```\nDone.'}, 1),
        ("from_json(a).b", {"a": '```{"b": "x"}```'}, "x"),
        ("from_json(a).b", {"a": '{"b": "```"}'}, "```"),
    ],
)
def test_an_expression_gives_the_same_for_text_as_for_json(text, row, value):
    assert Expression(text).half(row) == value


def test_one_evaluator_serves_fields_segments_and_where(report):
    config = {
        "fields": {"prediction": "y == `-1`"},
        "segments": {"big": "n > `5`"},
        "where": "n != `0`",
    }
    metrics = report("answer,y,n\n1,-1,9\n1,1,9\n0,1,1\n0,-1,0\n", config=config).metrics
    assert metrics.cells() == {("1", "1"): 1, ("1", "0"): 1, ("0", "0"): 1}
    assert metrics("segment_recall", value="true", class_="1") == 0.5


def test_a_comparison_does_not_make_a_prediction_of_a_lone_answer():
    engine = Engine(join={}, fields={"prediction": "y == `-1`"})
    assert engine.send(told(1, 1)).send({"id": 1, "y": -1}).metrics().cells() == {("1", "1"): 1}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"fields": {"score": "to_numbr(risk)"}}, "nearest is 'to_number'"),
        ({"segments": {"a": "split(a)"}}, "takes 2, not 1"),
        ({"fields": {"withheld": 'action == "block"'}}, "single quotes"),
        ({"objectives": [{"metric": "coverage", "at_least": 0.5}]}, "needs `abstain`"),
    ],
)
def test_what_cannot_be_meant_is_a_fault_of_the_config(config, words):
    with pytest.raises(ConfigError, match=words):
        parse_config(config)


def test_a_column_whose_name_looks_like_a_call_can_be_quoted(report):
    done = report(
        "answer,prediction,P(1)\n1,1,0.9\n0,0,0.2\n", config={"fields": {"score": '"P(1)"'}}
    )
    assert done.metrics("roc_auc") == 1


def test_a_reply_that_is_no_json_is_a_mistake_with_classes_and_else_is_refused_by_name():
    events = [{"answer": "a", "reply": text} for text in ('{"v": "a"}', "I cannot say.")]
    fields = {"prediction": "from_json(reply).v"}
    assert Engine(fields=fields, classes=["a", "b"]).send(*events).metrics()("accuracy") == 0.5
    refusals = Engine(fields=fields).send(*events).refusals()
    assert "cannot be worked out" in refusals and "join" not in refusals


@pytest.mark.parametrize("join", [None, {}, {"sampled": True}])
def test_abstentions_are_in_coverage_and_in_no_ratio(join):
    engine = Engine(abstain=["unsure", None], classes=[0, 1], join=join, segments={"s": "s"})
    events = [pair(1, 1), pair(1, 0), pair(1, "Unsure."), pair(0, None), {"prediction": ""}]
    metrics = engine.send(
        *(each | {"id": n, "s": n % 2} for n, each in enumerate(events))
    ).metrics()
    assert (metrics("coverage"), metrics("samples"), metrics("accuracy")) == (0.4, 2, 0.5)
    assert metrics("segment_coverage", value="1") == 0.5 and metrics.refused() == {}
    assert "abstained" not in metrics.text + str(engine.history())
    assert engine.save().restart().metrics()("coverage", window="5m") == 0.4


def test_under_join_a_null_abstains_once_and_a_lone_answer_does_not():
    engine = Engine(abstain=[None], join={"default_answer": 0}, models={"other": {"abstain": []}})
    engine.send(said(1, None), said(1, None), said(2, 1), told(1, 1), told(2, 1), said(3, None))
    engine.send(pair(1, None, id=4, model="other"))
    metrics = engine.wait(20 * DAY).metrics()
    assert metrics("coverage") == 1 / 3 and metrics.cells() == {("1", "1"): 1}
    assert metrics("expired_total", model="other", half="answer") == 1


def test_an_abstention_is_never_picked_for_review():
    engine = Engine(abstain=["unsure"], join={}, review={"per_day": 10**6})
    metrics = engine.send(*(said(n, "unsure" if n % 4 else 1) for n in range(400))).metrics()
    assert metrics("coverage") == 0.25 and 0 < metrics("picked_total") <= 100


def test_a_rise_in_abstaining_breaches_before_any_answer_and_is_located():
    goal = {"metric": "coverage", "at_least": 0.8}
    engine = Engine(abstain=["unsure"], join={}, objectives=[goal], segments={"app": "app"})
    for minute in range(30):
        shares = {"ios": 0.15, "web": 0.15 if minute < 20 else 0.95}
        engine.send(
            *(
                said(f"{minute} {app} {n}", "unsure" if n < 40 * share else 1, app=app)
                for app, share in shares.items()
                for n in range(40)
            )
        ).wait(MINUTE)
    [breach] = engine.breaches()
    assert (breach["before"], breach["during"]) == pytest.approx((0.85, 0.45))
    assert breach["where"][0]["value"] == "web" and "abstains" in breach["diagnosis_summary"]
    assert engine.metrics()("incident", metric="coverage") == 0.8


def test_accuracy_rises_as_the_least_sure_decisions_are_given_up():
    sure = [pair(1, 1, score=0.99), pair(0, 0, score=0.01)] * 20
    unsure = [pair(0, 1, score=0.55), pair(1, 0, score=0.45)] * 5
    points = (
        Engine(abstain=["?"], threshold=0.5)
        .send(*sure, *unsure, *[pair(1, "?")] * 50)
        .detail()["accuracy_by_coverage"]
    )
    assert (0.4, 1) in points and points[-1] == (0.5, 0.8)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2025-11-03 14:30:00 UTC", "2025-11-03T14:30:00Z"),
        ("2025/11/3 14:30 GMT", "2025-11-03T14:30:00Z"),
        ("2025-11-03 14:30:00 +0000 UTC", "2025-11-03T14:30:00Z"),
        ("2025-11-03 14:30:00", "2025-11-03T19:30:00Z"),
        ("3 Mar 2025 09:05:00", "2025-03-03T14:05:00Z"),
        ("March 3, 2025 9:05 PM", "2025-03-04T02:05:00Z"),
        ("Mon, 03 Mar 2025 09:05:00 GMT", "2025-03-03T09:05:00Z"),
        ("Mon Mar 03 2025 09:05:00 GMT+0100 (Central European Time)", "2025-03-03T08:05:00Z"),
        ("2025-03-03T09:05:00+01:00[Europe/Berlin]", "2025-03-03T08:05:00Z"),
        ("2025-03-03 09:05:00 CST", None),
        ("March 2025", None),
        ("3 Mar 09:05", None),
        ("3 Mar 25", None),
        ("01/02/2025", None),
        ("2025-13-01", None),
    ],
)
def test_a_time_is_read_if_there_is_one_way_to_read_it(text, time):
    refused, times = {}, parse_config({"times": {"zone": "America/New_York"}}).times
    [read] = milliseconds([text], refused, NOW, times)
    assert (None if refused else iso(read)) == time


def test_a_format_that_ends_in_utc_is_utc_in_any_zone():
    times = parse_config({"times": {"format": "%d/%m/%Y %H:%M UTC", "zone": "Asia/Tokyo"}}).times
    assert milliseconds(["02/11/2025 01:00 UTC"], {}, NOW, times)[0] == NOW + HOUR


def test_one_bad_date_in_digits_costs_only_its_own_record():
    read = milliseconds([20251102, 20251131, 20251103], refused := {}, NOW)
    assert (read[0], read[2], list(refused)) == (NOW, NOW + DAY, [1])


@pytest.mark.parametrize(
    ("last", "counted"), [("mean,1,1", True), ("Total,7,5", False), ("Total,,", False)]
)
def test_a_last_row_is_a_total_only_if_it_is_no_pair(report, last, counted):
    metrics = report("model,answer,prediction\n" + "a,1,1\nb,0,0\n" * 4 + last).metrics
    assert metrics.sum("pairs_total") == 8 + counted


@pytest.mark.parametrize(
    ("text", "config", "words", "not_words"),
    [
        ("answer,prediction\n1,1\n0,0\n-1,0\n", None, "aliases: {-1: null}", "share no"),
        ("id,answer,prediction\n1,1,1\n2,0,0\n2,0,0\n", None, "join: {}", "refused"),
        ("id,model,answer,prediction\n1,a,1,1\n1,b,1,0\n", None, "", "join"),
        (
            'answer,prediction,p\na,a,"[0.8, 0.2]"\n',
            {"fields": {"score": "p"}, "positive": "a"},
            "`classes`",
            "nothing",
        ),
        (
            "answer,prediction,score\nspam,spam,0.9\nham,ham,0.1\n",
            {"positive": "spma"},
            "nearest is 'spam'",
            "confidence",
        ),
        ("answer,prediction,score\n1,1,n/a\n0,0,0.1\n", None, "'n/a' is not a number", "logit"),
    ],
)
def test_the_message_names_the_cause(report, text, config, words, not_words):
    said = report(text, config=config).err
    assert words in said and not_words not in said


def test_those_with_no_value_are_in_no_gap():
    events = [
        pair(1, n < hits, sex=sex)
        for sex, hits in (("f", 80), ("m", 90), (None, 10))
        for n in range(100)
    ]
    metrics = Engine(segments={"sex": "sex"}, gaps={"of": ["sex"]}).send(*events).metrics()
    gaps = metrics.matching("segment_gap", metric="recall", class_="1", window="all")
    assert {g.labels["value"]: round(g.value, 9) for g in gaps} == {"f": -0.1, "m": 0.1}


@pytest.mark.parametrize("name", ["x.csv", "x.log"])
def test_a_file_that_cannot_be_followed_stops_the_start(run, tmp_path, name):
    (tmp_path / name).write_text("answer,prediction\n1,1\n")
    daemon = run(None, "--file", name)
    assert daemon.process.wait(30) == 2 and "only JSON Lines" in daemon.log()


def test_an_updated_row_corrects_its_answer_and_is_no_new_use_of_its_id():
    engine = Engine(join={}).send(pair(0, 1, id=1, timestamp=NOW - DAY))
    assert engine.send(pair(1, 1, id=1, timestamp=NOW)).metrics().cells() == {("1", "1"): 1}


def test_a_long_json_array_streams_with_pythons_nan(report):
    rows = [pair(n % 2, 1, score=float("nan"), text="NaN, " * 20) for n in range(20_000)]
    done = report(json.dumps(rows, indent=1), name="e.json")
    assert (done.metrics("samples"), done.metrics("accuracy")) == (20_000, 0.5)


def outlier(n):
    return {"answer": int(n % 5 == 0), "y_pred": -1 if n % 5 == 0 and n % 25 else 1}


def openai(n):
    body = {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": {"content": "ab"[n % 2]}}],
    }
    return {"custom_id": n, "answer": "ab"[n % 2], "response": {"status_code": 200, "body": body}}


def sigmoids(n):
    answers = [(n + at) % 2 for at in range(3 + n % 2)]
    return pair(answers, [0.2 + 0.6 * each for each in answers])


def bigquery(n):
    kind, other = "ab"[n % 2], "ba"[n % 2]
    probs = [{"label": kind, "prob": 0.9}, {"label": other, "prob": 0.1}]
    return {
        "predicted_species": kind,
        "predicted_species_probs": probs,
        "species": kind,
        "island": n % 3,
    }


@pytest.mark.parametrize(
    ("record", "accuracy"),
    [
        (outlier, 0.96),
        (openai, 1),
        (sigmoids, 1),
        (bigquery, 1),
        (lambda n: pair("ab"[n % 2], f"9.{n}:{n % 2}:{'ab'[n % 2]}"), 1),
        (lambda n: pair("ab"[n % 2], f"__label__{'ab'[n % 2]}"), 1),
        (lambda n: pair(["a", "b", "a#b"][n % 3], ["a", "b", "b#a"][n % 3]), 1),
        (lambda n: pair(n % 2, f'```json\n{{"why": "x{n}", "verdict": {n % 2}}}\n```'), 1),
    ],
)
def test_peek_offers_what_it_has_tried_and_says_how_it_did(cli, tmp_path, record, accuracy):
    (tmp_path / "e.jsonl").write_text("".join(json.dumps(record(n)) + "\n" for n in range(100)))
    said, _, offer = cli("peek", "e.jsonl").out.partition("in the config:")
    assert f"100 of 100 records can be counted, with an accuracy of {accuracy:.2f}" in said
    done = cli(
        "report", "e.jsonl", "--format", "prometheus", "--strict", config=yaml.safe_load(offer)
    )
    assert done.metrics("accuracy") == accuracy


@pytest.mark.parametrize("again", [[], [0], [119_999]])
def test_rows_that_a_run_wrote_twice_are_told_of_in_a_long_file(report, again):
    rows = "".join(f"{n},1,{n % 2}\n" for n in (*range(120_000), *again))
    assert ("more than once" in report("id,answer,prediction\n" + rows).err) == bool(again)
