"""The Helm chart, rendered with several sets of values."""

import os
import subprocess

import kubernetes_validate
import pytest
import yaml

from recalld.config.settings import Limits
from recalld.config.yaml_file import mapping_in
from tests.support.engine import pair
from tests.support.monitoring import RULES
from tests.support.programs import ROOT, find

CHART = ROOT / "deploy" / "helm" / "recalld"
POSTED = {"config": {"http": {"ingest": True}, "limits": {"memory": 2**30}}}
TEAMS = POSTED | {
    "replicas": 2,
    "postgres": {"secret": "db"},
    "teams": [{"name": "payments", "models": ["pay-*"]}, "absent"],
    "tokens": [{"name": "pay", "secret": "pay", "models": ["pay-*"], "may": ["read", "post"]}],
    "serviceMonitor": {"token": {"secret": "scraper"}},
    "nodeSelector": {"disk": "ssd"},
    "serviceAccountName": "scores",
    "extraVolumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
    "extraVolumeMounts": [{"name": "keys", "mountPath": "/keys"}],
}
BARE = {name: {"enabled": False} for name in ("serviceMonitor", "rules", "dashboards")}


def helm(command, values, *arguments):
    call = [find("helm"), *command.split(), CHART, "-f", "-", *arguments]
    return subprocess.run(call, input=yaml.safe_dump(values), capture_output=True, text=True)


def rendered(values, release="recalld"):
    done = helm(f"template {release}", values)
    assert done.returncode == 0, done.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout)
    }


@pytest.mark.parametrize("values", [{}, TEAMS, BARE], ids=["usual", "teams", "bare"])
def test_it_passes_lint_and_fits_the_api_schemas(values):
    assert helm("lint --strict", values).returncode == 0
    found = rendered(values, "ml")
    for each in found.values():
        if not each["apiVersion"].startswith("monitoring."):
            kubernetes_validate.validate(each, kubernetes_validate.latest_version(), strict=True)
    assert len(found) == (3 if values is BARE else 6)
    if monitor := found.get(("ServiceMonitor", "ml-recalld")):
        service = found["Service", "ml-recalld"]
        assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
        assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
        assert found["PrometheusRule", "ml-recalld"]["spec"] == yaml.safe_load(RULES.read_text())
        assert len(found["ConfigMap", "ml-recalld-dashboards"]["data"]) == 3


def test_the_plain_manifests_are_what_it_renders_and_their_memory_follows_the_limit(cli):
    usual, files = rendered({}), (ROOT / "deploy" / "kubernetes").glob("[prs]*.yaml")
    plain = [each for path in files for each in yaml.safe_load_all(path.read_text())]
    assert len(plain) == 5 and all(each in usual.values() for each in plain), "run `make generated`"
    assert (
        cli(
            "check", "--offline", config=usual["ConfigMap", "recalld"]["data"]["config.yaml"]
        ).status
        == 0
    )
    for found, limit in ((usual, Limits().memory), (rendered(TEAMS), 2**30)):
        [container] = found["StatefulSet", "recalld"]["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["limits"]["memory"] == f"{256 + 5 * limit // 2**21}Mi"


@pytest.mark.parametrize(
    "values, words",
    [
        ({"replicas": 2}, "set postgres.secret"),
        (TEAMS | {"serviceMonitor": {}}, "serviceMonitor.token"),
        ({"config": {"models": {"pay-*": {}, "*": {}}}}, "their order counts"),
        ({"config": {"models": {"m": {"classes": [True, False]}}}}, "config.models.m.classes has"),
        ({"config": {"classes": [8, 9]}}, "010 as 8"),
        ({"config": {"aliases": {True: "spam"}}}, "has the key true"),
        ({"config": "state: x.db"}, "Leave them out"),
    ],
)
def test_values_that_cannot_work_are_refused(values, words):
    assert words in helm("template recalld", values).stderr


TEXT = """
http:
  ingest: true

  tls: {cert: /keys/cert, key: /keys/key}
models:
  "pay-*": {classes: [yes, no, 010]}
  "*": {objectives: [{at_least: 0.5}]}
"""


def config_in(found):
    return found["ConfigMap", "recalld"]["data"]["config.yaml"]


@pytest.mark.parametrize("values", [{}, TEAMS], ids=["alone", "teams"])
def test_a_config_that_is_text_stays_as_it_is_written(values):
    found = rendered(values | {"config": TEXT})
    assert TEXT[TEXT.index("models:") :] in config_in(found)
    config = mapping_in(config_in(found).replace("${RECALLD_STATE}", "x").encode(), "config")
    assert config["http"]["ingest"] and ("tokens" in config["http"]) == bool(values)
    assert config["listen"] == "0.0.0.0:9721" and "kafka" not in config
    [container] = found["StatefulSet", "recalld"]["spec"]["template"]["spec"]["containers"]
    assert {each["httpGet"]["scheme"] for key, each in container.items() if "Probe" in key} == {
        "HTTPS"
    }
    [endpoint] = found["ServiceMonitor", "recalld"]["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["scrapeTimeout"]) == ("https", "15s")


@pytest.mark.parametrize(
    "config, kafka",
    [
        ({"http": {"ingest": True}, "classes": [0, 1], "models": {"a-*": {}, "b-*": {}}}, None),
        ({"kafka": None}, None),
        ({"kafka": {"topics": ["t"]}}, {"bootstrap_servers": "kafka:9092", "topics": ["t"]}),
    ],
)
def test_only_values_that_read_kafka_get_its_defaults(config, kafka):
    assert yaml.safe_load(config_in(rendered({"config": config}))).get("kafka") == kafka


def test_recalld_starts_on_the_config_that_it_renders(run, postgres, tmp_path):
    text = rendered(TEAMS)["ConfigMap", "recalld"]["data"]["config.yaml"]
    (team := tmp_path / "recalld-teams" / "payments").mkdir(parents=True)
    (team / "models.yaml").write_text("models: {pay-*: {labels: {team: payments}}}")
    (tmp_path / "recalld-tokens").mkdir()
    (tmp_path / "recalld-tokens" / "pay").write_text("secret\n")
    config = yaml.safe_load(text.replace("/etc/", f"{tmp_path}/"))
    daemon = run(config, env=os.environ | {"RECALLD_STATE": postgres.database()}).ready()
    daemon.http.headers["Authorization"] = "Bearer secret"
    assert daemon.post([pair(1, 1, model="pay-eu")]).status_code == 200
    assert daemon.counted(1)("model_info", team="payments") == 1
