import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from recalld.config.values import DAY
from tests.support.engine import NOW, Engine, said, told

VOTE = {"join": {"vote": True, "horizon": "1d"}, "fields": {"reviewer": "by"}, "examples": True}
ANSWERS = st.tuples(
    st.integers(0, 3), st.sampled_from(["ann", "Ann", "bo", "cy", None]), st.integers(0, 2)
)


@pytest.mark.slow
@given(st.lists(ANSWERS, max_size=25), st.randoms(use_true_random=False))
def test_the_majority_of_each_persons_newest_answer_stands_in_any_order(answers, rng):
    events = [said(n, 0, timestamp=NOW - 100) for n in range(4)]
    events += [told(n, v, by=by, timestamp=NOW - 50 + at) for at, (n, by, v) in enumerate(answers)]
    rng.shuffle(events)
    engine = Engine(**VOTE, windows=["1h", "last10"])
    while events:
        engine.send(*(events.pop() for _ in range(rng.randint(1, len(events)))))
    cells, tied, several = Counter(), set(), []
    for name in range(4):
        votes = Counter({(by or "").lower(): v for n, by, v in answers if n == name}.values())
        several += [len(votes) == 1] * (votes.total() > 1)
        leaders = [v for v in votes if votes[v] == max(votes.values())]
        if len(leaders) == 1:
            cells[str(leaders[0]), "0"] += 1
        elif leaders:
            tied.add(str(name))
    metrics = engine.restart().metrics()
    assert metrics.cells() == metrics.cells("1h") == metrics.cells("last10") == cells
    assert metrics("disputed") == len(tied) and metrics("pairs_total") <= 4
    assert metrics("pending", model="default", half="prediction") == 4 - cells.total()
    agreement = approx(sum(several) / len(several)) if several else None
    assert metrics("reviewer_agreement") == metrics("reviewer_agreement", window="1h") == agreement
    assert set(engine.detail().get("agreement", {}).get("disputed_ids", ())) == tied


def test_a_vote_that_turns_the_majority_is_one_correction():
    engine = Engine(**VOTE).send(said(1, 1), told(1, 1, by="ann")).send(told(1, 0, by="bo"))
    assert (engine.metrics()("samples"), engine.metrics()("disputed")) == (0, 1)
    metrics = engine.save().restart().send(told(1, 0, by="cy")).metrics()
    assert (metrics("corrected_total"), metrics("pairs_total"), metrics("accuracy")) == (1, 1, 0)
    rows = [(r["reviewer"], r["agreement"]) for r in engine.detail()["agreement"]["reviewers"]]
    assert rows == [("ann", 0), ("bo", 0.5), ("cy", 0.5)] and '"bo"' not in metrics.text


def test_a_tie_takes_no_default_answer_and_a_judge_has_no_vote():
    engine = Engine(**VOTE | {"join": VOTE["join"] | {"default_answer": 0}})
    metrics = (
        engine.send(said(1, 1), told(1, 1, by="ann"), told(1, 0, by="bo")).wait(2 * DAY).metrics()
    )
    assert (metrics("samples"), metrics("disputed"), metrics("defaulted_total")) == (0, 1, 0)
    engine = Engine(**VOTE, judges="llm")
    assert (
        engine.send(said(1, 1), told(1, 1, by="ann"), told(1, 0, by="llm")).metrics()("accuracy")
        == 1
    )


def test_without_vote_the_last_reviewer_in_a_file_stands(report):
    rows = "id,prediction,answer,by\n1,a,,\n1,,b,ann\n1,,b,bo\n1,,a,cy\n"
    metrics = report(rows, config=VOTE | {"join": {}}).metrics
    assert (metrics("accuracy"), metrics("reviewer_agreement"), metrics("disputed")) == (1, 0, None)


def test_reviewers_are_bounded_for_an_id_and_for_a_model():
    engine = Engine(**VOTE, limits={"reviewers": 3})
    engine.send(said(1, 1), *(told(1, 1, by=f"a{n}") for n in range(5)))
    engine.restart().send(said(2, 1), told(2, 1, by="b1"), told(2, 0, by="b2"))
    assert engine.metrics().refused() == {"too_many_reviewers": 2}
    names = [row["reviewer"] for row in engine.detail()["agreement"]["reviewers"]]
    assert names == ["(other)", "a0", "a1", "a2"]


def test_each_annotator_of_a_label_studio_task_has_a_vote(report):
    def choice(name, **more):
        return {"result": [{"from_name": "q", "value": {"choices": [name]}}], **more}

    annotations = [choice(name, completed_by=n) for n, name in enumerate(["cat", "cat", "dog"])]
    task = {"data": {"id": "x"}, "annotations": annotations, "predictions": [choice("cat")]}
    config = VOTE | {"preset": "label-studio", "fields": {"reviewer": "completed_by"}}
    metrics = report(json.dumps([task]), name="e.json", config=config).metrics
    assert (metrics("samples"), metrics("accuracy"), metrics("reviewer_agreement")) == (1, 1, 0)
