import csv
import io
import json
import random
import re
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from recalld.config.values import DAY, HOUR, MINUTE
from recalld.errors import ConfigError
from recalld.state.store.opening import open_store
from tests.support.data import census_by_period, path_of
from tests.support.engine import NOW, Engine, pair, said, told

JOIN = {"horizon": "2d"}


def figures(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_late_answers_corrections_and_defaults_land_in_the_period_of_the_prediction():
    engine = Engine(join=JOIN | {"default_answer": 0})
    engine.send(said(1, 1), said(2, 1), said(3, 0)).save()
    engine.wait(DAY + HOUR).send(told(1, 1), told(3, 0)).save().wait(HOUR).send(told(3, 1))
    keys = "period", "predictions", "samples", "tp", "fp", "fn", "precision", "complete"
    first = "2025-11-02T00:00:00+00:00"
    assert figures(engine.history(**{"class": "1"}), *keys) == [(first, 3, 2, 1, 0, 1, 1.0, False)]
    engine.wait(2 * DAY).restart()
    assert figures(engine.history(**{"class": "1"}), *keys) == [(first, 3, 3, 1, 1, 1, 0.5, True)]


def test_a_period_is_not_complete_while_its_expiry_is_held_back():
    engine = Engine(join=JOIN).send(said(1, 1), said(2, 1), told(1, 1))
    engine.feed.read_up_to = NOW + HOUR
    assert figures(engine.wait(5 * DAY).history(), "complete") == [(False,)]
    engine.feed.read_up_to = None
    assert figures(engine.wait(MINUTE).history(), "predictions", "samples", "complete") == [
        (2, 1, True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "America/New_York"])
@pytest.mark.parametrize("by", ["hour", "day", "week", "month"])
def test_the_rows_are_a_plain_count_however_they_were_saved(by, zone):
    rng, engine, wanted = (
        random.Random(1),
        Engine(history={"timezone": zone}, segments={"s": "s"}),
        Counter(),
    )
    for _ in range(12):
        times = [NOW + rng.randrange(-5 * DAY, 3 * DAY) for _ in range(40)]
        events = [pair(1, rng.randrange(2), s=rng.choice("ab"), timestamp=time) for time in times]
        engine.now = NOW + 3 * DAY
        engine.send(*events)
        rng.choice([engine.save, engine.restart, engine.view])()
        for event in events:
            local = datetime.fromtimestamp(event["timestamp"] / 1000, ZoneInfo(zone))
            form = {"hour": "%F %H %z", "day": "%F", "week": "%G %V", "month": "%Y %m"}[by]
            wanted[local.strftime(form), event["s"]] += event["prediction"]
    rows = engine.history(by=by, segment="s", **{"class": "1"})
    assert {
        (datetime.fromisoformat(r["period"]).strftime(form), r["value"]): r["tp"] for r in rows
    } == wanted


def test_a_long_journal_of_many_models_gives_each_its_own_counts():
    rng, engine, wanted = random.Random(1), Engine(), Counter()
    for turn in range(8):
        models = [f"m{rng.randrange(40)}" for _ in range(100)]
        engine.send(*(pair(1, 1, model=model) for model in models))
        wanted.update(models)
        if turn in (3, 6):
            engine.save()
    for model, times in wanted.items():
        assert figures(engine.history(model, **{"class": "1"}), "tp") == [(times,)]


def test_hours_roll_up_to_days_and_days_are_dropped_as_they_age():
    engine = Engine(history={"hours": "2d", "keep": "10d"}, join={"horizon": "30d"})
    engine.send(pair(1, 1), said(1, 1)).wait(HOUR).send(pair(1, 0)).save()
    assert len(engine.history(by="hour", **{"class": "1"})) == 2
    engine.wait(4 * DAY).send(told(1, 1), pair(1, 1)).save()
    assert figures(engine.history(**{"class": "1"}), "tp", "fn") == [(2, 1), (1, 0)]
    assert len(engine.history(by="hour")) == 1
    for asked in ({"by": "hour"}, {"timezone": "Europe/Berlin"}):
        with pytest.raises(ConfigError, match="lie across"):
            engine.history(since="30d", **asked)
    assert figures(engine.wait(8 * DAY).history(), "period") == [("2025-11-06T00:00:00+00:00",)]


def test_sampling_and_withholding_apply():
    sampled = Engine(join=JOIN | {"sampled": True})
    sampled.send(*(said(n, int(n < 10)) for n in range(110)), *(told(n, 1) for n in range(11)))
    assert figures(sampled.history(**{"class": "1"}), "samples", "fn") == [(11, 100)]
    blocked = Engine(fields={"withheld": "blocked"}).send(
        {"prediction": 1, "blocked": True}, pair(1, 0)
    )
    [row] = blocked.history(**{"class": "1"})
    assert (row["recall"], row["tp"]) == (None, None) and "withheld" in row["left_out"]


def test_a_correction_of_a_pair_from_before_the_history_began_changes_nothing():
    engine = Engine(history="off", join=JOIN).send(pair(1, 1, id=1))
    engine.reload(join=JOIN).wait(MINUTE).send(told(1, 0), pair(1, 1))
    assert figures(engine.history(), "class", "tp", "fp") == [("1", 1, 0)]


def test_replicas_that_each_save_write_every_delta_once(postgres):
    url = postgres.database()
    with closing(open_store(url)) as one, closing(open_store(url)) as other:
        engines, rng = [Engine(one), Engine(other)], random.Random(2)
        for _ in range(30):
            rng.choice(engines).send(pair(1, 1))
            rng.choice([*(each.save for each in engines), engines[0].view])()
        assert [figures(each.wait(0).history(), "tp") for each in engines] == [[(30,)], [(30,)]]


@pytest.mark.slow
def test_the_census_by_day_is_a_plain_count(cli):
    files = path_of("census-predictions.csv.gz"), path_of("census-answers.csv.gz")
    done = cli(
        "report", *files, "--by", "day", "--class", "1", "--format", "json", config={"join": {}}
    )
    rows = json.loads(done.out)
    assert {
        r["period"][:10]: (r["tp"], r["fp"], r["fn"], r["tn"]) for r in rows
    } == census_by_period()
    assert rows[0]["complete"] and not rows[-1]["complete"]


def days_of_events(nasty="=cmd()"):
    rng = random.Random(3)
    return "\n".join(
        json.dumps(
            pair("a", "a" if rng.random() < (0.3 if day == 2 and site == nasty else 0.9) else nasty)
            | {
                "timestamp": NOW + day * DAY + n * MINUTE,
                "site": site,
                "model": nasty,
                "id": f"{nasty}{n}",
            }
        )
        for day in range(3)
        for n in range(600)
        for site in (nasty, "fine")
    )


def test_csv_keeps_a_name_from_becoming_a_formula_and_a_table_marks_an_open_period(cli, tmp_path):
    (tmp_path / "e.jsonl").write_text(days_of_events())
    rows = list(
        csv.DictReader(
            io.StringIO(cli("report", "e.jsonl", "--format", "csv", "--since", "2025-11-03").out)
        )
    )
    assert figures(rows, "model", "class", "complete") == [
        ("'=cmd()", name, complete) for complete in ("true", "false") for name in ("'=cmd()", "a")
    ]
    assert "* Not complete" in cli("report", "e.jsonl", "--by", "day").out


def test_the_html_report_stands_alone_and_names_what_changed(cli, tmp_path):
    (tmp_path / "e.jsonl").write_text(days_of_events("<script>x</script>"))
    config = {
        "segments": {"site": "site"},
        "examples": True,
        "objectives": {"class": "a", "at_least": 0.8},
    }
    text = cli("report", "e.jsonl", "--format", "html", config=config).out
    assert not re.search(r"<script|src=|href=|url\(|@import", text)
    assert (
        "This day against the last" in text and "Confusion matrix" in text and "still open" in text
    )
    changed = text.partition("changed most")[2]
    assert (
        changed.index("site &lt;script&gt;")
        < changed.index("beyond noise")
        < changed.index("site fine")
    )


def test_a_daemons_history_is_read_from_its_state_and_forgotten_with_its_model(cli):
    with closing(open_store("s.db")) as store:
        engine = Engine(store)
        engine.now = int(datetime.now(UTC).timestamp()) * 1000
        engine.send(pair(1, 1, model="a"), pair(1, 1, model="b")).save().send(pair(1, 0, model="a"))
    read = ("report", "--state", "s.db", "--class", "1", "--format")
    assert figures(json.loads(cli(*read, "json").out), "model", "samples") == [("a", 2), ("b", 1)]
    assert cli(*read, "html").out.count("<h2>") == 2
    assert cli("state", "forget", "a", "--state", "s.db").status == 0
    assert figures(json.loads(cli(*read, "json").out), "model") == [("b",)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--timezone", "Mars/Olympus"), "no time zone"),
        (("--timezone", "../etc/passwd"), "no time zone"),
        (("--since", "last week"), "is no time"),
        (("--since", "2025-11-03", "--until", "2025-11-02"), "before until"),
        (("--by", "day", "--format", "prometheus"), "table, json, csv or html"),
        (("--segment", "site"), "not one of `segments`"),
    ],
)
def test_a_wrong_question_is_named(cli, tmp_path, flags, words):
    (tmp_path / "e.jsonl").write_text(json.dumps(pair(1, 1, timestamp=NOW)))
    done = cli("report", "e.jsonl", *flags)
    assert done.status == 2 and words in done.err
