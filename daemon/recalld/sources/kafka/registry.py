"""Reads records in Confluent's wire format, with schemas from a Schema Registry."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx

from recalld.config import kafka
from recalld.config.tls import client_context
from recalld.errors import ConfigError, Outage, Refusal, require_extra
from recalld.health import Health
from recalld.sources.kafka.client import TIMEOUT

Decoder = Callable[[bytes], object]

_UNKNOWN_SECONDS = 60
_MOST_UNKNOWN = 10_000
_SCHEMA_NOT_FOUND = range(40401, 40404)


def require_format(name: str) -> None:
    if module := {"avro": "fastavro", "protobuf": "google.protobuf"}.get(name):
        require_extra(name, module, f"Reading {name.title()}")


class Registry:
    """A schema never changes, so it is fetched once."""

    def __init__(self, settings: kafka.Registry, health: Health) -> None:
        self.awaited: int | None = None
        """The schema that could not be fetched. Until `retry` gets it, no other is asked for."""
        self._health = health
        self._decoders: dict[int, Decoder] = {}
        self._unknown: dict[int, tuple[float, str]] = {}
        self._problem = ""
        password = settings.password.get_secret_value() if settings.password else ""
        token = settings.token and settings.token.get_secret_value()
        try:
            url = httpx.URL(settings.url.get_secret_value())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https"):
            raise ConfigError("kafka.schema_registry.url: give an http:// or https:// URL.")
        self.name = f"the Schema Registry at {url.netloc.decode()}"
        self._http = httpx.Client(
            base_url=url,
            auth=(settings.username, password) if settings.username else None,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            verify=client_context(settings.tls),
            timeout=TIMEOUT,
        )

    def decode(self, value: bytes) -> object:
        """A row, or JSON still to be parsed. Raises Refusal or Outage."""
        if len(value) < 5:
            raise Refusal("malformed", "the record is too short to name a schema.")
        number = int.from_bytes(value[1:5])
        if number not in self._decoders:
            until, problem = self._unknown.get(number, (0, ""))
            if until > time.monotonic():
                raise Refusal("unknown_schema", problem)
            if self.awaited is not None:
                raise Outage("registry", self._problem)
            self._learn(number)
        try:
            return self._decoders[number](value[5:])
        except Exception as error:  # damaged bytes make these libraries raise almost anything
            problem = f"the record does not fit schema {number} ({type(error).__name__})."
            raise Refusal("malformed", problem) from None

    def lacks(self, value: bytes | None) -> bool:
        wire = value is not None and value.startswith(b"\0")
        return wire and int.from_bytes((value or b"")[1:5]) not in self._decoders

    def retry(self) -> None:
        if self.awaited is not None:
            with suppress(Outage):
                with suppress(Refusal):
                    self._learn(self.awaited)
                self.awaited = None
                self._health.report("registry", None)

    def check(self) -> None:
        self._get("schemas/types")

    def _learn(self, number: int) -> None:
        try:
            self._decoders[number] = self._fetch(f"schemas/ids/{number}")
        except (Outage, ConfigError) as error:
            self._problem = f"{error} Partitions that need it are paused."
            self.awaited = number
            raise Outage("registry", self._problem) from None
        except Exception as error:
            cause = (
                "does not have it" if isinstance(error, _NotFound) else "has no usable form of it"
            )
            problem = f"the record names schema {number}, and {self.name} {cause}."
            if len(self._unknown) > _MOST_UNKNOWN:
                self._unknown.clear()
            self._unknown[number] = time.monotonic() + _UNKNOWN_SECONDS, problem
            raise Refusal("unknown_schema", problem) from None

    def _fetch(self, path: str) -> Decoder:
        schema = self._get(path)
        kind = schema.get("schemaType", "AVRO").lower()
        if kind == "json":
            return bytes
        require_format(kind)
        if kind == "avro":
            from recalld.decoding.avro import avro_decoder

            return avro_decoder(list(self._with_references("", schema, "", {}).values()))
        from recalld.decoding.protobuf import protobuf_decoder

        query = "?format=serialized"
        return protobuf_decoder(self._with_references("", self._get(path + query), query, {}))

    def _with_references(
        self, name: str, schema: Any, query: str, found: dict[str, str]
    ) -> dict[str, str]:
        """Schemas by name, each after those that it refers to."""
        for other in schema.get("references") or ():
            if other["name"] not in found:
                path = f"subjects/{quote(other['subject'], safe='')}/versions/{other['version']}"
                self._with_references(other["name"], self._get(path + query), query, found)
        found[name] = schema["schema"]
        return found

    def _get(self, path: str) -> Any:
        try:
            reply = self._http.get(path)
            if reply.status_code in (401, 403):
                raise Outage("registry", f"The credentials were refused by {self.name}.")
            # A bare 404 may be a proxy's, and must not cost a record.
            if reply.status_code == 404 and reply.json().get("error_code") in _SCHEMA_NOT_FOUND:
                raise _NotFound
            return reply.raise_for_status().json()
        except (httpx.HTTPError, ValueError, AttributeError):
            raise Outage("registry", f"Cannot get an answer from {self.name}.") from None


class _NotFound(Exception):
    pass
