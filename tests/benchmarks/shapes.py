"""What other records and settings cost, with librdkafka, whose own cost hides least."""

from collections import defaultdict

from tests.benchmarks.events import NESTED, NESTED_FIELDS, Stream
from tests.benchmarks.measure import ROUNDS, middle, spread, table
from tests.benchmarks.rivals import run_daemon
from tests.support.broker import Broker
from tests.support.daemon import kafka_config

SEGMENTS = {name: name for name in ("version", "country", "device")}


def main(folder):
    plain = Stream(2_500_000)
    # The last is long enough to hold a whole period between scrapes.
    shapes = {
        "flat fields, one model": (plain, {}),
        "nested fields": (Stream(2_000_000, shape=NESTED), {"fields": NESTED_FIELDS}),
        "windows ten times as long": (plain, {"windows": ["50m", "10h", "240h"]}),
        "a score and three segments": (
            Stream(1_500_000, rich=True),
            {"positive": "fraud", "segments": SEGMENTS},
        ),
        "200 models of 10 classes": (Stream(7_000_000, models=200, classes=10), {}),
    }
    speeds, topics = defaultdict(list), {}
    with Broker(folder) as broker:
        for stream, _ in shapes.values():
            if stream not in topics:
                topics[stream] = broker.topic()
                broker.send(topics[stream], stream)
        for _ in range(ROUNDS):
            for name, (stream, config) in shapes.items():
                config = config | {
                    "kafka": kafka_config(broker, topics[stream], client="librdkafka")
                }
                speed, scrapes = run_daemon(folder, config, stream, 100_000, stream.size)
                speeds[name] += speed
    flat = middle(speeds["flat fields, one model"])
    rows = [
        (
            name,
            spread([s[0] for s in each]),
            f"{middle(each)[0] / flat[0]:.2f}",
            f"{middle(each)[2]:.0f}",
        )
        for name, each in speeds.items()
    ]
    table(("", "events per CPU second", "of flat", "peak MB"), rows)
    print(
        "The slowest scrape of 200 models under that load: {:.1f} s for {:,} series.".format(
            *max(scrapes)
        )
    )
