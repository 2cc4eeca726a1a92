"""Seeded damage to good input. It may be refused, but never with a traceback."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recalld.config.load import load_config, parse_config
from recalld.daemon.replay import replay
from recalld.errors import Failure
from recalld.ingest.parsing import numbers, times
from recalld.serve.exporter.exposition import Exposition
from tests.support.engine import NOW, Engine, pair
from tests.support.programs import ROOT

ROWS = [
    pair(1, [0.2, 0.8], id=1, timestamp="2025-01-02T03:04:05Z"),
    pair("a", {"a": 0.9, "b": 0.1}),
    pair({"string": "a"}, [{"label": "a", "score": 0.7}, {"label": "b", "score": 0.2}]),
    pair("tensor(2)", {"type": 0, "size": 3, "indices": [1, 2], "values": [0.4, 0.6]}),
    pair(
        "c",
        {"labels": ["a", "b", "c"], "scores": [0.1, 0.2, 0.7]},
        score={"scale": 1, "value": "AQ=="},
    ),
]
FILES = [
    'Title;;\nid;answer;score;timestamp\n1;1;0,75;2025-01-02 03:04\n2;"0";25%;1762041600\n',
    'answer,prediction,w\n1,"[0.2, 0.8]",2\n0,[0.6 0.4],1\n"a\nb",{\'a\': 1},\n',
    'answer,prediction,timestamp\n1,"tensor([0.1, 0.2, 0.7])",20250102\n'
    '2,"(3,[2],[1.0])",\nTotal,4,\n',
    '"answer" "prediction"\n"1" "a" "b"\n',
    json.dumps(ROWS, indent=1),
    "\n".join(map(json.dumps, ROWS)),
]
CONFIGS = [path.read_text() for path in sorted((ROOT / "config").glob("*.yaml"))]
PIECES = [*"\"',;:\t\n\r\0[]{}()&*!%-.e9 \\", "\ufeff", "null", "1e999", "-1", "é", "${X}", "<<: "]


def damaged(texts):
    def apply(text, edits):
        for share, cut, piece in edits:
            at = int(share * len(text))
            text = text[:at] + piece + text[at + cut :]
        return text

    edit = st.tuples(
        st.floats(0, 1), st.sampled_from([0, 0, 1, 2, 9]), st.sampled_from(["", *PIECES])
    )
    return st.builds(apply, st.sampled_from(texts), st.lists(edit, min_size=1, max_size=5))


@pytest.mark.slow
@given(
    damaged(FILES),
    st.sampled_from([{}, {"join": {}}, {"multilabel": True}, {"batch": True}, {"top_k": 2}]),
)
def test_any_file_is_scored_or_refused(tmp_path, text, config):
    (path := tmp_path / "events").write_text(text)
    with suppress(Failure):
        loop, refused = replay([path], parse_config(config | {"fields": {"weight": "w"}}), "utf-8")
        (exposition := Exposition(loop.view().config.metrics)).add_scores(loop.view())
        assert b"recalld_samples" in exposition.text() and refused < loop.view().ledger.of(
            "records"
        )


@given(damaged(CONFIGS))
def test_any_config_is_loaded_or_refused(tmp_path, text):
    (path := tmp_path / "c.yaml").write_text(text)
    try:
        assert load_config(path).every_window[-1].name == "all"
    except Failure as failure:
        assert str(path) in str(failure)


@given(
    damaged(
        ["2025-11-02T14:30:00.5+01:00", "2025/1/2 3:04 UTC", "1762041600.25", "20251102", "0,25"]
    )
)
def test_any_time_or_number_is_read_or_refused(text):
    refused = {}
    [time] = times.milliseconds([text], refused, NOW)
    assert (time != time) if refused else not time < 0
    [weight] = numbers.weights([text], refused := {})
    assert (weight != weight) if refused else not weight < 0


KEYS = [
    "label",
    "score",
    "labels",
    "scores",
    "predicted_label",
    "type",
    "values",
    "indices",
    "size",
    "int",
    "string",
    "array",
    "scale",
    "value",
    "data",
    "ndarray",
    "predictions",
    "outputs",
    "shape",
    "schema",
    "payload",
    "fields",
    "op",
    "source",
    "after",
    "_written",
    "a",
    "1",
]
SCALARS = [
    0,
    1,
    -1,
    0.5,
    0.25,
    1e308,
    float("nan"),
    10**30,
    None,
    True,
    "a",
    "",
    "tensor(1)",
    "AQ==",
]
VALUES = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=8,
)
RECORDS = st.fixed_dictionaries(
    {"answer": st.sampled_from([1, "a", [1, 0]]), "prediction": VALUES},
    optional=dict.fromkeys(
        ["score", "id", "c", "timestamp", "payload", "data", "_written"], VALUES
    ),
)
SETTINGS = [
    {"top_k": 2, "windows": ["last5"]},
    {"score_scale": "logit", "batch": True},
    {"fields": {"confidence": "c", "id": "[id, c]"}, "join": {}, "examples": True},
    {"preset": "seldon", "segments": {"both": "[id, c]"}},
]


@pytest.mark.slow
@given(st.lists(RECORDS, min_size=1, max_size=5), st.sampled_from(SETTINGS))
def test_a_record_of_any_shape_is_counted_refused_or_passed_over(records, config):
    assert Engine(**config).send(*records).save().metrics()("records_total") == len(records)
