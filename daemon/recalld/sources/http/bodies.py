"""The body of a post to `/v1/events` as records."""

from email.message import Message

import webencodings

from recalld.config.settings import Config
from recalld.errors import Failure
from recalld.ingest.records import Records
from recalld.names import show
from recalld.sources.files.frames import frame_or_records
from recalld.sources.files.tables import known_columns, table_records
from recalld.sources.files.text import PIECE, decoded

MOST_RECORDS = 100_000
_TABLES = ("text/csv", "application/csv", "text/tab-separated-values")


class Declined(Exception):
    """Nothing of the request is counted, unless `status` is 503: then it may be."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def media_type(content_type: str) -> Message:
    (kind := Message())["content-type"] = content_type
    return kind


def check_count(records: int) -> None:
    if records > MOST_RECORDS:
        raise Declined(413, f"A request may hold {MOST_RECORDS:,} records at most.")


def records_in(body: bytes, content_type: str, config: Config) -> Records:
    """Raises Declined."""
    kind = media_type(content_type)
    values = list[object]()
    times = list[int]()
    mixed = False
    is_table = kind.get_content_type() in _TABLES
    encoding = kind.get_content_charset("utf-8") if is_table else "utf-8"
    if not webencodings.lookup(encoding):
        raise Declined(415, f"The charset {show(encoding)} is unknown.")
    text = decoded((body[at : at + PIECE] for at in range(0, len(body), PIECE)), encoding)
    if is_table:
        pieces = table_records("the body,", text, known_columns(config), config.limits)
    else:
        pieces = frame_or_records("the body,", text, config)
    try:
        for records in pieces:
            values += records.values
            times += records.times() if records.times else ()
            mixed = records.mixed
            check_count(len(values))
    except (Failure, UnicodeError) as failure:
        raise Declined(400, f"Nothing was counted: {failure}") from None
    return Records(
        values, str, times=(lambda: times) if times else None, all_text=is_table, mixed=mixed
    )
