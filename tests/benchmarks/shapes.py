"""What other records and settings cost, with librdkafka, whose own cost hides least."""

from collections import defaultdict

from tests.benchmarks.events import NESTED, NESTED_FIELDS, Stream
from tests.benchmarks.measure import ROUNDS, ratio, spread, table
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
    speeds, scrapes = defaultdict(list), []
    for number in range(ROUNDS):
        # Sent anew each round, so that the events are still in the shortest window.
        (own := folder / str(number)).mkdir()
        with Broker(own) as broker:
            topics = {}
            for name, (stream, config) in shapes.items():
                if stream not in topics:
                    topics[stream] = broker.topic()
                    broker.send(topics[stream], stream)
                kafka = kafka_config(broker, topics[stream], client="librdkafka")
                speed, seen = run_daemon(own, config | {"kafka": kafka}, stream, 10**5, stream.size)
                speeds[name] += speed
        scrapes.append(max(seen))
    flat = speeds["flat fields, one model"]
    rows = [
        (name, spread([s[0] for s in each]), ratio(each, flat), spread([s[2] for s in each]))
        for name, each in speeds.items()
    ]
    table(("", "events per CPU second", "of flat", "peak MB"), rows)
    seconds, series = zip(*scrapes, strict=True)
    print(f"A scrape of 200 models at full load: {spread(seconds, 1)} s, {spread(series)} series.")
