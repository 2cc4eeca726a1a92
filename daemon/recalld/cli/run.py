"""`recalld run`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recalld import __version__
from recalld.cli.options import Brokers, ConfigPath, Listen, StateName, Topics, flags_of
from recalld.config.load import load_alone
from recalld.errors import ConfigError
from recalld.logs import log, start_logging


def run(
    config: ConfigPath = None,
    listen: Listen = None,
    state: StateName = None,
    brokers: Brokers = None,
    topics: Topics = None,
    files: Annotated[
        list[Path] | None, Option("--file", help="A growing JSON Lines file to follow.")
    ] = None,
) -> None:
    """Count events from Kafka, a table, HTTP or a file, and serve the scores."""
    from recalld.cli.daemon import Daemon

    flags = flags_of(state, brokers, topics, listen)
    settings = load_alone(config, flags)
    start_logging(settings.log.format, settings.log.level)
    if not (settings.kafka.topics or settings.sql or settings.http.ingest or files):
        raise ConfigError(
            "There is nothing to read. Give --topic or --file, or set `kafka.topics`, `sql` or "
            "`http.ingest` in a config. To look around first, try `recalld demo`."
        )
    followed = list(dict.fromkeys(path.absolute() for path in files or ()))
    with Daemon(settings, config and config.absolute(), flags, followed) as daemon:
        log.info("recalld %s is serving on %s", __version__, daemon.url)
        daemon.run()
    log.info("Stopped.")
