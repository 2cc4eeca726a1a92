"""The config's `sql` sources. SQLAlchemy is slow to load, so only a team that has one pays."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from recalld.config.settings import Config
from recalld.config.shape import Sql
from recalld.ingest.records import Records
from recalld.sources.source import Opening, Source

if TYPE_CHECKING:
    from recalld.sources.sql.database import Database


def database_for(config: Config, settings: Sql) -> "Database":
    from recalld.sources.sql.database import Database

    return Database(settings, config)


def opened(opening: Opening) -> Iterator[Source]:
    for settings in opening.config.sql:
        from recalld.sources.sql.source import SqlSource

        yield SqlSource(database_for(opening.config, settings), opening.store, opening.health)


def every_record(config: Config) -> Iterator[Records]:
    """Each source's rows, once."""
    for settings in config.sql:
        with closing(database_for(config, settings)) as database, database.reading() as reading:
            done = 0
            for rows in reading.every_row():
                yield database.records(rows, reading.cursor, done)
                done += len(rows)


def newest_records(config: Config, most: int) -> Iterator[Records]:
    for settings in config.sql:
        with (
            closing(database_for(config, settings)) as database,
            database.reading(for_counting=False) as reading,
        ):
            yield database.records(reading.newest(most), reading.cursor)


def checked(config: Config, settings: Sql) -> str:
    """What `check` says of a source. Raises Failure."""
    from recalld.sources.sql.scan import null_warning

    with closing(database_for(config, settings)) as database, database.reading() as reading:
        if not reading.cursor:
            return f"{database.name} can be read. To poll it, give `cursor`."
        text = f"{database.name} can be read, up to {reading.cursor} {reading.greatest()}."
        return text + (f"\n{null_warning(database, nulls)}" if (nulls := reading.nulls()) else "")
