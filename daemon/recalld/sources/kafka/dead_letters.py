"""Sends refused records on, with their bytes, place and reason."""

from collections.abc import Sequence
from functools import partial

from recalld.config.kafka import Kafka
from recalld.errors import Outage
from recalld.ingest.records import Refused
from recalld.logs import log
from recalld.sources.kafka.client import ClientError, Fetched, Letter, Producer
from recalld.sources.kafka.cluster import client_for


class DeadLetters:
    def __init__(self, settings: Kafka, topic: str) -> None:
        self._settings = settings
        self._topic = topic
        self._producer: Producer | None = None

    def send(self, refused: Sequence[Refused]) -> None:
        """Returns once Kafka has them all. Raises Outage."""
        try:
            self._producer = self._producer or client_for(self._settings).producer(self._settings)
            send = partial(self._producer.send, self._topic)
            # The broker refuses a whole batch for one large record, so each is tried again alone.
            for at in send(list(map(_letter, refused))):
                # One that cannot fit must not stop its partition. Its place leads to its bytes.
                stub = Letter(None, b"", [*_about(refused[at]), _LEFT_OUT])
                if send([_letter(refused[at])]) and send([stub]):
                    raise ClientError("even the headers are too large")
        except ClientError as error:
            log.debug("Dead letters: %s", error)
            self.close()
            raise Outage(
                "dead_letters",
                f"Cannot write to the dead-letter topic {self._topic}, so reading waits. "
                "Check that it exists, and that recalld may write to it.",
            ) from None

    def close(self) -> None:
        if self._producer:
            self._producer.close()
        self._producer = None


_LEFT_OUT = ("recalld.left_out", b"too large")


def _letter(refused: Refused) -> Letter:
    records, at = refused.records, refused.at
    own = (records.headers and records.headers(at)) or ()
    return Letter(
        records.key(at) if records.key else None, records.values[at], [*own, *_about(refused)]
    )


def _about(refused: Refused) -> list[tuple[str, bytes | None]]:
    assert isinstance(refused.records, Fetched)
    (topic, partition), offset = refused.records.where(refused.at)
    facts = {"topic": topic, "partition": partition, "offset": offset}
    facts |= {"reason": refused.refusal.reason, "message": refused.refusal}
    return [(f"recalld.{name}", str(fact).encode(errors="replace")) for name, fact in facts.items()]
