import gzip
import io
import json
import subprocess
from datetime import datetime

import pyarrow
import pyarrow.parquet
import pytest

from tests.support.daemon import RECALLD
from tests.support.engine import pair
from tests.support.metrics import Metrics

CSV = "answer,prediction\ncafé,café\ncafé,tea\n"
ROWS = [pair("café", "café"), pair("café", "tea")]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CELLS = {("café", "café"): 1, ("café", "tea"): 1}


def parquet(rows, schema=None):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), file)
    return file.getvalue()


SAVED = {
    "plain": CSV,
    "no last line ending": CSV.strip(),
    "old Mac line endings": CSV.replace("\n", "\r"),
    "Excel's Unicode text": CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a title and empty rows": "\ufeffsep=;\nActual vs Predicted;\n;\n"
    "Actual;Predicted;\ncafé;café;\n;;\ncafé;tea;\n",
    "pandas": ",y_true,y_pred\n0,café,café\n1,café,tea\n",
    "R's write.csv": '"","answer","prediction"\n"1","café","café"\n"2","café","tea"\n',
    "R's write.table": '"answer" "prediction"\n"1" "café" "café"\n"2" "café" "tea"\n',
    "typed with spaces": 'answer, prediction\ncafé, "café"\ncafé , tea\n',
    "a note over two lines": 'note,answer,prediction\n"a,\nb",café,café\n,café,tea\n',
    "joined end to end": "answer,prediction\ncafé,café\n\ufeffanswer,prediction\ncafé,tea\n",
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "JSON Lines": "\n" + LINES.replace("\n", "\r\n \n"),
    "lines cut out of an array": LINES.replace("\n", ",\n"),
    "padded with NULs": CSV.replace("tea", "tea\0\0"),
    "a JSON array": json.dumps(ROWS),
    "an array, a record a line": "[" + LINES.replace("}\n{", "},\n{") + "]",
    "an indented array": json.dumps(ROWS, indent=2),
    "jq's output": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "Parquet": parquet(ROWS),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_the_same_result_however_it_was_saved(report, form):
    assert report(SAVED[form], "--strict", name="export").metrics.cells() == CELLS


def test_another_encoding_is_refused_with_the_flag_that_reads_it(report):
    assert "--encoding" in report(CSV.encode("cp1252")).err
    assert report(CSV.encode("cp1252"), "--encoding", "cp1252").metrics.cells() == CELLS
    assert report("note,answer,prediction\né,1,1\n".encode("cp1252"), "--strict").status == 0


def test_decimal_commas_lists_and_nulls_in_cells_are_read(report):
    metrics = report("answer;score\n1;0,75\n0;25%\nNULL;0,5\n", config={"threshold": 0.5}).metrics
    assert (metrics("brier"), metrics.refused()) == (0.0625, {"missing_field": 1})
    assert report('answer,prediction\n1,[0.2 0.8]\n0,"[0.2, 0.8]"\n').metrics("accuracy") == 0.5
    sets = 'answer,prediction\n"[\'a\', \'b\']","[""b"", ""a""]"\n[],[\'a\']\n'
    assert report(sets, config={"multilabel": True}).metrics("accuracy") == 0.5


def test_parquet_nanoseconds_and_maps_are_read(report):
    types = {"answer": pyarrow.string(), "timestamp": pyarrow.timestamp("ns", "UTC")}
    types["prediction"] = pyarrow.map_(pyarrow.string(), pyarrow.float64())
    times = (1762041600_000_000_001, datetime(2025, 11, 1, 23))
    rows = [pair("a", {"a": 0.9, "b": 0.1}, timestamp=time) for time in times]
    metrics = report(parquet(rows, pyarrow.schema(types)), name="e.parquet").metrics
    assert (metrics.cells("5m"), metrics("samples")) == ({("a", "a"): 1}, 2)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("e.csv", "", "the input is empty"),
        ("e.csv", 'answer,prediction\n1,1\n"1,1\n0,0\n', "line 3: a quote"),
        ("e.csv", "answer,answer,prediction\n1,0,1\n", "could be the answer"),
        ("e.csv", "answer,prediction\n1,1,1\n", "line 2: the row has 3 cells"),
        ("e.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-9], "Cannot read"),
        ("e.xlsx", b"PK\x03\x04....", "Save the sheet as CSV"),
        ("e.parquet", b"PAR1 and nothing else", "as Parquet"),
        ("e.json", json.dumps(ROWS, indent=1)[:-2], "premature EOF"),
        ("e.json", '[\n{"answer": 1},\n{"answer": oops}]', "record 2: not valid JSON"),
        ("e.json", "[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_gets_its_cause(report, name, content, words):
    result = report(content, name=name)
    assert result.status == 1 and words in result.err


def test_records_that_straddle_the_pieces_of_a_large_file_are_whole(report):
    rows = [pair(n % 2, 1, note="é" * (n % 300)) for n in range(4000)]
    for text in (json.dumps(rows, ensure_ascii=False), "\n".join(map(json.dumps, rows))):
        assert report(text, "--strict", name="e.json").metrics("samples") == 4000


def test_an_endless_line_is_refused_with_its_number_and_the_rest_is_read(report):
    result = report(
        LINES + "\n" + "x" * 10**6 + "\n" + LINES, config={"limits": {"record_bytes": 1000}}
    )
    assert (result.metrics("samples"), result.metrics.refused()) == (4, {"too_large": 1})
    assert "line 4" in result.err


def test_a_line_is_one_record_even_where_the_text_as_a_whole_is_json(report):
    hit = json.dumps(pair(1, 1))
    odd = [hit + hit, '{"answer": 1, "prediction": 1, "a": {}', '{"b": 2}}']
    for lines in (odd[:1], odd, ['{"answer": 1, "prediction":', "1}", hit + hit]):
        done = report("\n".join([hit, *lines, hit, ""]), name="events.jsonl")
        assert Metrics(done.out)("pairs_total") == 2 and "line 2" in done.err
        assert Metrics(done.out).refused() == {"malformed": len(lines)}


@pytest.mark.slow
def test_standard_input_is_read():
    command = [*RECALLD, "report", "-", "--format", "prometheus"]
    done = subprocess.run(
        command, input=gzip.compress(LINES.encode(), mtime=0), capture_output=True
    )
    assert Metrics(done.stdout.decode()).cells() == CELLS


@pytest.mark.slow
@pytest.mark.parametrize("note", ["plain", "a },{ in text" * 12, float("nan"), [{"a": {}}] * 30])
def test_a_long_array_gives_each_record_once_whatever_it_holds(cli, tmp_path, note):
    rows = [
        {"answer": n % 2, "prediction": 1, "note": note if n > 9000 else 0} for n in range(24000)
    ]
    (tmp_path / "e.json").write_text(json.dumps(rows))
    cells = cli("report", "e.json", "--format", "prometheus").metrics.cells()
    assert cells == {("0", "1"): 12000, ("1", "1"): 12000}
