"""`recalld demo`."""

import threading
import time
from contextlib import closing, suppress

from rich.live import Live

from recalld.cli.options import Brokers, Listen, Topics, flags_of
from recalld.config.kafka import Kafka
from recalld.config.load import load_config
from recalld.config.serving import Http
from recalld.config.values import wall_clock
from recalld.daemon.loop import Loop
from recalld.errors import ConfigError
from recalld.serve.reports import terminal
from recalld.serve.reports.scores import glance
from recalld.sources.demo import CONFIG, Simulation
from recalld.sources.kafka.client import ClientError, Letter, explain
from recalld.sources.kafka.cluster import client_for


def demo(listen: Listen = None, brokers: Brokers = None, topics: Topics = None) -> None:
    """Run on a simulated stream whose recall drops. With --topic, send it to Kafka instead."""
    from recalld.cli.daemon import Daemon

    flags = flags_of(None, brokers, topics, listen)
    config = load_config(CONFIG, flags)
    screen = terminal.console()
    if brokers and not topics:
        raise ConfigError("--brokers needs --topic, to send the simulated stream to.")
    if topics:
        _produce(config.kafka)
        return
    if config.listen[0] in ("127.0.0.1", "localhost", "::1"):  # so that the review screen works
        config = config.model_copy(update={"http": Http(ingest=True)})
    with Daemon(config, CONFIG, flags, [], simulated=True) as daemon:
        screen.print(
            "Everything here is simulated. In 15 seconds, `fraud` loses recall for a minute."
        )
        screen.print(f"Status page: {daemon.url}/   Metrics: {daemon.url}/metrics   Stop: Ctrl-C\n")
        with Live(console=screen, auto_refresh=False) as live:
            threading.Thread(target=_show, args=(daemon.loop, live), daemon=True).start()
            daemon.run()


def _show(loop: Loop, live: Live) -> None:
    while True:
        time.sleep(1 if live.console.is_terminal else 3)
        if live.console.is_terminal:
            live.update(glance(loop.view(), "1m"), refresh=True)
        else:
            live.console.print(glance(loop.view(), "1m"), "")


def _produce(kafka: Kafka) -> None:
    simulation = Simulation(wall_clock())
    topic = kafka.topic_names[0]
    print(f"Sending a simulated stream to the topic {topic}.", flush=True)
    try:
        with closing(client_for(kafka).producer(kafka)) as producer, suppress(KeyboardInterrupt):
            while True:
                producer.send(
                    topic, [Letter(None, value) for value in simulation.until(wall_clock())]
                )
                time.sleep(0.2)
    except ClientError as error:
        raise explain(kafka, error) from None
