import base64
import json
from math import exp, log

import pytest
import yaml

from recalld.config.load import parse_config
from recalld.errors import ConfigError
from tests.support.engine import NOW, Engine, pair, said, told

PETS = {"classes": ["bee", "cat", "dog"]}
RANKED = [{"label": n, "score": p} for n, p in (("dog", 0.1), ("cat", 0.7), ("bee", 0.2))]


@pytest.mark.parametrize(
    "event",
    [
        {"prediction": RANKED},
        {"prediction": [RANKED]},
        {
            "prediction": {
                "labels": ["cat", "bee", "dog"],
                "scores": [0.7, 0.2, 0.1],
                "sequence": "x",
            }
        },
        {"prediction": ["dog", "cat", "bee"], "score": [0.1, 0.7, 0.2]},
        {"prediction": {"type": 1, "values": [0.2, 0.7, 0.1]}},
        {"prediction": {"type": 0, "size": 3, "indices": [0, 1, 2], "values": [0.2, 0.7, 0.1]}},
        {"prediction": {"predicted_label": "cat", "score": [0.2, 0.7, 0.1]}},
        {"prediction": {"map": {"cat": 0.7, "bee": 0.2, "dog": 0.1}}},
        {"prediction": "cat", "score": [0.2, 0.7, 0.1]},
        {"score": {"array": [0.2, 0.7, 0.1]}},
    ],
)
def test_each_shape_gives_its_class_and_its_probabilities(event):
    metrics = Engine(**PETS, top_k=[1, 2]).send({"answer": "bee"} | event).metrics()
    assert metrics.cells() == {("bee", "cat"): 1}
    assert metrics("log_loss") == pytest.approx(-log(0.2))
    assert [metrics("top_k_accuracy", k=k) for k in "12"] == [0, 1]


@pytest.mark.parametrize(
    "cell",
    [
        "tensor([0.2, 0.7, 0.1], device='cuda:0')",
        "array([0.2, 0.7, 0.1], dtype=float32)",
        "(3,[0,1,2],[0.2,0.7,0.1])",
        "[np.float64(0.2), np.float64(0.7), np.float64(0.1)]",
        "DenseVector([0.2, 0.7, 0.1])",
    ],
)
def test_a_printed_vector_in_a_cell_is_read(report, cell):
    assert report(f'answer,prediction\n0,"{cell}"\n').metrics("log_loss") == pytest.approx(
        -log(0.2)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "one",
    [
        "tensor(1)",
        "tensor([1.])",
        "np.int64(1)",
        "np.True_",
        "tensor(1, device='cuda:0')",
        "array(1)",
        "b'1'",
        "tf.Tensor(1, shape=(), dtype=int64)",
        "<tf.Tensor: shape=(), dtype=int64, numpy=1>",
        "Decimal('1')",
        {"long": 1},
        {"boolean": True},
        {"string": "1"},
        {"double": 1.0},
        {"scale": 0, "value": "AQ=="},
    ],
)
def test_a_wrapped_value_is_the_value_in_every_field(one):
    event = {"id": one, "prediction": one, "w": one, "s": one, "timestamp": {"long": NOW}}
    engine = Engine(join={}, segments={"s": "s"}, fields={"weight": "w"})
    engine.send(event | ({"w": 1} if one == "np.True_" else {}), {"id": one, "answer": one})
    assert engine.metrics().cells() == {("1", "1"): 1}, engine.refusals()


def test_a_path_walks_through_tagged_records_and_json_in_a_string():
    fields = {"answer": "review.verdict", "prediction": "from_json(body).out[0]"}
    event = {
        "review": {"ml.Review": {"verdict": {"ml.Verdict": "spam"}}},
        "body": '{"out": ["ham"]}',
    }
    metrics = Engine(fields=fields).send(event, event | {"body": "[" * 5000}).metrics()
    assert (metrics.cells(), metrics.refused()) == ({("spam", "ham"): 1}, {"bad_value": 1})


@pytest.mark.parametrize(
    ("prediction", "words"),
    [
        ([{"label": "a", "score": 0.9}, {"label": "b", "score": 0.9}], "batch: true"),
        ('{"label": "a"}', "from_json"),
        ("[0.1, 0.9]", "from_json"),
        ("AQ==", "decimal.handling.mode"),
        ({"type": 0, "size": 10**9, "indices": [], "values": []}, "sparse vector"),
    ],
)
def test_an_ambiguous_shape_is_refused_with_its_setting(prediction, words):
    assert words in Engine().send(pair("a", prediction)).refusals()


@pytest.mark.parametrize(
    ("config", "event", "chance"),
    [
        ({"score_scale": "logit", "threshold": 0}, {"score": 2}, 1 / (1 + exp(-2))),
        ({"score_scale": "logit"}, {"prediction": [-1.5, 0.5]}, 1 / (1 + exp(-2))),
        ({"score_scale": [850, 300], "threshold": 410}, {"score": 410}, 0.8),
        (
            {"models": {"default": {"score_scale": [0, 1000], "threshold": 700}}},
            {"score": 800},
            0.8,
        ),
        ({"fields": {"confidence": "c"}}, {"prediction": 1, "c": 0.8}, 0.8),
        ({}, {"prediction": {"label": 1, "score": 0.8}}, 0.8),
    ],
)
def test_a_score_becomes_the_positive_classs_probability(config, event, chance):
    metrics = Engine(**config).send({"answer": 1} | event).metrics()
    assert (metrics("accuracy"), metrics("log_loss")) == (1, pytest.approx(-log(chance)))


def test_a_long_sparse_vector_is_never_written_out_nor_a_long_list_read_for_every_row():
    sparse = {"type": 0, "size": 10**9, "indices": [5, 7], "values": [0.25, 0.75]}
    metrics = (
        Engine().send(pair(5, sparse), pair([1] * 900, [[1]] * 900, score=[0] * 999)).metrics()
    )
    assert (metrics.cells(), metrics.refused()) == ({("5", "7"): 1}, {"bad_value": 1})
    assert metrics("log_loss") == pytest.approx(-log(0.25))


def test_a_range_is_still_a_class():
    assert Engine().send(pair("[0.5, 1.0)", "(0, 0.5]")).metrics().cells() == {
        ("[0.5, 1.0)", "(0, 0.5]"): 1
    }


def test_thresholds_are_shown_in_the_scores_own_units():
    engine = Engine(score_scale=[850, 300], threshold=500, objectives={"class": 1, "at_least": 0.9})
    told = engine.send(
        *({"answer": int(s < 620), "score": s} for s in [*range(300, 850, 50)] * 5)
    ).detail()
    assert told["curves"]["threshold"] == 500 and 500 in told["curves"]["thresholds"]
    assert 600 <= told["objectives"][0]["met_by"]["threshold"] < 602


@pytest.mark.parametrize(
    "config", [{"score_scale": [1, 1]}, {"score_scale": "percent"}, {"threshold": 700}]
)
def test_a_wrong_scale_is_refused(config):
    with pytest.raises(ConfigError, match="score_scale"):
        parse_config(config)


def test_a_confidence_among_several_classes_gives_calibration_and_no_false_auc():
    engine = Engine(fields={"confidence": "c"}, positive="cat")
    metrics = engine.send(
        *(pair(a, p, c=0.75) for a in ("cat", "dog", "bee") for p in ("cat", "dog", "bee"))
    ).metrics()
    assert metrics("calibration_error") == pytest.approx(0.75 - 1 / 3)
    assert metrics("roc_auc") is metrics("log_loss") is metrics("macro_roc_auc") is None


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([pair(n % 2, n % 2, score=0.6 + n / 100) for n in range(30)], "fields.confidence"),
        ([pair(n % 2, n % 2, score=n - 3) for n in range(30)], "score_scale"),
        ([pair(n % 3, [2.5, -1, 0.3]) for n in range(30)], "score_scale"),
    ],
)
def test_scores_that_are_not_what_they_were_taken_for_are_left_out_with_the_setting(events, words):
    told = Engine().send(*events).detail()
    assert not {"roc_auc", "log_loss", "calibration_error"} & told["scores"].keys()
    assert words in " ".join(told["warnings"])


def test_a_high_threshold_does_not_look_like_a_confidence():
    engine = Engine(threshold=0.9).send(
        *({"answer": n % 2, "score": 0.6 + n / 100} for n in range(40))
    )
    assert "roc_auc" in engine.detail()["scores"]


@pytest.mark.parametrize(
    ("code", "warns"),
    [
        (lambda n: 1 - 2 * (n % 2), True),
        (lambda n: 1 - n % 2, True),
        (lambda n: n % 2 + 1, True),
        (lambda n: 0, False),
    ],
)
def test_classes_that_are_coded_apart_draw_a_warning(code, warns):
    told = Engine().send(*(pair(n % 2, code(n)) for n in range(40))).detail()
    assert ("`aliases`" in " ".join(told["warnings"])) == warns


@pytest.mark.parametrize(
    ("row", "status"),
    [
        (lambda n: (10 + n * 1.37, 11 + n * 1.31), 1),
        (lambda n: (100_000 + n * 977, 100_000 + n * 990 + n % 7), 1),
        (lambda n: (1 + n % 5, 1.013 + n / 15), 1),
        (lambda n: (1 + n % 9 / 2, 1 + n * 7 % 9 / 2), 0),
        (lambda n: (n * 13, n * 13 if n % 4 else n), 0),
    ],
)
def test_a_regression_is_refused_and_numbered_classes_are_not(report, row, status):
    done = report(
        "answer,prediction\n" + "\n".join("{:.2f},{:.2f}".format(*row(n)) for n in range(60))
    )
    assert (done.status, "regression" in done.err) == (status, bool(status))


@pytest.mark.parametrize(
    ("last", "pairs"),
    [
        ("Total,4", 2001),
        ("Grand Total,4\nAverage,0.5\n\n", 2001),
        ("TOTAL:", 2001),
        ("total,partial", 2002),
    ],
)
def test_a_last_row_of_totals_is_passed_over(report, last, pairs):
    done = report("answer,prediction\n" + "1,1\n" * 2001 + last)
    assert (done.metrics("samples"), "totals" in done.err) == (pairs, pairs == 2001)


@pytest.mark.parametrize(
    "time", [20251102, "20251102", "202511020000", 20251102000000, "20251102T000000Z"]
)
def test_a_date_with_no_separators_is_that_date(time):
    metrics = Engine().send(pair(1, 1, timestamp=time)).metrics()
    assert (
        metrics("last_event_timestamp_seconds", half="answer"),
        metrics("future_events_total"),
    ) == (NOW / 1000, 0)


def test_an_id_of_several_parts_is_one_id_however_each_is_typed():
    engine = Engine(join={}, fields={"id": "[user, item]"})
    engine.send(
        {"user": 1, "item": 23, "prediction": 1},
        {"user": 12, "item": 3, "prediction": 0},
        {"user": 1, "answer": 1},
    )
    metrics = engine.send({"User": "1", "item": "23", "answer": 1}).metrics()
    assert (metrics.cells(), metrics.refused()) == ({("1", "1"): 1}, {"missing_field": 1})


def test_debezium_in_each_of_its_forms():
    decimal = {
        "field": "score",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    }
    row = pair(1, 1, score=base64.b64encode(bytes([80])).decode())
    change = {
        "schema": {"fields": [{"field": "after", "fields": [decimal]}]},
        "payload": {"before": None, "after": row},
    }
    cloud = {
        "specversion": "1.0",
        "type": "io.debezium",
        "source": "/db",
        "id": "lsn:1",
        "data": change,
    }
    engine = Engine().send(
        cloud | {"iodebeziumop": "c"}, cloud | {"iodebeziumop": "d"}, pair(0, 1, __deleted="true")
    )
    metrics = engine.send(pair(0, 1, __deleted=True), pair(0, 1, __op="d")).metrics()
    assert (metrics.cells(), metrics("passed_over_total")) == ({("1", "1"): 1}, 4)
    assert metrics("log_loss") == pytest.approx(-log(0.8))


@pytest.mark.parametrize(
    ("output", "request_", "predictions", "brier"),
    [
        ("1,0.9", None, [1], 0.01),
        ("0,0.9\n0,0.1", None, [0, 0], 0.81),
        ("0.9,0.2,0.7", None, [1, 0, 1], (0.01 + 0.64 + 0.09) / 3),
        ("0.1,0.9", "1,2\n3,4", [0, 1], 0.41),
        ("0.1,0.9", "1,2", [1], 0.01),
        ('{"score": 0.9}\n{"score": 0.4, "predicted_label": 0}', None, [1, 0], 0.185),
        ('{"predictions": [{"score": 0.9}, {"score": 0.1}]}', None, [1, 0], 0.41),
    ],
)
def test_sagemakers_outputs(output, request_, predictions, brier):
    capture = {
        "endpointOutput": {"data": output},
        "endpointInput": request_ and {"data": request_, "encoding": "CSV"},
    }
    truth = {"data": ",".join("1" * len(predictions))}
    about = {"eventMetadata": {"eventId": "e"}}
    engine = Engine(preset="sagemaker", threshold=0.5, join={})
    metrics = engine.send(
        {"captureData": capture} | about, {"groundTruthData": truth} | about
    ).metrics()
    assert metrics("recall", class_="1") == pytest.approx(sum(predictions) / len(predictions)), (
        engine.refusals()
    )
    assert metrics("brier") == pytest.approx(brier)


@pytest.mark.parametrize("name", ["Seldon-Puid", "requestid"])
def test_seldons_request_log_joins_by_its_header(name):
    engine, message = (
        Engine(preset="seldon", join={}),
        {"data": {"names": ["a", "b"], "ndarray": [[0.3, 0.7]]}},
    )
    for kind in ("request", "response"):
        headers = [(name, b"p1"), ("type", f"io.seldon.serving.inference.{kind}".encode())]
        engine.send(message, headers=lambda at, headers=headers: headers)
    metrics = engine.send(told("p1", "a")).metrics()
    assert (metrics.cells(), metrics("passed_over_total")) == ({("a", "b"): 1}, 1)


@pytest.mark.parametrize(
    ("event", "wanted"),
    [
        (lambda n: pair(n % 2, n % 2, score=n - 4.5), {"score_scale": "logit"}),
        (lambda n: pair(n % 2, n % 2, score=n * 90), {"score_scale": [0, 1000]}),
        (lambda n: pair(n % 2, n % 2, score=0.9), {"fields": {"confidence": "score"}}),
        (lambda n: pair(n % 2, n % 2 or -1), {"aliases": {"-1": "0"}}),
        (
            lambda n: {"answer": "a", "body": '{"label": "a", "score": 0.9}'},
            {"fields": {"prediction": "from_json(body)"}},
        ),
        (
            lambda n: pair("a", '{"label": "a"}'),
            {"fields": {"prediction": "from_json(prediction)"}},
        ),
        (
            lambda n: {"user_id": n // 2, "item_id": n % 2, "answer": 1},
            {"fields": {"id": "[user_id, item_id]"}, "join": {"horizon": "14d"}},
        ),
        (
            lambda n: {"data": {"ndarray": [1]}, "meta": {"puid": f"p{n}"}},
            {"preset": "seldon", "join": {"horizon": "14d"}},
        ),
        (
            lambda n: {"groundTruthData": {"data": "1"}, "eventMetadata": {"eventId": n}},
            {"preset": "sagemaker", "join": {"horizon": "14d"}},
        ),
    ],
)
def test_peek_prints_the_config_that_reads_it(cli, tmp_path, event, wanted):
    (tmp_path / "e.jsonl").write_text("\n".join(json.dumps(event(n)) for n in range(10)))
    config = cli("peek", "e.jsonl").out.partition("Try this in the config:")[2]
    assert yaml.safe_load(config) == wanted
    again = cli("peek", "e.jsonl", config=config)
    assert again.status == 0 and "Try this" not in again.out and "refused" not in again.out


def test_a_class_beside_a_low_score_is_not_taken_for_a_confidence():
    engine = Engine(join={}).send(*(said(n, {"label": 0, "score": 0.03}) for n in range(9)))
    assert engine.send(*(told(n, 0) for n in range(9))).metrics()("log_loss") is None
