import base64
import json

import pytest

from tests.support.engine import Engine

JOIN = {"horizon": "1d"}


def logged(kind, name="q1"):
    """The headers that KServe's logger sends, as a Kafka sink keeps them."""
    attributes = {"specversion": "1.0", "id": name, "source": "http://localhost:9081/"}
    attributes |= {"type": f"org.kubeflow.serving.inference.{kind}", "inferenceservicename": "iris"}
    return lambda at: [(f"ce_{key}", value.encode()) for key, value in attributes.items()]


def tensor(shape, data):
    return {
        "model_name": "other",
        "id": "own",
        "outputs": [{"name": "o", "shape": shape, "data": data}],
    }


@pytest.mark.parametrize(
    "response",
    [
        {"predictions": [1, 1]},
        {"predictions": [[0.2, 0.8], [0.4, 0.6]]},
        tensor([2], [1, 1]),
        tensor([2, 1], [1, 1]),
        tensor([2, 2], [0.2, 0.8, 0.4, 0.6]),
        tensor([2, 2], [[0.2, 0.8], [0.4, 0.6]]),
    ],
)
def test_kserve_responses_of_both_protocols_meet_their_answers_by_position(response):
    topics = [{"name": "log", "preset": "kserve"}, "truth"]
    engine = Engine(join=JOIN, kafka={"topics": topics})
    engine.send({"instances": [[1], [2]]}, headers=logged("request"), topic="log")
    engine.send(response, headers=logged("response"), topic="log")
    metrics = engine.send(
        {"id": response.get("id", "q1"), "answer": [0, 1]}, topic="truth"
    ).metrics()
    assert metrics.cells(model="iris") == {("0", "1"): 1, ("1", "1"): 1}
    assert (metrics("passed_over_total"), metrics.refused()) == (1, {})


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("0.91\n", "CSV"),
        ("0.09,0.91", "CSV"),
        (base64.b64encode(b"0.91").decode(), "BASE64"),
        (json.dumps({"predictions": [{"score": 0.91, "predicted_label": 1}]}), "JSON"),
        ("[0.91]", "JSON"),
    ],
)
def test_sagemaker_capture_meets_its_ground_truth(data, encoding):
    capture = {
        "captureData": {"endpointOutput": {"data": data, "encoding": encoding}},
        "eventMetadata": {
            "eventId": "e",
            "inferenceId": "r",
            "inferenceTime": "2025-11-02T00:00:00Z",
        },
    }
    truth = {"groundTruthData": {"data": "0", "encoding": "CSV"}, "eventMetadata": {"eventId": "r"}}
    engine = Engine(preset="sagemaker", threshold=0.5, join=JOIN).send(capture, truth)
    assert engine.metrics().cells() == {("0", "1"): 1}, engine.refusals()


def test_seldon_feedback_is_read_by_its_names_tensors_and_puid():
    response = {
        "data": {"names": ["cat", "dog"], "tensor": {"shape": [1, 2], "values": [0.3, 0.7]}}
    }
    truth = {"data": {"names": ["cat", "dog"], "ndarray": [[1, 0]]}}
    engine = Engine(preset="seldon", join=JOIN, positive="dog")
    engine.send(
        {"response": response, "truth": truth}, {"response": response | {"meta": {"puid": "p"}}}
    )
    engine.send({"response": {"meta": {"puid": "p"}}, "truth": {"data": {"ndarray": ["dog"]}}})
    assert engine.metrics().cells() == {("cat", "dog"): 1, ("dog", "dog"): 1}
    assert engine.metrics()("brier") == pytest.approx((0.49 + 0.09) / 2)


def test_fields_overrule_a_preset():
    engine = Engine(preset="kserve", fields={"model": "team", "answer": "truth"})
    engine.send({"predictions": ["a"], "truth": ["a"], "model_name": "x", "team": "risk"})
    assert engine.metrics()("pairs_total", model="risk") == 1


@pytest.mark.parametrize(
    "predictions", ["cat", {"label": "cat", "score": 0.9}, {"dog": 0.1, "cat": 0.9}]
)
def test_a_kserve_response_that_is_no_list_is_one_row_under_its_cloud_id(predictions):
    engine = Engine(preset="kserve", join=JOIN)
    engine.send({"id": None, "predictions": predictions}, headers=logged("response"))
    assert engine.send({"id": "q1", "answer": "cat"}).metrics().cells() == {("cat", "cat"): 1}


@pytest.mark.parametrize(
    ("request_", "truth", "cells"),
    [
        (None, "1", {("1", "1"): 1}),
        ({"instances": [[1], [2]]}, "1\n1", {("1", "0"): 1, ("1", "1"): 1}),
    ],
)
def test_sagemakers_list_of_probabilities_is_one_row_unless_more_were_asked(request_, truth, cells):
    parts = {"endpointOutput": {"data": "[0.09, 0.91]", "encoding": "JSON"}}
    if request_:
        parts["endpointInput"] = {"data": json.dumps(request_), "encoding": "JSON"}
    about = {"eventMetadata": {"eventId": "r"}}
    engine = Engine(preset="sagemaker", threshold=0.5, join=JOIN)
    engine.send({"captureData": parts} | about, {"groundTruthData": {"data": truth}} | about)
    assert engine.metrics().cells() == cells


def test_seldons_models_get_their_names_whichever_comes_first():
    def respond(model, request, value):
        headers = {"modelid": model, "inferenceservicename": "iris", "requestid": request}
        sent = [(name, text.encode()) for name, text in headers.items()]
        engine.send({"data": {"ndarray": [value]}}, headers=lambda at: sent)

    engine = Engine(preset="seldon", join=JOIN)
    respond("a", "1", 1)
    engine.save().restart()
    respond("b", "1", 0)
    respond("a", "2", 1)
    metrics = engine.send({"id": 1, "answer": 1}, {"id": 2, "answer": 1}).metrics()
    assert metrics.cells(model="iris/a") == {("1", "1"): 2}
    assert metrics.cells(model="iris/b") == {("1", "0"): 1}
