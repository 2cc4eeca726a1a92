"""`recalld.evaluate` and `recalld.connect`."""

import html
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from nbclient import NotebookClient
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

import recalld
from recalld.errors import ConfigError, Failure
from tests.support.engine import pair
from tests.support.programs import ROOT

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
GOAL = {"objectives": [{"class": 1, "at_least": 0.8}]}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def rows_of(table):
    if isinstance(table, pd.DataFrame):
        return table.astype(object).where(table.notna(), None).to_dict("records")
    return table.to_dicts() if isinstance(table, pl.DataFrame) else table.to_pylist()


def scores(result, window="all"):
    return {(r["metric"], r["class"]): r for r in rows_of(result.scores) if r["window"] == window}


def drawn(size=3000):
    rng = np.random.default_rng(0)
    answer = (rng.random(size) < 0.3).astype(int)
    score = 1 / (1 + np.exp(1 - rng.normal(2.0 * answer)))
    return {"answer": answer, "prediction": (score > 0.5).astype(int), "score": score}


def test_the_scores_are_scikit_learns_and_come_in_the_library_that_was_given(frame):
    data = drawn()
    result = recalld.evaluate(given := frame(data))
    assert {type(each) for each in (result.scores, result.history(), result.breaches)} == {
        type(given)
    }
    found = scores(result)
    for name, wanted in {
        "recall": recall_score,
        "precision": precision_score,
        "f1": f1_score,
    }.items():
        row = found[name, "1"]
        assert (
            row["lower"] < row["value"] == pytest.approx(wanted(data["answer"], data["prediction"]))
        )
    assert found["roc_auc", None]["value"] == pytest.approx(
        roc_auc_score(data["answer"], data["score"]), abs=1e-3
    )
    assert list(found["accuracy", None]) == [
        "model",
        "window",
        "class",
        "metric",
        "value",
        "lower",
        "upper",
        "reason",
    ]


def test_answers_join_and_a_ratio_that_cannot_be_known_has_its_reason(frame):
    predictions = frame({"id": list(range(2000)), "prediction": ["fraud", "legit"] * 1000})
    answers = frame({"id": list(range(0, 2000, 2)), "answer": ["fraud"] * 1000})
    recall = scores(recalld.evaluate(predictions, answers, {"join": {}}))["recall", "fraud"]
    assert recall["value"] is None and "default_answer: legit" in recall["reason"]


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame({"answer": [1, 0, None], "prediction": [1, 1, 0], "id": [1, 2, 3]}),
        pd.DataFrame(
            {"answer": [1, 0, None], "prediction": [1, 1, 0], "id": [1, 2, 3]}, dtype="Int64"
        ),
        pd.DataFrame(
            {"answer": [True, False, pd.NA], "prediction": [True, True, False], "id": [1, 2, 3]}
        ),
        pd.DataFrame(
            {"answer": ["1", "0", None], "prediction": list("110"), "id": [1, 2, 3]},
            dtype="category",
        ),
        pd.DataFrame(
            {"answer": ["1", "0", None], "prediction": list("110"), 7: 0},
            pd.Index(list("abc"), name="id"),
        ),
        pd.DataFrame(
            {"answer": [1, 0, None], "prediction": [1, 1, 0], "id": [1, 2, 3]},
            [5, 5, 1],
            dtype="int64[pyarrow]",
        ),
        pl.LazyFrame(
            {"answer": [1, 0, float("nan")], "prediction": [1, 1, 0], "id": [1, 2, 3]}, strict=False
        ),
        pl.DataFrame(
            {"answer": ["1", "0", None], "prediction": list("110"), "id": list("abc")}
        ).cast(pl.Categorical),
        pa.table(
            {
                "answer": pa.array(["1", "0", None]).dictionary_encode(),
                "prediction": [1, 1, 0],
                "id": [1, 2, 3],
            }
        ),
    ],
    ids=range(9),
)
def test_each_kind_of_missing_value_and_category_is_read_alike(given):
    found = scores(recalld.evaluate(given, config={"join": {}}))
    assert (found["samples", None]["value"], found["precision", "1"]["value"]) == (2, 0.5)


def test_times_keep_their_zone_and_those_with_none_take_the_configs(frame):
    def periods(stamps, **config):
        given = frame({"answer": [1, 1], "prediction": [1, 0], "timestamp": stamps})
        return sorted(
            {
                row["period"][:13]
                for row in rows_of(recalld.evaluate(given, config=config).history("hour"))
            }
        )

    naive = [datetime(2025, 7, 1, 12), datetime(2025, 7, 1, 13)]
    aware = [
        each.replace(tzinfo=UTC).astimezone(pd.Timestamp(0, tz="Asia/Tokyo").tz) for each in naive
    ]
    assert (
        periods(naive)
        == periods(aware, times={"zone": "Europe/Berlin"})
        == ["2025-07-01T12", "2025-07-01T13"]
    )
    assert periods(naive, times={"zone": "Europe/Berlin"}) == ["2025-07-01T10", "2025-07-01T11"]


def test_lists_and_nested_fields_work_as_in_a_file(frame):
    vectors = [[0.1, 0.7, 0.2], [0.6, 0.3, 0.1]]
    vectors = list(map(np.array, vectors)) if frame is pd.DataFrame else vectors
    given = frame({"truth": [{"class": 1}, {"class": 1}], "prediction": vectors})
    found = scores(
        recalld.evaluate(given, config={"fields": {"answer": "truth.class"}, "top_k": [2]})
    )
    assert (found["accuracy", None]["value"], found["top_2_accuracy", None]["value"]) == (0.5, 1)


def test_paths_give_pandas_and_the_commands_own_rows(cli, tmp_path):
    times = [datetime(2020, 1, 1) + timedelta(minutes=n) for n in range(3000)]
    pd.DataFrame(drawn() | {"timestamp": times}).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "c.yaml").write_text("objectives: [{class: 1, at_least: 0.95}]")
    result = recalld.evaluate("a.csv", config=tmp_path / "c.yaml")
    assert rows_of(result.history()) == json.loads(
        cli("report", "a.csv", "--by", "day", "--format", "json").out
    )
    [breach] = json.loads(cli("backtest", "a.csv", "-c", "c.yaml", "--format", "json").out)
    assert list(result.breaches["summary"]) == [breach["summary"]]


def test_breaches_come_in_every_library(frame):
    [breach] = rows_of(
        recalld.evaluate(
            frame({"answer": [1] * 300, "prediction": [0] * 300}), config=GOAL
        ).breaches
    )
    assert (breach["class"], breach["during"], breach["end"]) == ("1", 0, None)


def test_breaches_of_several_shapes_make_one_frame(frame):
    at = np.arange(12_000)
    site, answer = np.where(at % 3, "a", "b"), at % 2
    is_missed = (at > 6000) & (site == "b") | (at % 41 == 0)
    given = {"id": at, "site": site, "answer": answer, "timestamp": 1_700_000_000 + 30 * at}
    given |= {"score": np.where(is_missed, 0.3, 0.1 + 0.8 * answer)}
    goals = [*GOAL["objectives"], {"metric": "accuracy", "max_drop": 0.05, "segment": "site"}]
    result = recalld.evaluate(
        frame(given), config={"segments": {"site": "site"}, "objectives": goals}
    )
    found = {each["metric"]: each for each in rows_of(result.breaches)}
    assert found["recall"]["where"][0]["value"] == found["accuracy"]["value"] == "b"


def test_the_gate_is_an_assertion():
    def check(hits, config=GOAL):
        given = pd.DataFrame({"answer": 1, "prediction": [1] * hits + [0] * (1000 - hits)})
        recalld.evaluate(given, config=config).assert_met()

    check(900)
    with pytest.raises(AssertionError, match=r"recall of '1' is 0.530 .* under its target of 0.8"):
        check(530)
    with pytest.raises(AssertionError, match="too near"):
        check(805)
    with pytest.raises(ConfigError, match="`at_least`"):
        check(900, {})


def test_errors_have_the_commands_messages_and_refused_records_warn():
    with pytest.raises(ConfigError, match="nearest valid key is `join`"):
        recalld.evaluate(pd.DataFrame(drawn()), config={"joim": {}})
    with pytest.raises(Failure, match=r"(?s)No pair could be counted.*predictions row 0.*`fields`"):
        recalld.evaluate(pd.DataFrame({"x": [1], "y": [1]}))
    with pytest.raises(Failure, match="There are no records"):
        recalld.evaluate(pd.DataFrame())
    with pytest.raises(TypeError, match="a data frame or a path, not list"):
        recalld.evaluate([1, 0])
    with pytest.warns(UserWarning, match="Refused 1 of 2 records"):
        recalld.evaluate(pd.DataFrame({"answer": [1, None], "prediction": [1, 1]}))


def test_in_a_notebook_it_is_the_html_report_and_names_stay_text():
    shown = recalld.evaluate(pd.DataFrame(drawn() | {"model": "<script>"}))._repr_html_()
    page = html.unescape(shown)
    assert shown.startswith("<iframe sandbox") and "<h1>recalld report" in page
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.slow
def test_nothing_is_printed_and_the_process_is_left_as_it_was():
    code = """
import gc, logging, pandas, recalld
before = gc.get_threshold(), logging.root.handlers[:]
given = pandas.DataFrame({"answer": [1, 0], "score": [0.9, 0.2]})
recalld.evaluate(given).scores
assert (gc.get_threshold(), logging.root.handlers) == before
assert recalld.__all__ == ["__version__", "connect", "evaluate"]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_daemon_gives_what_its_events_would(run):
    events = [pair(1, int(n < 53)) for n in range(100)]
    daemon = run(GOAL | {"http": {"ingest": True, "read_token": "hunter2"}}).ready()
    result = recalld.connect(daemon.url, token="hunter2")
    daemon.post(events)
    assert rows_of(result.scores) == rows_of(
        recalld.evaluate(pd.DataFrame(events), config=GOAL).scores
    )
    assert result.history()["samples"].tolist() == [100, 100] and "diagnosis" in result.breaches
    assert "recalld report" in result._repr_html_()
    with pytest.raises(AssertionError, match=r"0\.530"):
        result.assert_met()
    with pytest.raises(Failure, match="wants its `http"):
        recalld.connect(daemon.url)


@pytest.mark.slow
def test_the_documented_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert any("recalld report" in each.get("text/html", "") for each in shown)
    assert any("app 2.0 explains" in each.get("text/plain", "") for each in shown)
