"""Patterns, included files and labels."""

import pytest

from recalld.config.load import load_with_included, parse_config
from recalld.config.values import DAY, MINUTE
from recalld.errors import ConfigError
from recalld.serve.exporter.sizing import sizing_of
from tests.support.engine import Engine, pair, said, told

GOAL = {"class": 1, "at_least": 0.8}
MODELS = {
    "pay-eu": {"beta": 3},
    "pay-*": {"labels": {"team": "pay", "tier": "2"}, "beta": 1, "join": {"horizon": "1d"}},
    "*-eu": {"labels": {"tier": "1"}, "beta": 2, "examples": True},
    "pay-r?": {"review": {"per_day": 5}},
}


def test_later_patterns_overrule_earlier_ones_and_a_name_overrules_all():
    config = parse_config({"models": MODELS, "labels": {"site": "a"}})
    assert [config.model(n).beta for n in ("pay-us", "pay-x-eu", "pay-eu", "pay")] == [
        1,
        2,
        3,
        None,
    ]
    assert config.model("pay-eu").labels == {"site": "a", "team": "pay", "tier": "1"}
    assert config.model("pay-r1").join.horizon == DAY and config.picker_of("pay-r1") == "pay-r1"
    assert config.without_picking().model("pay-r1").sampled and config.named == {"pay-eu"}


def test_patterns_that_clash_on_a_name_are_said_and_the_last_applies(caplog):
    config = parse_config(
        {"models": {"a*": {"top_k": 2}, "*z": {"classes": "x,y"}, "az*": {"beta": 2}}}
    )
    assert config.model("az").top_k == (2,)
    config = parse_config(
        {
            "join": {},
            "models": {"a*": {"join": {"sampled": True}}, "*z": {"join": {"default_answer": 0}}},
        }
    )
    assert not config.model("az").sampled and "do not go together" in caplog.text


def minutes(engine, count, recall, model="pay-eu"):
    for _ in range(count):
        engine.send(*(pair(1, n < 50 * recall, model=model, site="a") for n in range(50))).wait(
            MINUTE
        )
    return engine


def test_a_pattern_watches_each_model_and_its_labels_are_on_every_series():
    block = {
        "labels": {"team": "pay"},
        "segments": {"site": "site"},
        "objectives": [GOAL | {"labels": {"severity": "page"}}],
    }
    engine = Engine(models={"pay-*": block})
    metrics = minutes(minutes(engine, 5, 0.2, "other"), 5, 0.2).save().restart().metrics()
    assert metrics("incident", model="pay-eu", team="pay", severity="page") == 0.8
    assert len(metrics.matching("objective")) == metrics("model_info", team="pay") == 1
    every = [each.labels for found in metrics.by_name.values() for each in found]
    assert all((each.get("model") == "pay-eu") == ("team" in each) for each in every)


def test_a_change_of_models_keeps_the_state_and_gives_what_a_restart_does():
    models = {"a": {"objectives": [GOAL]}, "pay-*": {"objectives": [GOAL], "join": {}}}
    engine = minutes(minutes(Engine(models=models), 5, 0.2, "a"), 5, 0.7)
    board, usual = engine.send(said(1, 1, model="pay-eu")).loop.journal.state, engine.metrics()
    without = engine.save().reload(models={"a": models["a"]}).metrics()
    assert len(without.matching("objective")) == 1 and without("samples", model="pay-eu") == 250
    again = engine.reload(models=models).metrics()
    assert again.by_name | {"limit_used": None} == usual.by_name | {"limit_used": None}
    models["pay-*"] |= {
        "objectives": [GOAL | {"at_least": 0.5}, {"metric": "accuracy", "at_least": 0.99}]
    }
    metrics = minutes(engine.reload(models=models).send(told(1, 1)), 5, 0.7).metrics()
    assert [
        metrics("objective_breached", model="pay-eu", metric=m) for m in ("recall", "accuracy")
    ] == [0, 1]
    assert engine.loop.journal.state is board and engine.restart().metrics().cells(
        model="pay-eu"
    ) == metrics.cells(model="pay-eu")


@pytest.mark.parametrize("name", ["model", "window", "job", "__x", "my team"])
def test_a_label_that_would_clash_or_is_no_name_is_refused(name):
    with pytest.raises(ConfigError, match="labels: "):
        parse_config({"models": {"m": {"labels": {name: "x"}}}})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "teams").mkdir()
    (tmp_path / "main.yaml").write_text("include: [teams/*.yaml]\nmodels: {ours: {}}\n")
    (tmp_path / "teams" / "a.yaml").write_text("models:\n  a-*:\n    beta: 2\n")
    (tmp_path / "teams" / "b.yaml").write_text("models:\n  b: {beta: 2}\n")
    return tmp_path


@pytest.mark.parametrize(
    "text, words",
    [
        ("models:\n  a-*:\n    beta: 3\n    bta: 1\n", "line 4: models.a-*: unknown key 'bta'"),
        (
            "models:\n  a-*:\n    objectives:\n      - {at_least: 0.5}\n      - {at_least: 7}\n",
            "line 5: ",
        ),
        ("models:\n  a-*:\n\tbeta: 3\n", "line 3: "),
        (
            "models:\n  z-1: {}\n  a-*:\n    beta: 3\n    gaps: {of: x}\n",
            "line 5: models.a-*: gaps.of",
        ),
        ("models:\n  a-*: {}\n  b: {}\n", "line 3: 'b' is set in"),
        ("models:\n  ours: {}\n", "line 2: 'ours' is set in"),
        ("windows: [1h]\n", "line 1: unknown key 'windows'"),
        ("models:\n  a-*: {labels: {x: '${HOME}'}}\n", "line 2: an included file cannot read"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_holds_up_no_other(folder, cli, text, words):
    good = {
        name: file.raw for name, file in load_with_included(folder / "main.yaml", {}).files.items()
    }
    (broken := folder / "teams" / "a.yaml").write_text(text)
    (folder / "teams" / "b.yaml").write_text("models:\n  b: {beta: 5}\n")
    config, _, found = load_with_included(folder / "main.yaml", {}, good)
    assert list(found) == [str(broken)] and f"{broken} {words}" in found[str(broken)].message
    assert (config.model("a-1").beta, config.model("b").beta) == (2, 5)
    assert cli("check", "--offline", "-c", "main.yaml").status == 2


def test_check_says_which_settings_a_model_gets_and_from_where(folder, cli):
    (folder / "teams" / "a.yaml").write_text("models: {a-*: {beta: 2}, a-1: {join: {horizon: 3d}}}")
    out = cli("check", "--offline", "-c", "main.yaml", "--model", "a-1").out
    assert "beta: 2.0  (from 'a-*' in teams/a.yaml)" in out
    assert "join: {horizon: 3 days}  (from 'a-1' in teams/a.yaml)" in out


def test_lean_metrics_are_a_fraction_and_an_exclude_that_silences_an_alert_is_warned_of(cli):
    config = {"segments": {"site": "site"}, "objectives": [GOAL | {"segment": "site"}]}
    full, lean = sizing_of(parse_config({"segments": {"site": "site"}}), "m").series.values()
    assert lean.whole <= full.whole / 5 and lean.per_segment_value <= full.per_segment_value / 10
    assert not cli("check", "--offline", config=config | {"metrics": {"lean": True}}).err
    silenced = cli("check", "--offline", config=config | {"metrics": {"exclude": "segment_*"}})
    assert "no alert can fire for an objective on a segment" in silenced.err
    assert "With `metrics.lean`: up to" in silenced.out
