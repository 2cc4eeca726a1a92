"""`recalld peek`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recalld.cli.options import Brokers, ConfigPath, Encoding, Topics, configured, flags_of
from recalld.config.load import load_config
from recalld.config.settings import Config
from recalld.config.values import wall_clock
from recalld.errors import ConfigError, Failure
from recalld.ingest.records import Records
from recalld.serve.reports import peek as shown
from recalld.serve.reports import terminal
from recalld.serve.reports.trials import Settings
from recalld.sources.files.once import Files
from recalld.sources.sql.opening import newest_records


def peek(
    file: Annotated[
        Path | None, Argument(help="A file to read in place of Kafka and `sql`.")
    ] = None,
    config: ConfigPath = None,
    brokers: Brokers = None,
    topics: Topics = None,
    most: Annotated[int, Option("-n", min=1, max=500, help="Records for each topic.")] = 5,
    encoding: Encoding = "utf-8",
) -> None:
    """Show how a few records are read, or why they are refused. Changes nothing."""
    settings = configured(config, None, brokers, topics)
    if not (file or settings.kafka.topics or settings.sql):
        raise ConfigError("Give a file, --topic, or a config with `kafka.topics` or `sql`.")
    batch: list[Records] = []
    if file:
        pieces = Files([file], settings, encoding).poll(0).records
        batch = [each for each in pieces if each.values][:1]
    else:
        batch += newest_records(settings, max(most, shown.STUDIED))
        if settings.kafka.topics:
            from recalld.sources.kafka.outside import latest_records

            batch += latest_records(settings.kafka, most)
    lines, good = shown.peek(partial(_with, config, brokers, topics), batch, most, wall_clock())
    for line in lines:
        terminal.console().print(line, soft_wrap=True)
    if not good:
        raise Failure("None of these records can be counted." if lines else "There are no records.")


def _with(
    path: Path | None, brokers: str | None, topics: list[str] | None, settings: Settings
) -> Config:
    flags = dict(flags_of(None, brokers, topics))
    for key, value in settings.items():
        if key == "aliases":  # one may be to null, which as a flag would mean none
            flags[key,] = configured(path).aliases | value
        elif isinstance(value, dict):
            flags |= {(key, name): each for name, each in value.items()}
        else:
            flags[key,] = value
    return load_config(path, flags)
