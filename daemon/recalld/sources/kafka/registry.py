"""Reads records in Confluent's wire format, with schemas from a Schema Registry."""

import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx

from recalld.config import kafka
from recalld.config.kafka import client_context
from recalld.errors import ConfigError, Outage, Refusal, require_extra
from recalld.health import Health
from recalld.ingest.decoding.json_rows import framed
from recalld.ingest.records import Decoder, Frame, Records
from recalld.sources.kafka.client import TIMEOUT, ClientError
from recalld.sources.kafka.oauth import forget_token, oauth_token

SchemaName = tuple[str, str]

_UNKNOWN_SECONDS = 60
_MOST_UNKNOWN = 10_000
_SCHEMA_NOT_FOUND = range(40401, 40404)


def require_format(name: str) -> None:
    if module := {"avro": "fastavro", "protobuf": "google.protobuf"}.get(name):
        require_extra(name, module, f"Reading {name.title()}")


class Registry:
    """A schema never changes, so it is fetched once."""

    def __init__(self, settings: kafka.RegistrySettings, health: Health) -> None:
        self.awaited: SchemaName | None = None
        """The schema that could not be fetched. Until `retry` gets it, no other is asked for."""
        self._health = health
        self._decoders: dict[SchemaName, Decoder] = {}
        self._unknown: dict[SchemaName, tuple[float, str]] = {}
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
        self._settings = settings
        self._oauth = bool(settings.token_url or settings.token_file)
        headers = {kafka.REGISTRY_HEADERS[name]: text for name, text in settings.extensions.items()}
        self._http = httpx.Client(
            base_url=url,
            auth=(settings.username, password) if settings.username and not self._oauth else None,
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            verify=client_context(settings.tls),
            timeout=TIMEOUT,
        )

    def decode(self, frame: Frame, most_rows: int) -> object:
        """A row, or JSON still to be parsed. Raises Refusal or Outage."""
        if (name := frame[:2]) not in self._decoders:
            until, problem = self._unknown.get(name, (0, ""))
            if until > time.monotonic():
                raise Refusal("unknown_schema", problem)
            if self.awaited is not None:
                raise Outage("registry", self._problem)
            self._learn(name)
        try:
            return self._decoders[name](frame.body, frame.message, most_rows)
        except Refusal:
            raise
        except Exception as error:  # damaged bytes make these libraries raise almost anything
            problem = f"the record does not fit schema {frame.schema} ({type(error).__name__})."
            raise Refusal("malformed", problem) from None

    def lacks(self, records: Records, at: int) -> bool:
        """Whether a record, or its key, needs a schema that has not been fetched."""
        headers = (records.headers and records.headers(at)) or ()
        value = records.values[at]
        key = records.key and records.key(at)
        with suppress(Refusal):
            frames = value and framed(value, headers), key and framed(key, headers, "key")
            return any(isinstance(f, Frame) and f[:2] not in self._decoders for f in frames)
        return False

    def retry(self) -> None:
        if self.awaited is not None:
            with suppress(Outage):
                with suppress(Refusal):
                    self._learn(self.awaited)
                self.awaited = None
                self._health.report("registry", None)

    def check(self) -> None:
        self._reply("schemas/types", probing=True)

    def _learn(self, name: SchemaName) -> None:
        try:
            self._decoders[name] = self._fetch(*name)
        except (Outage, ConfigError) as error:
            self._problem = f"{error} Partitions that need it are paused."
            self.awaited = name
            raise Outage("registry", self._problem) from None
        except Exception as error:
            cause = (
                "does not have it" if isinstance(error, _NoSchema) else "has no usable form of it"
            )
            problem = f"the record names schema {name[1]}, and {self.name} {cause}."
            if len(self._unknown) > _MOST_UNKNOWN:
                self._unknown.clear()
            self._unknown[name] = time.monotonic() + _UNKNOWN_SECONDS, problem
            raise Refusal("unknown_schema", problem) from None

    def _fetch(self, kind: str, number: str) -> Decoder:
        if kind not in ("guid", "globalId") and int(number) >= 2**31:
            raise _NoSchema  # ids are signed, and a registry fails in its own way at such a one
        root, apicurio, _ = str(self._http.base_url).partition("/apis/")
        if kind == "globalId" and apicurio:
            # Its Confluent-compatible API goes by content ids, which are other numbers.
            reply = self._reply(f"{root}/apis/registry/v2/ids/globalIds/{number}?dereference=true")
            form = _form_of(reply.text)
            schemas = {"": reply.text}
        else:
            path = f"schemas/{'guids' if kind == 'guid' else 'ids'}/{number}"
            schema = self._get(path)
            form = schema.get("schemaType", "AVRO").lower()
            query = "&format=serialized" if form == "protobuf" else ""
            schema = self._get(f"{path}?{query[1:]}") if query else schema
            schemas = (
                {}
                if form == "json"
                else self._with_references("", schema, f"?deleted=true{query}", {})
            )
        if form == "json":
            return lambda body, message, most_rows: body
        require_format(form)
        if form == "avro":
            from recalld.ingest.decoding.avro import avro_decoder

            return avro_decoder(list(schemas.values()))
        from recalld.ingest.decoding.protobuf import protobuf_decoder

        return protobuf_decoder(schemas)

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
            return self._reply(path).json()
        except ValueError:
            raise Outage("registry", f"Cannot get an answer from {self.name}.") from None

    def _reply(self, path: str, probing: bool = False) -> httpx.Response:
        try:
            reply = self._http.get(path, headers=self._bearer())
            if reply.status_code in (401, 403):
                forget_token(self._settings)
                raise Outage("registry", f"The credentials were refused by {self.name}.")
            if reply.status_code == 404 and not probing:
                if not _says_not_found(reply):
                    self._confirm_absence(path)
                raise _NoSchema
            return reply.raise_for_status()
        except httpx.HTTPError:
            raise Outage("registry", f"Cannot get an answer from {self.name}.") from None

    def _confirm_absence(self, path: str) -> None:
        """A bare 404 may be a proxy's, and must not cost a record. Raises Outage if so."""
        try:
            is_registry = isinstance(self._reply("schemas/types", probing=True).json(), list)
        except ValueError:
            is_registry = False
        # It may have come back between the two questions.
        if not is_registry or self._http.get(path, headers=self._bearer()).status_code != 404:
            raise Outage("registry", f"Cannot get an answer from {self.name}.")

    def _bearer(self) -> dict[str, str]:
        if not self._oauth:
            return {}
        try:
            token, _ = oauth_token(self._settings, self._settings.tls)
        except ClientError:
            raise Outage("registry", f"Cannot get an OAuth token for {self.name}.") from None
        return {"Authorization": f"Bearer {token}"}


class _NoSchema(Exception):
    pass


def _says_not_found(reply: httpx.Response) -> bool:
    with suppress(ValueError, AttributeError):
        body = reply.json()
        names = ("ArtifactNotFoundException", "ContentNotFoundException")
        return body.get("error_code") in _SCHEMA_NOT_FOUND or body.get("name") in names
    return False


def _form_of(schema: str) -> str:
    """Apicurio gives a schema by its global id without saying what kind it is.

    >>> [_form_of(s) for s in ('syntax = "proto3";', '{"type": "object"}', '{"type": "record"}')]
    ['protobuf', 'json', 'avro']
    """
    try:
        parsed = json.loads(schema)
    except ValueError:
        return "protobuf"
    is_avro = isinstance(parsed, list | str) or (
        isinstance(parsed, dict)
        and parsed.get("type") in ("record", "map")
        and "$schema" not in parsed
    )
    return "avro" if is_avro else "json"
