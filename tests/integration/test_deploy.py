"""The files in deploy/, each checked by its own tool; and the wheel."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from recalld.serve.exporter.families import COUNTERS, GAUGES, LEAN
from recalld.sources.demo import CONFIG
from tests.support.daemon import RECALLD, Recalld
from tests.support.data import NoData
from tests.support.monitoring import RULES, Prometheus
from tests.support.programs import ROOT, Program, find, until

DEPLOY = ROOT / "deploy"
DASHBOARDS = sorted((DEPLOY / "grafana" / "dashboards").glob("*.json"))
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
ARGO = yaml.safe_load((DEPLOY / "argo" / "analysis-template.yaml").read_text())


def succeeds(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_rules_and_configs_pass_promtool_and_amtool():
    folder = DEPLOY / "prometheus"
    succeeds(find("promtool"), "check", "config", folder / "prometheus.yaml")
    succeeds(find("promtool"), "test", "rules", *folder.glob("*.test.yaml"))
    succeeds(find("amtool"), "check-config", folder / "alertmanager.yaml")


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_has_a_runbook_entry_real_metrics_and_tests_both_ways(rule):
    assert f"## {rule['alert']}\n" in (ROOT / "docs" / "runbook.md").read_text()
    assert set(re.findall(r"recalld_(\w+)", str(rule["expr"]))) <= LEAN <= {*GAUGES, *COUNTERS}
    assert all(int(days) < 10 for days in re.findall(r"offset (\d+)d", rule["expr"]))
    files = (yaml.safe_load(path.read_text()) for path in RULES.parent.glob("*.test.yaml"))
    tests = [test for file in files for test in file["tests"]]
    own = [
        case
        for test in tests
        for case in test["alert_rule_test"]
        if case["alertname"] == rule["alert"]
    ]
    assert {"exp_alerts" in case for case in own} == {True, False}


def test_the_generated_files_are_up_to_date(tmp_path):
    succeeds(sys.executable, DEPLOY / "grafana" / "build.py", tmp_path)
    assert len(DASHBOARDS) == 3
    for path in DASHBOARDS:
        assert path.read_text() == (tmp_path / path.name).read_text(), "run `make generated`"


def test_every_dashboard_query_returns_data_for_the_demo(broker, run, tmp_path):
    flags = "--brokers", broker.address, "--topic", broker.topic(2)
    daemon, queries = run(None, "-c", CONFIG, *flags), set()
    for board in (json.loads(path.read_text()) for path in DASHBOARDS):
        assert {panel["type"] for panel in board["panels"]} <= {
            "row",
            "stat",
            "table",
            "timeseries",
        }
        queries |= {each["expr"] for panel in board["panels"] for each in panel.get("targets", ())}
        variables = board["templating"]["list"]
        assert len({variable["id"] for variable in variables}) == len(variables)
        for variable in (each for each in variables if each["type"] == "query"):
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.add(f'count_values("n", {series}) by ({label})')

    assert all('namespace="$namespace"' in query for query in queries if "build_info" not in query)
    assert not any('"$class"' in query or '"$model"' in query for query in queries)
    needed = re.findall(r"recalld_(\w+)", DASHBOARDS[-1].read_text() + json.dumps(ARGO))
    assert DASHBOARDS[-1].stem == "overview" and set(needed) <= LEAN

    def has_data(query):
        # No one model of the demo has both segments and late answers, or every objective.
        models = {"fraud": "fraud", "churn": "leaves", "support-topic": "bug", "moderation": "spam"}
        models["guardrail"] = "unsafe"
        for model, class_ in models.items():
            chosen = {"job": "recalld", "window": "5m", "model": model, "class": class_}
            chosen |= {"__rate_interval": "1m", "cluster": "", "namespace": ""}
            quoted = re.sub(r"\${(\w+):doublequote}", r'"$\1"', query)
            found = prometheus.query(re.sub(r"\$(\w+)", lambda m, c=chosen: c[m[1]], quoted))
            if any(value == value for _, value in found):
                return True
        return "observed_" in query  # only where answers are uneven, as the demo's are not

    with (
        Program([*RECALLD, "demo", *flags], tmp_path / "demo.log"),
        Prometheus(tmp_path, [daemon]) as prometheus,
    ):
        assert len(queries) > 50
        until(
            lambda: not queries.difference_update(list(filter(has_data, queries))) and not queries,
            240,  # the demo's breach comes late on a busy machine
            what=lambda: "\n".join(queries),
        )
    linted = succeeds(find("promtool"), "check", "metrics", input=daemon.metrics().text)
    assert linted.stdout + linted.stderr == ""


def test_the_compose_stack_is_valid_and_its_files_and_commands_exist(cli):
    docker = shutil.which("docker")
    plugin = (
        docker
        and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0
    )
    compose = [docker, "compose"] if plugin else [find("docker-compose")]
    succeeds(*compose, "-f", DEPLOY / "compose.yaml", "config")
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    for service in services.values():
        for volume in service.get("volumes", ()):
            assert not volume.startswith(".") or (DEPLOY / volume.split(":")[0]).exists()
        for other in service.get("depends_on", ()):
            assert "test" in services[other]["healthcheck"]
        if "build" in service:
            assert cli(*shlex.split(service["command"]), "--help").status == 0


def test_one_setting_labels_every_manifest_for_kube_prometheus_stack():
    folder = DEPLOY / "kubernetes"
    kustomization = yaml.safe_load((folder / "kustomization.yaml").read_text())
    assert {*kustomization["resources"], "kustomization.yaml"} == {p.name for p in folder.iterdir()}
    assert [each["pairs"].keys() for each in kustomization["labels"]] == [{"release"}]


def test_the_argo_template_fits_that_projects_schema():
    if not (path := os.environ.get("ARGO_CRD")):
        raise NoData("$ARGO_CRD does not name Argo Rollouts' analysis-template-crd.yaml")

    def closed(schema):
        """Kubernetes drops a field that the schema lacks, without a word."""
        if isinstance(schema, dict):
            schema = {key: closed(inner) for key, inner in schema.items()}
            if "properties" in schema and schema.get("type") == "object":
                schema["additionalProperties"] = False
        return schema

    [version] = yaml.safe_load(Path(path).read_text())["spec"]["versions"]
    jsonschema.validate(ARGO, closed(version["schema"]["openAPIV3Schema"]))


def test_the_argo_template_is_valid_as_a_step_and_never_passes_undecided():
    """By the rules of Argo Rollouts 1.8: ValidateMetric, and assessMetricStatus at `count`."""
    [metric] = ARGO["spec"]["metrics"]
    assert metric["interval"] and metric["count"] >= metric["inconclusiveLimit"]
    assert metric["count"] >= metric["failureLimit"] + metric["consecutiveSuccessLimit"]
    assert metric["consecutiveSuccessLimit"] > 0 and metric["failureLimit"] >= 0


@pytest.mark.parametrize("value", ["", "v2"])
def test_the_argo_gate_passes_fails_and_waits(tmp_path, value):
    given = {each["name"]: each.get("value") for each in ARGO["spec"]["args"]}
    given |= {"model": "new", "class": "fraud", "value": value}
    query = ARGO["spec"]["metrics"][0]["provider"]["prometheus"]["query"]
    query = re.sub(r"{{args\.(\w+)}}", lambda found: given[found[1]], query)
    labels = (
        f'model="new",value="{value}",metric="recall",class="fraud",window="all",namespace="ml"'
    )
    bounds = {"lower": "_ -0.05 -0.005 -0.09", "upper": "_ 0.05 0.03 -0.02"}
    family = f"recalld_{'segment_' * bool(value)}difference"
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'{family}_{end}{{{labels},instance="{replica}"}}', "values": values}
            for end, values in bounds.items()
            for replica in "ab"
        ],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": f"{at}m",
                "exp_samples": [{"labels": "{}", "value": verdict}],
            }
            for at, verdict in enumerate([0, 0, 1, -1])
        ],
    }
    (tmp_path / "gate.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    succeeds(find("promtool"), "test", "rules", tmp_path / "gate.yaml")


def test_the_systemd_unit_verifies(tmp_path):
    unit = (DEPLOY / "systemd" / "recalld.service").read_text()
    (tmp_path / "recalld.service").write_text(
        unit.replace("/opt/recalld/bin/recalld", sys.executable)
    )
    checked = succeeds(find("systemd-analyze"), "verify", tmp_path / "recalld.service")
    assert "recalld.service" not in checked.stderr


def test_installed_from_a_wheel_away_from_the_checkout_the_demo_shows_a_drop(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    succeeds(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    succeeds(*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = succeeds(
        sys.executable, "-c", "import recalld; print(recalld.__file__)", env=environment
    )
    assert where.stdout.startswith(str(tmp_path))
    with Recalld(tmp_path, command="demo", env=environment) as demo:
        demo.until(lambda m: m("objective_breached", model="fraud", metric="recall") == 0)
        metrics = demo.until(lambda m: m("objective_breached", model="fraud", metric="recall") == 1)
        assert metrics("answered_total", model="churn") > 0
        assert demo.http.get("/page/app.js").status_code == 200
        demo.says("breached")
        assert demo.stop() == 0 and "simulated" in demo.log()
    assert not list(tmp_path.glob("*.db"))
