"""Input that would expand is measured first. Each runs in a process whose memory is capped."""

import gzip
import json
import resource
import subprocess

import pytest

from tests.support.daemon import RECALLD
from tests.support.engine import Engine, pair

MANY = 2_000_000
ALIASES = (
    "[&a [x,x,x,x,x,x,x,x,x]"
    + "".join(
        f", &{new} [{', '.join([f'*{old}'] * 9)}]"
        for old, new in zip("abcdefghi", "bcdefghij", strict=True)
    )
    + "]"
)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1500 * 10**6,) * 2)


def record(**fields):
    return json.dumps(fields, separators=",:") + "\n"


INPUTS = {
    "rows": lambda: ("batch: true", record(answer=[1] * MANY, prediction=[1] * MANY)),
    "rows under join": lambda: ("batch: true\njoin: {}", record(id=1, prediction=[1] * MANY)),
    "a list of lists": lambda: ("", record(answer=1, prediction=[[1] * MANY])),
    "a list in a cell": lambda: ("", f'answer,prediction\n1,"[{"0.1," * 1_950_000}]"\n'),
    "a printed array": lambda: ("", f"answer,prediction\n1,[{'0 ' * 3_900_000}]\n"),
    "commas": lambda: ("", f"answer,prediction\n{',' * 7_000_000}\n"),
    "commas in the header": lambda: ("", f"a{',a' * 3_000_000}\n"),
    "an empty tensor": lambda: (
        "preset: kserve",
        record(outputs=[{"data": [], "shape": [10**5, 10**5, 0]}]),
    ),
    "lines in a payload": lambda: (
        "preset: sagemaker",
        record(groundTruthData={"data": "1\n" * MANY}),
    ),
}


def refusal(folder, config, content):
    (folder / "c.yaml").write_text(config)
    (folder / "events").write_text(content)
    command = [*RECALLD, "report", "events", "-c", "c.yaml"]
    done = subprocess.run(command, cwd=folder, preexec_fn=capped, capture_output=True, text=True)
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr, done.stderr[-500:]
    return done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", INPUTS)
def test_too_many_rows_or_entries_are_refused_with_the_limit(tmp_path, name):
    assert "`limits.rows`" in refusal(tmp_path, *INPUTS[name]())


@pytest.mark.slow
def test_a_long_value_is_not_repeated_for_every_row_nor_run_as_python(tmp_path):
    shared = record(id="x" * 4_000_000, prediction=[1] * 100_000)
    assert "name_length" in refusal(tmp_path, "batch: true\njoin: {}", shared)
    assert "name_length" in refusal(tmp_path, "", f"answer,prediction\n1,[{'1+' * 3_000_000}1]\n")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["windows: %s", "join: {horizon: %s}", "a: &a [*a] # %s"])
def test_a_config_whose_aliases_expand_is_refused(tmp_path, key):
    assert "the limit for a config" in refusal(tmp_path, key % ALIASES, "")


def test_a_request_is_limited_in_its_rows_as_a_whole(run):
    daemon = run({"http": {"ingest": True}, "batch": True}, preexec_fn=capped).ready()
    for rows, records, accepted in ((MANY, 2, 0), (60_000, 60, 2)):
        body = gzip.compress(
            (record(answer=[1] * rows, prediction=[1] * rows) * records).encode(), mtime=0
        )
        reply = daemon.http.post(
            "/v1/events", content=body, headers={"Content-Encoding": "gzip"}
        ).json()
        assert reply["accepted"] == accepted and "`limits.rows`" in reply["refused"][0]["message"]


def test_a_record_at_the_limit_counts():
    engine = Engine(batch=True, limits={"rows": 3}).send(*(pair([1] * n, [1] * n) for n in (3, 4)))
    assert (engine.metrics()("pairs_total"), engine.metrics().refused()) == (3, {"too_large": 1})
