"""What recalld needs of a Kafka client. Adapters raise ClientError, and none of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from recalld.config.kafka import Kafka
from recalld.errors import Outage
from recalld.ingest.records import Records

Partition = tuple[str, int]

TIMEOUT = 4
"""Seconds to wait for the cluster to answer a question."""
SESSION_MS = 10_000
HEARTBEAT_MS = 1000
METADATA_MS = 5000
POLL_RECORDS = 2000


class ClientError(Exception):
    pass


@dataclass(kw_only=True)
class Fetched(Records):
    where: Callable[[int], tuple[Partition, int]]
    """A record's partition and offset."""


def place_of(where: Callable[[int], tuple[Partition, int]]) -> Callable[[int], str]:
    def place(at: int) -> str:
        (topic, number), offset = where(at)
        return f"{topic}[{number}] offset {offset}"

    return place


class TopicInfo(NamedTuple):
    id: str
    """Empty on a broker older than 2.8."""
    has_leader: dict[int, bool]


class Letter(NamedTuple):
    """A record to be sent."""

    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Admin(Protocol):
    def topics(self, names: Sequence[str]) -> dict[str, TopicInfo]:
        """Describes those of these topics that exist."""

    def offsets(
        self, partitions: Iterable[Partition], at: Literal["first", "end"] | int
    ) -> dict[Partition, int]:
        """Each partition's first offset, its end, or its first offset at a time.

        `end` is past open transactions too. At a time, it is -1 if no record is that late.
        """

    def close(self) -> None: ...


class Consumer(Protocol):
    disturbed: bool
    """Partitions or offsets changed under it. All that it gave since `assignment` is suspect."""

    def assignment(self) -> set[Partition] | None:
        """Its partitions, or None while it is joining the group. Clears `disturbed`."""

    def start(self, offsets: Mapping[Partition, int]) -> None:
        """Read these partitions from these offsets, and no others."""

    def poll(self, wait: float) -> list[Fetched]: ...

    def positions(self) -> dict[Partition, int]:
        """The offset after all that `poll` gave, and after any transaction markers there."""

    def publish(self, offsets: Mapping[Partition, int]) -> None:
        """Tell the group, for lag tools. Does not wait, and may fail unseen."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        """Wait until all are acknowledged. Returns the indexes of any in a batch too large."""

    def close(self) -> None: ...


class ClientLibrary(NamedTuple):
    """The three classes that adapt one Kafka client."""

    admin: Callable[[Kafka], Admin]
    consumer: Callable[[Kafka, bool], Consumer]
    """Its second argument says whether to join the group."""
    producer: Callable[[Kafka], Producer]


def explain(settings: Kafka, error: ClientError, part: str = "kafka") -> Outage:
    """One steady message for each cause, however the client words it."""
    text = str(error).lower()
    where = f"Kafka at {','.join(settings.bootstrap_servers)}"
    if "oauth token" in text:
        message = f"Cannot get an OAuth token for {where}. Check `kafka.sasl`."
    elif "verif" in text and ("certificate" in text or "ssl" in text):
        message = (
            f"The certificate of {where} is not trusted, or is for another host name. "
            "Check `kafka.tls.ca`."
        )
    elif "certificate" in text:
        message = f"{where} refused the client certificate. Check `kafka.tls.cert` and `key`."
    elif "authentication fail" in text or "saslauthentication" in text or "mechanism" in text:
        message = f"{where} refused the user name, password or mechanism. Check `kafka.sasl`."
    elif "authorization" in text:
        message = f"{where} denies access. recalld needs Read on its topics and on its group."
    elif part == "consumer":
        message = f"Cannot read from {where}: {str(error)[:100]}"
    else:
        message = (
            f"Cannot reach {where}. Check the address, the broker's advertised listeners, and "
            "whether it needs `kafka.tls` or `kafka.sasl`."
        )
    return Outage(part, message)
