"""Files as teams have them: each reads right, by the config that `peek` offers for it."""

import io
import json
import os
import subprocess
import sys
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from tests.support.engine import NOW, Engine, pair, said, told

PAIRS = [(1, 1)] * 5 + [(1, 0)] * 2 + [(0, 0)] * 4 + [(0, 1)]
CELLS = {("1", "1"): 5, ("1", "0"): 2, ("0", "0"): 4, ("0", "1"): 1}
WORDS = ("no", "yes")
IN_WORDS = {(WORDS[int(a)], WORDS[int(p)]): n for (a, p), n in CELLS.items()}
FRAME = pd.DataFrame(PAIRS, columns=["y_true", "y_pred"])


def lines(event, more=()):
    return "\n".join(map(json.dumps, [*(event(*each) for each in PAIRS), *more])) + "\n"


def task(answer, prediction, **annotation):
    def result(value):
        return [{"from_name": "verdict", "type": "choices", "value": {"choices": [WORDS[value]]}}]

    return {
        "id": 1,
        "data": {"id": "a"},
        "annotations": [{"result": result(answer), **annotation}],
        "predictions": [{"result": result(prediction)}],
    }


@pytest.fixture
def by_peek(cli, report, tmp_path):
    def call(text, name="e.jsonl"):
        (tmp_path / name).write_text(text)
        config = cli("peek", name).out.partition("Try this in the config:")[2]
        assert "Try this" not in cli("peek", name, config=config).out
        metrics = report(text, "--strict", name=name, config=config).metrics
        assert config
        return metrics

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cells"),
    [
        (lines(lambda a, p: pair(a, 0.2 + 0.6 * p)), CELLS),
        (lines(lambda a, p: {"y_true": a, "y_pred": [0.2 + 0.6 * p]}), CELLS),
        (lines(lambda a, p: pair(WORDS[a], 0.2 + 0.6 * p)), IN_WORDS),
        (
            lines(lambda a, p: pair(WORDS[a], f"{WORDS[p].title()}." if a else f'"{WORDS[p]}"')),
            IN_WORDS,
        ),
        (lines(pair, [pair(-100, 1)]), CELLS),
        (lines(lambda a, p: pair(a, p, type="insert"), [pair(1, 1, type="delete")]), CELLS),
        (lines(pair, [pair(1, 1, is_test=True), pair(1, 1, env="staging")]), CELLS),
        (lines(task, [task(1, 1, was_cancelled=True)]), IN_WORDS),
        (FRAME.to_json(orient="values"), CELLS),
    ],
    ids=range(9),
)
def test_the_config_that_peek_offers_gives_the_right_counts(by_peek, text, cells):
    assert by_peek(text).cells() == cells


@pytest.mark.parametrize(
    "time",
    ["14/09/2025 08:15", "9/14/25 8:15 AM", "14.09.2025 08:15:00", "45914.34375", "20345.34375"],
)
def test_peek_offers_the_times(by_peek, cli, time):
    by_peek(f"y_true,y_pred,timestamp\n1,1,{time}\n", "e.csv")
    assert "time 2025-09-14T08:15:00Z" in cli("peek", "e.csv", "-c", "config.yaml").out


SETS = [({0, 2}, {0}), ({1}, {1, 2}), (set(), set()), ({0, 1}, {0, 1})]
NAMES = ("class_0", "class_1", "class_2")
SHAPES = {
    "vector": lambda on: [int(at in on) for at in range(3)],
    "booleans": lambda on: [at in on for at in range(3)],
    "flags": lambda on: {name: at in on for at, name in enumerate(NAMES)},
    "names": lambda on: [NAMES[at] for at in on],
    "scores": lambda on: [0.9 if at in on else 0.3 for at in range(3)],
    "by class": lambda on: dict(zip(NAMES, SHAPES["scores"](on), strict=True)),
    "labelled": lambda on: [{"label": k, "score": v} for k, v in SHAPES["by class"](on).items()],
    "lists": lambda on: {"labels": NAMES, "scores": SHAPES["scores"](on)},
}


def assert_sets(metrics):
    recalls = [metrics("recall", window="all", **{"class": name}) for name in NAMES]
    assert (metrics("accuracy", window="all"), recalls) == (0.5, [1, 1, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "prediction"),
    [*(("vector", shape) for shape in SHAPES), ("flags", "flags"), ("names", "by class")],
)
def test_peek_offers_multilabel_in_each_shape(by_peek, answer, prediction):
    events = (pair(SHAPES[answer](a), SHAPES[prediction](p)) for a, p in SETS)
    assert_sets(by_peek("\n".join(map(json.dumps, events))))


@pytest.mark.parametrize("shape", ["vector", "flags", "names"])
def test_a_late_answer_that_names_no_model_is_read_by_its_models_classes(shape):
    own = {"multilabel": True, "classes": NAMES, "threshold": dict.fromkeys(NAMES, 0.5)}
    engine = Engine(join={}, models={"tags": own})
    engine.send(*(told(n, SHAPES[shape](a)) for n, (a, _) in enumerate(SETS)))
    engine.send(
        *({"id": n, "model": "tags", "score": SHAPES["scores"](p)} for n, (_, p) in enumerate(SETS))
    )
    assert_sets(engine.metrics())


def test_each_class_has_its_threshold_in_the_scores_own_units():
    engine = Engine(
        multilabel=True, classes=["a", "b"], score_scale="logit", threshold={"a": -1, "b": 2}
    )
    assert engine.send(pair(["a"], [-0.5, 1.5])).metrics()("accuracy", window="all") == 1


@pytest.mark.parametrize(
    ("config", "event", "words"),
    [
        ({}, pair([1, 0, 1], [1, 0, 0]), "List that many in `classes`"),
        ({"classes": ["a", "b"]}, pair(["a"], [0.1, 0.2, 0.3]), "List that many in `classes`"),
        ({"classes": ["a", "b"]}, pair(["c"], {"a": 0.9, "b": 0.1}), "'c' is not one of"),
        ({"classes": ["a", "b"]}, pair(["a"], [3.5, -1]), "set `score_scale`"),
        ({"threshold": {"a": 0.5}}, pair(["a"], {"a": 0.9, "c": 0.1}), "no entry in `threshold`"),
    ],
)
def test_a_vector_that_cannot_be_read_is_refused(config, event, words):
    assert words in Engine(multilabel=True, **config).send(event).refusals()


@pytest.mark.slow
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("index", [range(12), [f"r{n}" for n in range(12)]])
def test_pandas_json_is_read_in_each_orient(report, orient, indent, index):
    text = FRAME.set_axis(index).to_json(orient=orient, indent=indent)
    assert report(text, "--strict", name="e.json").metrics.cells() == CELLS


def test_a_frame_may_be_larger_than_a_record_but_not_than_the_limit_for_files(report):
    text = pd.concat([FRAME] * 5000, ignore_index=True).to_json()
    done = report(text, name="e.json", config={"limits": {"record_bytes": 1000}})
    assert done.metrics.cells() == {cell: 5000 * n for cell, n in CELLS.items()}
    assert (
        "`limits.file_bytes`"
        in report(text, name="e.json", config={"limits": {"file_bytes": 1000}}).err
    )


@pytest.mark.parametrize(
    ("event", "config"),
    [
        (pair({"0": 0, "1": 1}, {"0": 0.3, "1": 0.7}), {}),
        (pair({"int": 1}, {"int": 1}), {}),
        (pair({"label": 1, "by": "a"}, {"label": 1, "by": "b"}), {}),
        (
            {"a": {"x": 1, "y": 0}, "b": {"x": 1, "y": 0}},
            {"fields": {"answer": "a.x", "prediction": "b.x"}},
        ),
    ],
)
def test_one_event_of_objects_is_not_taken_for_a_frame(report, event, config):
    assert report(json.dumps(event), name="e.json", config=config).metrics.cells() == {
        ("1", "1"): 1
    }


def test_na_is_missing_among_numbers_and_booleans_and_a_class_among_words(report):
    assert report("actual,predicted\nTRUE,1\nNA,0\nFALSE,NA\n").metrics.cells() == {("1", "1"): 1}
    assert report("actual,predicted\nEU,NA\nNA,NA\nNA,EU\n").metrics.sum("pairs_total") == 3
    listed = report("actual,predicted\n1,1\nNA,1\n", config={"classes": [1, "NA"]})
    assert listed.metrics.sum("pairs_total") == 2


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def test_a_workbook_is_read_past_its_title_notes_and_other_sheets(report, cli):
    time = datetime(2025, 11, 2)
    rows = [
        [None, bool(a), p, time, None, "a note, with\nlines"][: 6 if a else 4] for a, p in PAIRS
    ]
    head = [["Reviews; March"], [], [None, "Actual", "Predicted", "Timestamp"]]
    content = workbook([["How to review", "target"]], head + rows[:4], head + rows[4:])
    done = report(content, "--strict", name="e.xlsx")
    assert done.metrics.cells() == CELLS and "all count" in done.err
    assert "time 2025-11-02T00:00:00Z" in cli("peek", "e.xlsx").out
    assert "sheet 'Sheet' line 4" in report(workbook([*head, [None, 1, 0.3]]), name="e.xlsx").err


def with_sheet(rows):
    with zipfile.ZipFile(io.BytesIO(workbook([["answer", "prediction"]]))) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace(b"</sheetData>", rows + b"</sheetData>")
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, part in parts.items():
            new.writestr(name, part)
    return out.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows",
    [
        b" " * 2**22,
        b"".join(b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (n, n) for n in range(2, 5000)),
        b'<row r="99999999999"><c><v>1</v></c></row>',
    ],
    ids=["large", "wide", "long"],
)
def test_a_workbook_that_expands_past_the_limits_is_refused(report, rows):
    done = report(with_sheet(rows), name="e.xlsx", config={"limits": {"file_bytes": 2**21}})
    assert done.status == 1 and "expands past `limits.file_bytes`" in done.err


@pytest.mark.parametrize(
    ("times", "value"),
    [
        ({"format": "%d/%m/%Y %H:%M", "zone": "Europe/Berlin"}, "02/11/2025 01:00"),
        ({"format": "%d/%m/%Y"}, "2025-11-02T00:00:00Z"),
        ({"zone": "Asia/Tokyo"}, "2025-11-02 09:00"),
        ({"zone": "Asia/Tokyo"}, 20251102090000),
        ({"zone": "Asia/Tokyo"}, NOW),
        ({"format": "excel", "zone": "Asia/Tokyo"}, "45963,375"),
        ("days", 20394),
    ],
)
def test_times_says_how_a_topics_times_are_written(times, value):
    engine = Engine(kafka={"topics": [{"name": "t", "times": times}]})
    engine.now += 60_000
    metrics = engine.send(pair(1, 1, timestamp=value), topic="t").metrics()
    assert metrics("last_event_timestamp_seconds", half="answer") == NOW / 1000


@pytest.mark.parametrize(
    "where",
    [
        "amount > `10`",
        "!test",
        "test == `false`",
        "Kind != 'x'",
        "kind == `1`",
        "!starts_with(kind, 'x')",
    ],
)
def test_where_means_the_same_in_csv_and_json(report, where):
    frame = pd.DataFrame(
        {
            "answer": [1, None],
            "prediction": 1,
            "amount": [20, 9],
            "test": [False, True],
            "kind": ["1", "x"],
        }
    )
    for name, text in (("e.csv", frame.to_csv()), ("e.json", frame.to_json(orient="records"))):
        done = report(text, "--strict", name=name, config={"where": where})
        assert done.metrics.cells() == {("1", "1"): 1}


def test_a_name_in_where_that_no_record_has_is_reported(report):
    done = report("answer,prediction,type\n1,1,delete\n", config={"where": "type != delete"})
    assert "no record so far has 'delete'" in done.err


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            ("where", each)
            for each in ("a = 1", "a > 1", 'a != "b"', "a == true", "nope(a)", "length()")
        ),
        *(
            ("times", each)
            for each in ("dd/mm/yyyy", "%d/%M/%Y", "%d/%m/%Y %I:%M", "%d %d", {"zone": "Mars"})
        ),
        ("threshold", {"a": 0.5}),
    ],
)
def test_a_bad_setting_is_an_error_at_start_that_names_it(cli, key, value):
    done = cli("check", "--offline", config={key: value})
    assert done.status == 2 and f"{key}" in done.err


def test_the_advice_on_minus_100_passes_over_only_those_rows(caplog):
    event = pair([1, -100, 0], [1, 1, 0])
    Engine(batch=True).send(event)
    assert "`aliases: {-100: null}`" in caplog.text
    metrics = Engine(batch=True, aliases={"-100": None}).send(event, pair(-100, 1)).metrics()
    assert metrics.cells() == {("1", "1"): 1, ("0", "0"): 1}
    assert (metrics("passed_over_total"), metrics.refused()) == (1, {})


def test_each_row_of_a_batch_with_its_own_ids_meets_its_answer():
    engine = Engine(batch=True, join={}, fields={"score": "prediction"}, threshold=0.5)
    engine.send(said(["a", "b", "c"], [0.9, 0.1, 0.9]), told(["c", "b"], [0, 0]), told("a", 1))
    assert engine.metrics().cells() == {("1", "1"): 1, ("0", "0"): 1, ("0", "1"): 1}


def test_label_studios_webhooks_answer_and_correct():
    def hook(action, answer, minute, data=None):
        [annotation] = task(answer, 0, updated_at=f"2025-11-01T00:0{minute}:00Z")["annotations"]
        return {
            "action": action,
            "annotation": annotation,
            "task": {"id": 7, "data": data or {"id": "a"}},
        }

    engine = Engine(preset="label-studio", join={}).send(said("a", "yes"), said(7, "yes"))
    engine.send(hook("ANNOTATION_CREATED", 1, 1), hook("ANNOTATION_UPDATED", 0, 2))
    engine.send(
        {"action": "TASKS_CREATED", "tasks": []}, hook("ANNOTATION_CREATED", 1, 1, {"text": ""})
    )
    assert engine.metrics().cells() == {("no", "yes"): 1}
    assert engine.metrics().refused() == {"missing_field": 1}


@pytest.mark.parametrize(
    ("sent", "name"),
    [
        ({"$numberLong": "17"}, 17),
        ('{"$numberLong": "17"}', 17),
        ({"$oid": "5d505646cf6d4fe581014ab2"}, "5d505646cf6d4fe581014ab2"),
        (
            {"$binary": "AAAAAAAAAAAAAAAAAAAAEQ==", "$type": "04"},
            "00000000-0000-0000-0000-000000000011",
        ),
    ],
)
def test_mongodbs_ids_and_dates_are_read(sent, name):
    after = json.dumps({"_id": sent, "answer": {"$numberInt": "1"}, "timestamp": {"$date": NOW}})
    engine = Engine(join={}, fields={"id": ["_id", "id"]})
    engine.send(said(name, 1), {"op": "c", "source": {}, "after": after})
    assert engine.metrics().cells() == {("1", "1"): 1}


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "table"])
def test_a_name_that_is_not_ascii_is_written_in_an_ascii_locale(tmp_path, form):
    (path := tmp_path / "e.csv").write_bytes("answer,prediction\nm\u00fcll,m\u00fcll\n".encode())
    done = subprocess.run(
        [sys.executable, "-m", "recalld", "report", path, "--format", form],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert ("m\u00fcll" if form == "csv" else "m\\xfcll") in done.stdout.decode(), done.stderr
