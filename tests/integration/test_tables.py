"""The dashboards' tables, from a real Prometheus and through Grafana's own transformations."""

import json
import os
import re
import subprocess

from tests.support.engine import pair
from tests.support.monitoring import Prometheus
from tests.support.programs import ROOT, find, node_modules, until

GRAFANA = ROOT / "tests" / "support" / "grafana"
CHOSEN = {"job": "recalld", "window": "all", "model": "default", "class": "b"}
CHOSEN |= {"__rate_interval": "1m", "cluster": "", "namespace": ""}


def frames(prometheus, panel):
    """As Grafana's Prometheus source makes them of instant queries in table format."""
    for target in panel["targets"]:
        quoted = re.sub(r"\${(\w+):doublequote}", r'"$\1"', target["expr"])
        if rows := prometheus.query(re.sub(r"\$(\w+)", lambda m: CHOSEN[m[1]], quoted)):
            columns = {"Time": [0] * len(rows)}
            for name in sorted({name for labels, _ in rows for name in labels}):
                columns[name] = [labels.get(name, "") for labels, _ in rows]
            value = f"Value #{target['refId']}" if panel["targets"][1:] else "Value"
            columns[value] = [each if each == each else None for _, each in rows]
            fields = [{"name": name, "values": values} for name, values in columns.items()]
            yield {"refId": target["refId"], "fields": fields}


def test_each_table_is_one_and_the_matrix_keeps_its_diagonal(run, tmp_path):
    config = {"segments": {"site": "site"}, "objectives": [{"class": "b", "at_least": 0.5}]}
    daemon = run(config | {"http": {"ingest": True}}).ready()
    cells = {("a", "c"): 1, ("b", "b"): 5, ("c", "a"): 2, ("c", "d"): 3, ("e", "b"): 4}
    daemon.post([pair(*cell, site="x") for cell, times in cells.items() for _ in range(times)])
    boards = (ROOT / "deploy" / "grafana" / "dashboards").glob("*.json")
    panels = [p for path in boards for p in json.loads(path.read_text())["panels"]]
    panels = [each for each in panels if each["type"] == "table"]
    with Prometheus(tmp_path, [daemon]) as prometheus:
        until(lambda: prometheus.query("recalld_confusion"), what=prometheus.log)
        given = [
            {"frames": list(frames(prometheus, each)), "transformations": each["transformations"]}
            for each in panels
        ]
    done = subprocess.run(
        [find("node"), GRAFANA / "transform.cjs"],
        input=json.dumps(given),
        env=os.environ | {"NODE_PATH": str(node_modules(GRAFANA / "package.json"))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    made = zip(panels, json.loads(done.stdout), strict=True)
    tables = {panel["title"]: found for panel, found in made if found}
    assert len(tables) >= 5
    for title, found in tables.items():
        assert len(found) == 1, title
        assert not any(name.startswith(("Value", "Time")) for name, _ in found[0]), title
    (_, answers), *columns = tables["Confusion matrix"][0]
    assert answers == [name for name, _ in columns] == list("abcde")
    shown = {(a, p): n for p, own in columns for a, n in zip(answers, own, strict=True) if n}
    assert shown == cells
