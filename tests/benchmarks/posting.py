"""Events a second over HTTP, in arrays of 1,000, each with an Idempotency-Key."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.events import Stream
from tests.benchmarks.measure import ROUNDS, Watched, spread, table


def speed(folder, stream, bodies, clients):
    with Watched(folder, {"http": {"ingest": True}}) as daemon, ThreadPoolExecutor(clients) as pool:

        def post(number):
            headers = {"Idempotency-Key": str(number)}
            daemon.http.post(
                "/v1/events", content=bodies[number], headers=headers
            ).raise_for_status()

        began = time.perf_counter()
        list(pool.map(post, range(len(bodies))))
        seconds = time.perf_counter() - began
        stream.check(daemon.counted(stream.size).text)
    return stream.size / seconds


def main(folder):
    stream = Stream(300_000)
    events = list(stream)
    bodies = [b"[%b]" % b",".join(events[n : n + 1000]) for n in range(0, len(events), 1000)]
    rows = [(n, spread([speed(folder, stream, bodies, n) for _ in range(ROUNDS)])) for n in (1, 4)]
    table(("clients", "events per second"), rows)
