"""Every contender reads the same 10 million events from one partition of a real broker."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from tests.benchmarks.events import Stream
from tests.benchmarks.measure import ROUNDS, Watched, earlier, ratio, speeds_table, table, watch
from tests.support.broker import Broker
from tests.support.daemon import kafka_config
from tests.support.programs import Program, find, jars, until
from tests.support.released import released

HERE = Path(__file__).parent
RIVER, LEAN = "kafka-python script, River", "kafka-python script, lean"
PYTHON, FAST, STREAMS = "recalld, kafka-python", "recalld, librdkafka", "Kafka Streams"
OFTEN, FIRST = f"{FAST}, scraped every second", "the first release, scraped every second"
BARE_PYTHON, BARE_FAST = "bare loop, kafka-python", "bare loop, librdkafka"
# Each is timed between two counts, after a warm-up, for some seconds.
SCRIPTS = {
    RIVER: ("river_script", 20_000, 140_000),
    LEAN: ("lean_script", 40_000, 400_000),
    BARE_PYTHON: ("bare_python", 40_000, 1_000_000),
    BARE_FAST: ("bare_librdkafka", 200_000, 5_000_000),
    STREAMS: (None, 4_000_000, 7_000_000),
}
DAEMONS = {PYTHON: ("kafka-python", 40_000, 1_000_000), FAST: ("librdkafka", 200_000, 3_000_000)}
RATIOS = (
    (PYTHON, RIVER),
    (PYTHON, BARE_PYTHON),
    (PYTHON, LEAN),
    (FAST, LEAN),
    (FAST, BARE_FAST),
    (FAST, STREAMS),
    (OFTEN, FAST),
    (OFTEN, FIRST),
    *((name, f"{name}, released") for name in DAEMONS),
)


def run_script(folder, command, stream, start, end):
    with Program([*command, end], folder / f"{time.time_ns()}.log") as program:

        def progress():
            numbers = [line for line in program.log().split("\n")[-4:-1] if line.isdigit()]
            return int(numbers[-1]) if numbers else 0

        speed = watch(program, progress, start, end)
        cells = until(lambda: json.loads(program.log().splitlines()[-1])[:], what=program.log)
    assert {(a, p): n for a, p, n in cells} in (stream.cells(end), {("read", "only"): end})
    return speed


def run_daemon(folder, config, stream, *counts, **options):
    """Its speed between each count and the next."""
    with Watched(folder, config, **options) as daemon:
        speeds = [watch(daemon, daemon.progress, *span) for span in pairwise(counts)]
        stream.check(daemon.http.get("/metrics").text)
    return speeds, daemon.scrapes


def main(folder):
    libraries = jars(HERE / "streams" / "pom.xml")
    source = HERE / "streams" / "Confusion.java"
    subprocess.run([find("javac"), "-cp", libraries, "-d", folder, source], check=True)
    java = [find("java"), "-Xmx256m", "-XX:+UseSerialGC", "-cp", f"{libraries}:{folder}"]
    stream, speeds = Stream(10_000_000), defaultdict(list)
    with Broker(folder) as broker:
        broker.send(topic := broker.topic(), stream, key=b"model0")
        for _ in range(ROUNDS):
            for name, (script, *span) in SCRIPTS.items():
                command = [sys.executable, HERE / "scripts.py", script]
                command = command if script else [*java, "Confusion", folder / "streams"]
                speeds[name].append(
                    run_script(folder, [*command, broker.address, topic], stream, *span)
                )
            for name, (client, *span) in DAEMONS.items():
                config = {"kafka": kafka_config(broker, topic, client=client)}
                speeds[name] += run_daemon(folder, config, stream, *span)[0]
                was = run_daemon(folder, config, stream, *span, env=earlier())
                speeds[f"{name}, released"] += was[0]
            client, *span = DAEMONS[FAST]
            config = {"kafka": kafka_config(broker, topic, client=client)}
            for name, options in ((OFTEN, {}), (FIRST, {"env": released(1)})):
                speeds[name] += run_daemon(folder, config, stream, *span, every=1, **options)[0]
        speeds_table(speeds)
        rows = [(f"{a} / {b}", ratio(speeds[a], speeds[b])) for a, b in RATIOS]
        rows.append((f"memory: {FAST} / {STREAMS}", ratio(speeds[FAST], speeds[STREAMS], 2)))
        table(("per CPU second", "ratio"), rows)

        rows = []
        for name, (client, *_) in DAEMONS.items():
            config = {"kafka": kafka_config(broker, topic, client=client)}
            (first, _, last), _ = run_daemon(
                folder, config, stream, 40_000, 10**6, 9 * 10**6, 10**7
            )
            rows.append(
                (name, *(f"{s.per_cpu_second:,.0f} in {s.megabytes:.0f} MB" for s in (first, last)))
            )
        table(("events per CPU second", "first million", "tenth million"), rows)
