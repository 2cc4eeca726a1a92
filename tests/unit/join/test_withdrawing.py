"""An answer can be taken back."""

from itertools import permutations

import pytest

from recalld.config.values import MINUTE
from tests.support.engine import NOW, Engine, pair, said, told

CONFIG = {"join": {}, "fields": {"withdrawn": "gone", "reviewer": "by"}}
REVIEW = CONFIG | {"review": {"per_day": 10**6, "show": "text"}}


def gone(name, **more):
    return {"id": name, "gone": True, **more}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_it_takes_back_only_its_own_reviewers_answer_in_any_order(order):
    records = [
        told("a", 0, by="one", timestamp=NOW - 3000),
        told("a", 1, by="two", timestamp=NOW - 2000),
        gone("a", by="two", timestamp=NOW - 2000),
    ]
    engine = Engine(**CONFIG).send(said("a", 1, timestamp=NOW - 9000))
    for at in order:
        engine.send(records[at])
    assert engine.metrics().cells() == {("0", "1"): 1}
    assert engine.send(gone("a", by="one")).restart().metrics().cells() == {}
    assert engine.metrics()("pending", half="prediction") == 1
    assert engine.wait(1).send(told("a", 1, by="two")).metrics().cells() == {("1", "1"): 1}


def test_without_a_join_or_an_id_it_is_refused_and_false_is_an_answer():
    assert "only by its id" in Engine(fields={"withdrawn": "gone"}).send(gone("a")).refusals()
    engine = Engine(**CONFIG).send(
        {"gone": "yes"}, told("a", 1, gone="maybe"), pair(1, 1, gone="False")
    )
    assert engine.metrics().refused() == {"missing_field": 1, "bad_value": 1}
    assert engine.metrics()("samples") == 1


@pytest.mark.parametrize(("minutes", "text"), [(1, {"text": "hello"}), (11, {})])
def test_a_pick_opens_again_with_its_text_while_that_is_kept(minutes, text):
    engine = Engine(**REVIEW).send(said("a", 1, text="hello")).send(told("a", 1))
    assert not engine.wait(minutes * MINUTE).store.picks.open(None, 9)
    [pick] = engine.send(gone("a")).store.picks.open(None, 9)
    assert (pick.listed()["id"], pick.listed()["show"]) == ("a", text)
    assert engine.metrics()("reviews_open") == 1 and not engine.metrics()("samples")


def test_under_vote_a_share_of_picks_goes_to_a_second_person_and_a_tie_to_a_third():
    engine = Engine(**REVIEW | {"join": {"vote": True}})
    engine.send(*(said(n, 1, text="hello") for n in range(300)))
    picked = [each.listed()["id"] for each in engine.store.picks.open(None, 999)]
    engine.send(*(told(n, 1, by="one") for n in picked)).wait(20 * MINUTE)
    again = [each.listed()["id"] for each in engine.store.picks.open(None, 999)]
    assert 0.03 < len(again) / len(picked) < 0.2 and engine.metrics()("samples") == len(picked)
    engine.send(*(told(n, int(n != again[0]), by="two") for n in again)).wait(20 * MINUTE)
    [tie] = engine.store.picks.open(None, 999)
    assert tie.listed()["show"] == {"text": "hello"}
    assert not engine.send(told(again[0], 1, by="three")).store.picks.open(None, 999)


def test_a_deleted_annotation_is_withdrawn_by_its_number_alone():
    def created(number, name):
        result = [{"from_name": "q", "value": {"choices": ["1"]}}]
        annotation = {"id": number, "result": result, "completed_by": 7}
        task = {"id": 1, "data": {"id": name}}
        return {
            "action": "ANNOTATION_CREATED",
            "annotation": annotation,
            "task": task,
            "project": {"id": 2},
        }

    def deleted(*numbers, project=2):
        annotations = [{"id": each} for each in numbers]
        return {
            "action": "ANNOTATIONS_DELETED",
            "annotations": annotations,
            "project": {"id": project},
        }

    engine = Engine(**CONFIG).send(*(said(name, 1) for name in "abc"))
    engine.send(*map(created, (11, 12, 13), "abc"), topic="/v1/reviews").wait(3 * MINUTE).save()
    engine.restart().send(deleted(13, project=3), deleted(11, 12, 99), topic="/v1/reviews")
    metrics = engine.metrics()
    assert (
        metrics("samples") == 1
        and not metrics.refused()
        and not metrics.sum("pending", half="answer")
    )
