"""Ways round faults in kafka-python 3.0.13."""

import logging
from collections import deque
from typing import Any

from kafka.net.compat import KafkaNetClient
from kafka.record.default_records import DefaultRecordBatch

from recalld.logs import log


class _Complaints(logging.Handler):
    """A wrong password or certificate surfaces only as a time-out. The cause is in the log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.recent: deque[tuple[float, str]] = deque(maxlen=30)

    def emit(self, record: logging.LogRecord) -> None:
        self.recent.append((record.created, self.format(record)))
        log.debug("kafka-python: %s", record.getMessage())


complaints = _Complaints()
logging.getLogger("kafka").addHandler(complaints)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


def network(**given: object) -> Any:
    """It takes `allow_auto_create_topics`, but does not hand it on."""
    made = KafkaNetClient(**given)
    made.cluster.config["allow_auto_create_topics"] = False
    return made


class _Forgiving(bytearray):
    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return _Forgiving(found) if isinstance(at, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


_read_strictly = DefaultRecordBatch._read_msg


def _read_record(batch: Any) -> Any:
    """A header whose name is not UTF-8 would else fail every poll, for ever."""
    try:
        return _read_strictly(batch)
    except UnicodeDecodeError:
        batch._buffer = _Forgiving(batch._buffer)
        return _read_strictly(batch)


DefaultRecordBatch._read_msg = _read_record
