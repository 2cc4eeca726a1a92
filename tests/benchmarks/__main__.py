"""`python -m tests.benchmarks [NAME...]`. Each prints a table; compare only within one run."""

import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.support.programs import Unavailable

NAMES = (
    "rivals",
    "shapes",
    "scrape",
    "scale",
    "teams",
    "freshness",
    "files",
    "notebook",
    "posting",
    "client",
    "table",
    "history",
    "backfill",
    "join",
    "replicas",
    "restart",
    "alerts",
    "recovery",
    "budget",
    "onset",
    "diagnosis",
    "gaps",
    "comparing",
    "verdicts",
    "missing",
    "reviews",
    "judges",
    "drift",
    "features",
    "estimates",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. There are: {', '.join(NAMES)}.")
print(f"Python {platform.python_version()} on {os.cpu_count()} cores")
for name in sys.argv[1:] or NAMES:
    module = import_module(f"tests.benchmarks.{name}")
    print(f"\n## {name}\n\n{module.__doc__.strip()}\n", flush=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            module.main(Path(folder))
    except Unavailable as missing:
        print(f"Not run: {missing}.")
