"""`report` on JSON Lines beside River's four rolling metrics. Times include start-up."""

import itertools
import os
import subprocess
import sys
from collections import defaultdict
from statistics import median

from tests.benchmarks.events import Stream
from tests.benchmarks.measure import ROUNDS, ratio, spread, table
from tests.support.daemon import RECALLD

RIVER = """import sys
from tests.benchmarks.scripts import river
print(sum(1 for _ in river(open(sys.argv[1]))))"""
# A child's peak memory starts at its parent's, so a small parent stands between.
TIMED = """import os, sys
use = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2]
print(use.ru_utime + use.ru_stime, use.ru_maxrss, file=sys.stderr)"""


def timed(*command):
    """Its output, CPU seconds and peak megabytes."""
    done = subprocess.run(
        [sys.executable, "-c", TIMED, *map(os.fspath, command)], capture_output=True, text=True
    )
    seconds, kilobytes = map(float, done.stderr.split()[-2:])
    return done.stdout, seconds, kilobytes * 1024 / 1e6


def main(folder):
    stream, sizes, results = Stream(10_000_000), (1_000_000, 10_000_000), defaultdict(list)
    for size in sizes:
        with (folder / f"{size}.jsonl").open("wb") as file:
            file.writelines(line + b"\n" for line in itertools.islice(stream, size))
    for _ in range(ROUNDS):
        out, seconds, megabytes = timed(sys.executable, "-c", RIVER, folder / f"{sizes[0]}.jsonl")
        assert int(out) == sizes[0]
        results["River, 1,000,000 rows"].append((sizes[0] / seconds, megabytes))
        for size in sizes:
            out, seconds, megabytes = timed(
                *RECALLD, "report", folder / f"{size}.jsonl", "--format", "prometheus"
            )
            stream.check(out)
            results[f"recalld, {size:,} rows"].append((size / seconds, megabytes))
    river, rows = results["River, 1,000,000 rows"], []
    for name, each in results.items():
        speeds, megabytes = zip(*each, strict=True)
        rows.append((name, spread(speeds), ratio(each, river), f"{median(megabytes):.0f}"))
    table(("", "events per CPU second", "of River", "peak MB"), rows)
