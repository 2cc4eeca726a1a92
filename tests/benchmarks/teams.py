"""How long a post waits while one team's file is reloaded, with 50 files and 1,000 models.

Posts hold 2,000 events over all the models.
"""

import time
from statistics import median

import yaml

from tests.benchmarks.measure import table
from tests.benchmarks.scale import bodies, post
from tests.support.daemon import Recalld

CONFIG = {"http": {"ingest": True}, "threshold": 0.5, "include": "teams/*.yaml"}


def write(folder, team, *objectives):
    block = {"labels": {"team": f"t{team}"}, "objectives": list(objectives)}
    models = {f"m{20 * team + n}": block for n in range(20)}
    (folder / "teams" / f"{team}.yaml").write_text(yaml.safe_dump({"models": models}))


def main(folder):
    (folder / "teams").mkdir()
    goal = {"class": 1, "at_least": 0.5}
    for team in range(50):
        write(folder, team, goal)
    changes = {
        "no reload": None,
        "a new target": [goal | {"at_least": 0.4}],
        "a new objective": [goal, {"metric": "accuracy", "at_least": 0.5}],
    }
    with Recalld(folder, CONFIG) as daemon:
        some, rows = list(bodies(1000, 1, 40_000)), []
        for body in some:
            post(daemon.ready(), body)
        for name, objectives in changes.items():
            reloads, waits, began = daemon.log().count("Reloaded"), [], time.monotonic()
            if objectives:
                write(folder, 0, *objectives)
            while time.monotonic() < began + 15:
                waits.append(1000 * post(daemon, some[len(waits) % len(some)]))
                time.sleep(0.1)
            assert daemon.log().count("Reloaded") == reloads + bool(objectives)
            rows.append((name, f"{median(waits):.0f}", f"{max(waits):.0f}"))
    table(("", "median ms", "slowest ms"), rows)
