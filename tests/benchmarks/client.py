"""What `Client.log` costs the caller, while its thread sends to a daemon."""

import json
import subprocess
import sys
import time

import numpy as np

from recalld.client import Client
from tests.benchmarks.measure import ROUNDS, spread, table
from tests.support.daemon import Recalld

EVENTS = 20_000
KINDS = {
    "plain values": {"answer": "fraud", "prediction": "fraud", "score": 0.93},
    "NumPy scalars": {"answer": np.int64(1), "prediction": np.int64(1), "score": np.float32(0.93)},
    "an array of 10": {"answer": 1, "prediction": np.full(10, 0.1)},
}


def microseconds(work):
    began = time.perf_counter()
    for n in range(EVENTS):
        work(n)
    return (time.perf_counter() - began) / EVENTS * 1e6


def main(folder):
    rows = []
    with (
        Recalld(folder, {"http": {"ingest": True}}) as daemon,
        Client(daemon.ready().url) as client,
    ):
        for name, fields in KINDS.items():
            ours, ratios = [], []
            for _ in range(ROUNDS):
                ours.append(microseconds(lambda n, f=fields: client.log(id=n, **f)))
                client.flush()
                ratios.append(ours[-1] / microseconds(lambda n: json.dumps(KINDS["plain values"])))
            rows.append((name, spread(ours, 1), spread(ratios, 2)))
        assert client.accepted == EVENTS * ROUNDS * len(KINDS)
    table(("", "µs a call", "times one `json.dumps`"), rows)
    code = "import time; t = time.perf_counter(); import recalld.client;"
    code += "print(time.perf_counter() - t)"
    took = [
        1000 * float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(ROUNDS)
    ]
    print(f"Importing it takes {spread(took)} ms.")
