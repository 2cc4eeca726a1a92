import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.engine import NOW, Engine, pair

HAM_SPAM = {"classes": ["ham", "spam"]}
CLOUD = {"specversion": "1.0", "type": "scored", "source": "app", "id": "e1"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "event", "cell"),
    [
        ({}, pair("TRUE", 1.0), ("1", "1")),
        ({}, pair(" cafe\u0301 ", "café"), ("café", "café")),
        ({}, pair("007", "None"), ("007", "None")),
        ({}, {"Ground Truth": "a", "Y_PRED": "b"}, ("a", "b")),
        ({}, {"answer": None, "actual": "a", "prediction": "b"}, ("a", "b")),
        ({}, b'{"answer": 1, "prediction": 0, "income": NaN, "big": -Infinity}', ("1", "0")),
        ({}, b'{"answer": 1, "prediction": 0, "town": "K\xf6ln"}', ("1", "0")),
        ({}, b'\xef\xbb\xbf{"answer": 1, "prediction": 0}', ("1", "0")),
        ({}, pair([0, 0, 1], [0.1, 0.7, 0.2]), ("2", "1")),
        ({}, pair("cat", {"cat": 0.2, "dog": 0.8}), ("cat", "dog")),
        ({}, pair(["cat"], [-1.5, 2.5]), ("cat", "1")),
        ({"classes": [0.5, 1]}, pair(0.5, "0.50"), ("0.5", "0.5")),
        (HAM_SPAM, pair("SPAM", [0.6, 0.4]), ("spam", "ham")),
        (HAM_SPAM | {"aliases": {"LABEL_1": "Spam"}}, pair("ham", "label_1"), ("ham", "spam")),
        (
            HAM_SPAM | {"positive": "spam", "threshold": 0.3},
            {"answer": "ham", "score": 0.3},
            ("ham", "spam"),
        ),
        ({"threshold": 1}, {"answer": 0, "score": 1.0009}, ("0", "1")),
        ({"threshold": 0.5}, {"answer": 0, "score": [0.8, 0.2]}, ("0", "0")),
        (
            {"models": {"m": {"threshold": 0.1}}},
            {"model": "m", "answer": 0, "score": 0.2},
            ("0", "1"),
        ),
        (
            {"fields": {"answer": ["a.b", "c[-1]"]}},
            {"c": ["x", "y"], "prediction": "y"},
            ("y", "y"),
        ),
        ({"fields": {"answer": "a.b"}}, {"a.b": "x", "prediction": "y"}, ("x", "y")),
        (
            {"fields": {"answer": "Is it (really)?"}},
            {"is it (really)?": 1, "predicted": 1},
            ("1", "1"),
        ),
        (
            {"fields": {"prediction": "max_by(out, &p).name"}},
            {"answer": "a", "out": [{"name": "a", "p": 0.1}, {"name": "b", "p": 0.9}]},
            ("a", "b"),
        ),
        ({}, {"schema": {"type": "struct"}, "payload": pair(1, 0)}, ("1", "0")),
        ({}, {"op": "u", "source": {}, "before": pair(0, 0), "after": pair(1, 0)}, ("1", "0")),
        (
            {},
            {"schema": {}, "payload": {"op": "c", "source": {}, "after": json.dumps(pair(1, 0))}},
            ("1", "0"),
        ),
        ({}, CLOUD | {"data": pair(1, 0)}, ("1", "0")),
        (
            {},
            CLOUD | {"data_base64": base64.b64encode(json.dumps(pair(1, 0)).encode()).decode()},
            ("1", "0"),
        ),
    ],
)
def test_a_record_is_read_as(config, event, cell):
    engine = Engine(**config).send(event)
    assert engine.metrics().cells() == {cell: 1}, engine.refusals()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "event", "reason", "words"),
    [
        ({}, b"", "malformed", "not JSON"),
        ({}, b"[1, 2]", "malformed", "not an object"),
        ({}, b'{"answer": "\xff", "prediction": 1}', "malformed", "not valid text"),
        ({}, b'{"answer": "\\ud800", "prediction": 1}', "malformed", "not valid text"),
        ({}, b"\0\0\0\0\7abc", "unknown_schema", "kafka.schema_registry"),
        ({}, b'{"a":' + b"[" * 100 + b"]" * 100 + b"}", "too_deep", "limits.depth"),
        ({"limits": {"record_bytes": 50}}, pair(1, 1, text="x" * 50), "too_large", "record_bytes"),
        ({}, pair("x" * 257, 1), "too_large", "name_length"),
        ({}, {"verdict": 1, "guess": 1}, "missing_field", "'verdict', 'guess'"),
        ({}, {"id": 1, "answer": 1}, "missing_field", "add `join`"),
        ({}, pair(float("nan"), 1), "missing_field", "answer"),
        ({}, pair(1, 1, target=0), "ambiguous_field", "'answer' and 'target'"),
        ({}, pair(1, "1e-05"), "looks_like_score", "fields.score"),
        ({}, pair(1, float("inf")), "bad_value", "finite"),
        ({}, pair([1, 2, 0], [2, 0, 1]), "bad_value", "batch: true"),
        ({}, pair("a", {"kind": "a", "score": 0.9}), "bad_value", "fields.prediction"),
        ({}, pair(1, 1, model={"name": "m"}), "bad_value", "neither text"),
        ({"batch": True}, pair([1, 0], [1, 0, 1]), "bad_value", "3 predictions"),
        ({"batch": True}, pair([1, 0], [1, 0.5]), "looks_like_score", "0.5"),
        ({"classes": [1, 2]}, pair(1, [0.2, 0.3, 0.5]), "bad_value", "3 probabilities"),
        ({"classes": [1, 2]}, pair(3, 1), "unknown_class", "aliases"),
        ({"threshold": 0.5}, {"answer": 1, "score": 1.01}, "bad_score", "0 to 1"),
        ({"fields": {"weight": "w"}}, pair(1, 1, w=-1), "bad_weight", "-1"),
        ({"fields": {"weight": "w"}}, pair(1, 1, w=float("nan")), "bad_weight", "nan"),
        ({"fields": {"weight": "w"}}, pair(1, 1, w="1,500"), "bad_weight", "1,500"),
        ({}, pair(1, 1, timestamp="01/02/2025"), "bad_timestamp", "month first"),
        ({}, pair(1, 1, timestamp=-5), "bad_timestamp", "not a time"),
        ({"preset": "seldon"}, {"response": {"data": {"x": 1}}}, "malformed", "preset: seldon"),
    ],
)
def test_a_record_is_refused_with_its_cause_and_costs_no_neighbour(config, event, reason, words):
    engine = Engine(**config).send(pair(1, 1), event, pair(1, 1))
    assert engine.metrics().refused() == {reason: 1}
    assert engine.metrics().sum("pairs_total") == 2
    assert words in engine.refusals() and engine.view().notes[0].place == "record 1"


@pytest.mark.parametrize(
    "spelling",
    [
        1762041000,
        "1762041000.0",
        1762041000_000,
        1762041000_000_000,
        1762041000_000_000_000,
        "2025-11-01T23:50:00Z",
        "2025-11-01t23:50:00.000000000z",
        "2025-11-02T05:20:00+05:30",
        "2025-11-01 18:50:00 -0500",
        "2025-11-02T00:50+01:00[Europe/Paris]",
        "2025-11-01 23:50:00 UTC",
        "2025/11/1 23:50",
        "20251101T235000Z",
        {"seconds": "1762041000", "nanos": 5},
    ],
)
def test_every_spelling_of_a_time_is_the_same_time(spelling):
    metrics = Engine().send(pair(1, 1, timestamp=spelling)).metrics()
    assert metrics("last_event_timestamp_seconds", half="answer") == 1762041000


def test_a_cloudevents_time_stands_in_for_a_missing_timestamp_in_both_modes():
    engine = Engine().send(CLOUD | {"time": "2025-11-01T23:50:00Z", "data": pair(1, 1)})
    headers = [
        (f"ce_{k}", v.encode()) for k, v in (CLOUD | {"time": "2025-11-01T23:50:00Z"}).items()
    ]
    engine.send(pair(1, 1), pair(0, 0, timestamp=NOW), headers=lambda at: headers)
    assert engine.metrics().cells("5m") == {("0", "0"): 1}
    assert engine.metrics()("samples", window="1h") == 3


def test_tombstones_and_deletes_are_passed_over():
    delete = {"op": "d", "source": {}, "before": pair(1, 1), "after": None}
    metrics = Engine().send(None, delete, {"schema": None, "payload": None}).metrics()
    assert (metrics("passed_over_total"), metrics.refused()) == (3, {})


def test_a_score_that_is_no_probability_is_left_out_and_the_pair_counts(caplog):
    metrics = Engine().send(pair(1, 1, score=700), pair(1, 1, score=0.5, weight=80)).metrics()
    assert (metrics("support", class_="1"), metrics("brier"), metrics("ignored_scores_total")) == (
        2,
        0.25,
        1,
    )
    assert "score 700" in caplog.text


def test_segment_values_that_look_alike_are_kept_apart_with_a_warning_that_names_both(caplog):
    engine = Engine(segments={"site": "site"})
    metrics = engine.send(pair("Spam", "spam", site="eu"), pair("ham", "ham", site="eu.")).metrics()
    assert (metrics("accuracy"), metrics("segment_samples", value="eu")) == (1, 1)
    assert "'eu' and 'eu.' differ" in caplog.text


def test_answers_and_predictions_with_no_class_in_common_point_to_aliases(report):
    assert "`aliases`" in report("answer,prediction\npositive,LABEL_1\nnegative,LABEL_0\n").err


def test_a_model_that_predicts_two_spellings_is_pointed_out_and_an_answers_spelling_is_not(report):
    said = report("answer,prediction\nham,ham\nham,HAM\nspam,spam\n").err
    assert "'HAM' and 'ham' differ only" in said
    assert not report("answer,prediction\nham,ham\nHAM,ham\nspam,spam\n").err


def test_a_misspelt_optional_path_is_pointed_out(caplog):
    Engine(fields={"timestamp": "creatd_at"}).send(pair(1, 1, created_at=NOW))
    assert "found nothing at 'creatd_at'" in caplog.text


def test_brackets_inside_text_are_not_nesting():
    assert Engine().send(pair(1, 1, text='\\"[{' * 500)).metrics()("pairs_total") == 1


def test_a_flood_of_ids_as_models_or_classes_leaves_known_ones_alone(caplog):
    limits = {"models": 5, "classes": 10}
    engine = Engine(limits=limits, models={"named": {}}).send(pair("a", "b", model="good"))
    engine.send(*(pair("a", "a", model=f"request-{n}") for n in range(2000))).restart()
    engine.send(*(pair("a", f"request-{n}", model="request-0") for n in range(2000)))
    metrics = engine.send(pair("a", "c", model="good"), pair("a", "a", model="named")).metrics()
    assert metrics.refused() == {"too_many_models": 1996, "too_many_classes": 1991}
    assert [metrics("pairs_total", model=model) for model in ("good", "named")] == [2, 1]
    assert metrics("limit_used", limit="classes") == metrics("limit", limit="classes")
    assert caplog.text.count("limits.models") == caplog.text.count("limits.classes") == 3


names = st.sampled_from(
    [
        "answer",
        "prediction",
        "score",
        "id",
        "model",
        "timestamp",
        "w",
        "data",
        "payload",
        "schema",
        "op",
        "source",
        "after",
        "specversion",
        "type",
        "predictions",
        "outputs",
        "shape",
        "response",
        "truth",
        "ndarray",
        "names",
        "captureData",
        "endpointOutput",
    ]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
scalars |= st.sampled_from([0, 1, 0.5, "1", "[1]", NOW, 10**400, "2025-01-01"])
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner)
)
nearly_right = st.builds(
    lambda odd: pair(1, 0, id=1) | odd, st.dictionaries(names, anything, max_size=3)
)
configs = st.sampled_from(
    [
        {},
        {"threshold": 0.5, "fields": {"weight": "w"}, "segments": {"s": "data.type"}},
        {"multilabel": True},
        {"join": {"default_answer": 0}, "windows": ["last3"]},
        *({"preset": name, "join": {}} for name in ("kserve", "sagemaker", "seldon")),
    ]
)


@pytest.mark.slow
@given(configs, st.lists(st.binary() | anything | nearly_right | nearly_right, max_size=25))
def test_any_record_is_counted_refused_or_passed_over_and_alone_as_in_a_batch(config, records):
    together, alone = Engine(**config).send(*records).metrics(), Engine(**config)
    accepted = 0
    for record in records:
        before = alone.view().ledger
        after = alone.send(record).view().ledger
        changed = {key[0] for key in after if after[key] != before.get(key, 0)}
        accepted += not changed & {"rejected", "passed_over"}
    uncounted = together.sum("rejected_total") + together("passed_over_total")
    assert accepted + uncounted == together("records_total") == len(records)
    assert together.refused() == alone.metrics().refused()
    assert together.sum("pairs_total") == alone.metrics().sum("pairs_total")
    if "join" not in config:
        assert together.sum("pairs_total") >= accepted


@pytest.mark.slow
@given(st.lists(st.binary() | st.just(b'{"answer": 1, "prediction": 0}') | st.none()), st.randoms())
def test_for_any_bytes_counted_plus_refused_plus_passed_over_equals_sent(records, rng):
    cut = [r[: rng.randrange(40)] if r and rng.random() < 0.3 else r for r in records]
    metrics = Engine().send(*cut).metrics()
    counted = metrics.sum("pairs_total")
    assert counted == cut.count(b'{"answer": 1, "prediction": 0}')
    assert counted + metrics.sum("rejected_total") + metrics("passed_over_total") == len(cut)
