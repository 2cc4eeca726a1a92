import pytest

from recalld.config.load import load_config
from recalld.errors import ConfigError
from tests.support.programs import ROOT


@pytest.fixture
def load(tmp_path):
    def call(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_text(text, encoding)
        return load_config(tmp_path / "c.yaml")

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("windws: [5m]", "unknown key 'windws'. The nearest valid key is `windows`"),
        ("kafka: {topics: [{name: t, feilds: {}}]}", "kafka.topics[0]: unknown key 'feilds'"),
        ("models: {m: {objectives: [{at_least: 80}]}}", "models.m.objectives[0].at_least"),
        ("objectives: [{metric: recall}]", "either `at_least` or `max_drop`"),
        ("classes: [a, b]\npositive: c", "positive: 'c' is not one of `classes`"),
        ("classes: [a, b, c]\nthreshold: 0.5", "`threshold` needs two `classes`"),
        ("fields:\n  weight:", "fields: `weight` is empty"),
        ("state: a\nwindows:\u00a0[5m]\nbeta: 1", "non-breaking"),
        ("state:\u00a0a\nbeta: 1", "non-breaking"),
        ("```yaml\nbeta: 1\n```", "Markdown"),
        ("windows: [5]", "not a duration"),
        ("windows: [1M]", "not a duration"),
        ("windows: [5m]\nwindows: [1h]", "line 2: the key 'windows' is given twice"),
        ("kafka:\n\ttopics: t", "Indent with spaces"),
        ("state:x.db", "with the space"),
        ("http: {token: '${UNSET_VARIABLE}'}", "UNSET_VARIABLE is not set"),
        ("kafka: {options: {enable.auto.commit: true}}", "committed with the counts"),
        ("a: " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_config_is_told_where_and_why(load, text, words):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert words in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_keeps_classes_as_they_are_typed(load, encoding):
    config = load("classes: [no, None, NA, 007, 1.0, false, é]\r\naliases: {off: no}", encoding)
    assert config.classes == ("no", "None", "NA", "007", "1", "0", "é")
    assert config.aliases == {"off": "no"}


def test_a_model_inherits_only_the_settings_that_fit_it(load):
    config = load(
        "positive: fraud\njoin: {horizon: 2d}\nobjectives: [{class: fraud, at_least: 80%}]\n"
        "models: {pets: {classes: [cat, dog], join: {time: prediction}}, cards: {join: off}}"
    )
    pets, cards = config.model("pets"), config.model("cards")
    assert (pets.positive, pets.objectives, pets.join.horizon) == (None, (), config.join.horizon)
    assert (cards.join, cards.objectives[0].at_least) == (None, 0.8)


@pytest.mark.parametrize(
    "text",
    [
        "state: postgresql://me:${SECRET}@127.0.0.1:1/db",
        "state: postgresql://me:${SECRET}@x%zz@127.0.0.1:1/db",
        "state: postgresql://me:x@${SECRET}@127.0.0.1:1/db",
        "state: postgresql://127.0.0.1:${SECRET}/x@127.0.0.1:1/db",
        "state: mysql://me:${SECRET}@127.0.0.1/db",
        "kafka: {sasl: {mechanism: PLAIN, password: '${SECRET}'}}",
        "kafka: {schema_registry: 'http://me:${SECRET}@127.0.0.1:1'}",
        "http: {token: ['${SECRET}']}",
    ],
)
def test_no_message_holds_a_secret(cli, monkeypatch, text):
    monkeypatch.setenv("SECRET", "hunter2")
    result = cli("check", config=text)
    assert result.status and result.err and "hunter2" not in result.out + result.err


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_each_example_config_is_valid(cli, monkeypatch, path):
    for name in (
        "RECALLD_TOKEN",
        "KAFKA_PASSWORD",
        "DATABASE_URL",
        "SCRAPE_TOKEN",
        "PAYMENTS_TOKEN",
    ):
        monkeypatch.setenv(name, name.lower())
    result = cli("check", "-c", path, "--offline")
    assert result.status == 0 and "series" in result.out, result.err
