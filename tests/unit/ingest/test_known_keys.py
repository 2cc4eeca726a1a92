import json

from hypothesis import given
from hypothesis import strategies as st

from recalld.config.load import parse_config
from recalld.ingest.parsing.layout import Layout
from recalld.ingest.records import DictRows, Records
from tests.support.engine import Engine, pair


def records(*rows, **about):
    values = [row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]
    return Records(values, str, **about)


def layout(**config):
    return Layout(parse_config(config), None, [], True)


def test_known_keys_take_the_fast_path_also_beside_tracing_headers():
    reader, traced = layout(), {"headers": lambda at: [("traceparent", b"00")]}
    assert isinstance(reader.read(records(pair(1, 0, note="a")), {})[0], DictRows)
    rows, columns = reader.read(records(pair(0, 1), {"note": [1], "answer": 2}, **traced), {})
    assert not isinstance(rows, DictRows)
    assert columns == {"answer": [0, 2], "prediction": [1, None]}


def test_a_key_that_appears_later_is_read():
    engine = Engine().send(pair(1, 1)).send(pair(1, 1))
    engine.send(pair(1, 1), pair(1, 0, Model="late")).send(pair(1, 1, target=0))
    engine.send({"op": "c", "source": {}, "after": pair(1, 1)}).send({"answer": 1})
    assert [engine.metrics()("pairs_total", model=name) for name in ("default", "late")] == [4, 1]
    assert engine.metrics().refused() == {"ambiguous_field": 1, "missing_field": 1}
    assert "The record has 'answer'." in engine.refusals()


def test_limits_hold_in_a_value_that_nobody_reads():
    engine = Engine(limits={"depth": 3, "record_bytes": 99}).send(pair(1, 1, note=""))
    engine.send(pair(1, 1, note=[[[1]]])).send(pair(1, 1, note="x" * 99))
    assert engine.metrics().refused() == {"too_deep": 1, "too_large": 1}


keys = st.sampled_from(["answer", "Answer", "prediction", "out", "out.class", "note", 'a"b', "é"])
values = st.sampled_from([None, "", "a", 1, 1.5, 10**30, True, [1], {"class": "b"}, "\udcff"])
batches = st.lists(st.dictionaries(keys, values), min_size=1, max_size=3)


@given(st.sampled_from([{}, {"prediction": "out.class"}]), st.lists(batches, max_size=8))
def test_what_was_read_before_changes_no_field(fields, batches):
    def read(reader, batch):
        verdicts = {}
        columns = reader.read(records(*batch), verdicts)[1]
        given = {name: c for name, c in columns.items() if any(v not in (None, "") for v in c)}
        cells = {name: [None if v == "" else v for v in column] for name, column in given.items()}
        return cells, {at: str(verdict) for at, verdict in verdicts.items()}

    seasoned = layout(fields=fields)
    for batch in batches * 2:
        assert read(seasoned, batch) == read(layout(fields=fields), batch)


def test_a_list_that_comes_after_only_plain_values_is_read():
    engine = Engine().send(pair(1, 1)).send(pair(1, 1))
    for _ in range(2):
        engine.send(pair(1, [0.8, 0.2]))
    assert engine.metrics().cells() == {("1", "1"): 2, ("1", "0"): 2}


def test_new_words_are_read_and_the_fast_path_resumes_however_many_come():
    reader = layout()
    for size in (1, 2, 3, 200, 300):
        batch = [pair(f"class {n}", "a") for n in range(size)]
        for _ in range(2):
            rows, columns = reader.read(records(*batch), {})
            assert columns["answer"] == [each["answer"] for each in batch]
        assert not isinstance(rows, DictRows)
