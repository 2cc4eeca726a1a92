"""Every kind of source that the daemon can read. To add one, write its file and name it here."""

from collections.abc import Callable, Iterable

from recalld.sources import demo
from recalld.sources.files import follow
from recalld.sources.http import inbox
from recalld.sources.kafka import review_topic
from recalld.sources.kafka import source as kafka
from recalld.sources.source import Opening, Source
from recalld.sources.sql import opening as sql

SOURCES: tuple[Callable[[Opening], Iterable[Source]], ...] = (
    follow.opened,
    kafka.opened,
    review_topic.opened,
    sql.opened,
    inbox.opened,
    demo.opened,
)
"""Each gives the sources of its kind that the config and flags ask for."""
