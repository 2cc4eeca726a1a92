"""The shapes are those that Label Studio 1.23 gave for a project with three questions."""

import pytest

from recalld.config.settings import REVIEWS
from recalld.config.values import DAY
from recalld.ingest.parsing.times import iso
from tests.support.engine import NOW, Engine, said

TOPIC = {"from_name": "topic", "type": "choices", "value": {"choices": ["a"]}}
TONE = {"from_name": "tone", "type": "choices", "value": {"choices": ["rude"]}}
TREE = {"from_name": "tree", "type": "taxonomy", "value": {"taxonomy": [["x", "y"]]}}
STARS = {"from_name": "stars", "type": "rating", "value": {"rating": 4}}


def annotation(*result, task=1):
    return {
        "result": list(result),
        "task": task,
        "completed_by": 1,
        "updated_at": iso(NOW),
        "prediction": {},
    }


def task(number, *annotations):
    return {"id": number, "data": {"id": str(3 - number)}, "annotations": list(annotations)}


def waiting(**config):
    return Engine(join={}, **config).send(said(1, "a"), said(2, "b"))


@pytest.mark.parametrize(
    ("result", "named", "answer"),
    [
        ([TREE], None, "y"),
        ([STARS], None, "4"),
        ([TOPIC, STARS], None, "a"),
        ([TOPIC, TONE, STARS], "tone", "rude"),
        ([TOPIC, STARS], "stars", "4"),
    ],
)
def test_any_kind_of_question_answers_and_fields_answer_names_one_of_several(result, named, answer):
    engine = waiting(fields={"answer": named} if named else {})
    assert engine.send(task(1, annotation(*result)), topic=REVIEWS).metrics().cells() == {
        (answer, "b"): 1
    }


def test_several_questions_are_refused_by_name_until_one_is_named():
    refusals = waiting().send(task(1, annotation(TOPIC, TONE)), topic=REVIEWS).refusals()
    assert "asks 'topic' and 'tone'" in refusals and "`fields.answer`" in refusals


@pytest.mark.parametrize("named", [False, True])
def test_annotations_that_are_made_in_bulk_each_answer_their_own_task(named):
    other = TOPIC | {"value": {"choices": ["b"]}}
    more = [TONE] * named
    hook = {"action": "ANNOTATIONS_CREATED", "task": [task(2), task(1)]}
    hook["annotation"] = [annotation(other, *more, task=1), annotation(TOPIC, *more, task=2)]
    engine = waiting(fields={"answer": "topic"} if named else {})
    assert engine.send(hook, topic=REVIEWS).metrics().cells() == {("a", "a"): 1, ("b", "b"): 1}


@pytest.mark.parametrize("topic", [REVIEWS, None])
def test_a_flat_export_never_passes_the_tasks_number_for_the_id(topic):
    row = {"id": 1, "topic": "b", "annotator": 1, "annotation_id": 1, "lead_time": None}
    engine = waiting(fields={"answer": ["answer", "topic"]}).send(row, topic=topic)
    assert "task's number" in engine.refusals() and not engine.metrics().cells()
    assert engine.send(row | {"recalld_id": "2"}, topic=topic).metrics().cells() == {("b", "b"): 1}


def test_posting_the_export_again_changes_nothing_however_late():
    export = task(1, annotation(TOPIC)) | {"predictions": [{"result": [TOPIC]}]}
    engine = waiting()
    for days in (0, 1, 30, 30):
        metrics = engine.wait(days * DAY).send(export, topic=REVIEWS).metrics()
        assert metrics.cells() == {("a", "b"): 1} and metrics("predictions_total") == 2


def test_annotations_in_bulk_go_to_the_models_that_their_tasks_name():
    tasks = [{"id": n, "data": {"id": "x", "recalld_model": f"m{n}"}} for n in (1, 2)]
    other = TOPIC | {"value": {"choices": ["b"]}}
    hook = {"action": "ANNOTATIONS_CREATED", "task": tasks}
    hook["annotation"] = [annotation(other, task=1), annotation(TOPIC, task=2)]
    engine = Engine(join={}).send(*(said("x", "a", model=m) for m in ("m1", "m2")))
    metrics = engine.send(hook, topic=REVIEWS).metrics()
    assert [metrics.cells(model=m) for m in ("m1", "m2")] == [{("b", "a"): 1}, {("a", "a"): 1}]
