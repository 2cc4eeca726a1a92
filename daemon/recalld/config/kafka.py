"""The `kafka` section."""

import re
import ssl
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, SecretStr, model_validator

from recalld.config.shape import Shape
from recalld.config.values import Section, Several
from recalld.errors import ConfigError
from recalld.names import show

# Exactly-once counting rests on these, so `options` may not change them.
_FIXED_OPTIONS = {
    "acks": "a dead letter must be kept before its offset moves",
    "auto_offset_reset": "use `kafka.start`",
    "bootstrap_servers": "use `kafka.bootstrap_servers`",
    "enable_auto_commit": "offsets are committed with the counts",
    "group_id": "use `kafka.group`",
    "group_protocol": "recalld uses the classic group protocol",
    "isolation_level": "only committed transactions are counted",
    "partition_assignment_strategy": "recalld rebalances eagerly",
}


REGISTRY_HEADERS = {
    "logicalCluster": "target-sr-cluster",
    "identityPoolId": "Confluent-Identity-Pool-Id",
}
"""What Confluent Cloud's brokers take as SASL extensions, its registry takes as these."""


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError(f"{show(name)} is no topic name: use letters, digits, '.', '_' and '-'")
    return name


def _broker(text: str) -> str:
    found = re.fullmatch(r"(?:\w+://)?(\[[0-9a-fA-F:]+\]|[\w.-]+)(?::([0-9]{1,5}))?", text)
    if not found:
        raise ValueError("a broker is written HOST:PORT")
    return f"{found[1]}:{found[2] or 9092}"


TopicName = Annotated[str, AfterValidator(_topic_name)]


class Topic(Shape):
    name: TopicName
    format: Literal["auto", "json", "avro", "protobuf", "json-schema"] = "auto"


class Tls(Section):
    ca: FilePath | None = None
    cert: FilePath | None = None
    key: FilePath | None = None
    key_password: SecretStr | None = None


def _tls_switch(value: object) -> object:
    return {"true": {}, "false": None}.get(str(value).lower(), value)


class Login(Section):
    """Under OAuth, `username` and `password` are the client's id and secret."""

    username: str | None = None
    password: SecretStr | None = None
    token_url: str | None = None
    token_file: FilePath | None = None
    scope: str | None = None
    # RFC 7628, section 3.1.
    extensions: dict[
        Annotated[str, Field(pattern="^[A-Za-z]+$")], Annotated[str, Field(pattern="^[ -~]+$")]
    ] = Field(default_factory=dict)


class Sasl(Login):
    mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"],
        BeforeValidator(lambda value: str(value).upper()),
    ]
    region: str | None = Field(default=None, pattern="^[a-z0-9-]+$")
    role_arn: str | None = None

    @property
    def spoken(self) -> str:
        """The mechanism on the wire."""
        return "OAUTHBEARER" if self.mechanism == "AWS_MSK_IAM" else self.mechanism

    @model_validator(mode="after")
    def _credentials(self) -> Self:
        oauth, msk = self.mechanism == "OAUTHBEARER", self.mechanism == "AWS_MSK_IAM"
        if self.extensions and (not oauth or "auth" in self.extensions):
            raise ValueError("`extensions` go with OAUTHBEARER, and none may be called `auth`")
        if msk != bool(self.region) or (self.role_arn and not msk):
            raise ValueError("AWS_MSK_IAM needs `region`, which like `role_arn` goes with no other")
        if msk:
            return self
        if oauth and not (self.token_url or self.token_file):
            raise ValueError("OAUTHBEARER needs `token_url` or `token_file`")
        if not (oauth and self.token_file) and not (self.username and self.password):
            raise ValueError(f"{self.mechanism} needs `username` and `password`")
        return self


class RegistrySettings(Login):
    url: SecretStr
    token: SecretStr | None = None
    tls: Tls = Tls()

    @model_validator(mode="after")
    def _credentials(self) -> Self:
        if sum(map(bool, (self.token, self.token_url, self.token_file))) > 1:
            raise ValueError("give only one of `token`, `token_url` and `token_file`")
        if self.token_url and not (self.username and self.password):
            raise ValueError("`token_url` needs `username` and `password`")
        if not self.extensions.keys() <= REGISTRY_HEADERS.keys():
            raise ValueError(f"`extensions` may hold {' and '.join(REGISTRY_HEADERS)}")
        return self


class Kafka(Section):
    bootstrap_servers: Several[Annotated[str, AfterValidator(_broker)]] = Field(
        default=("localhost:9092",), min_length=1
    )
    group: str = Field(default="recalld", min_length=1)
    topics: Several[
        Annotated[Topic, BeforeValidator(lambda v: v if isinstance(v, dict) else {"name": v})]
    ] = ()
    start: Literal["earliest", "latest"] = "earliest"
    client: Literal["kafka-python", "librdkafka"] = "kafka-python"
    options: dict[str, str] = Field(default_factory=dict, repr=False)
    tls: Annotated[Tls | None, BeforeValidator(_tls_switch)] = None
    sasl: Sasl | None = None
    schema_registry: Annotated[
        RegistrySettings | None, BeforeValidator(lambda v: {"url": v} if isinstance(v, str) else v)
    ] = None
    dead_letter_topic: TopicName | None = None
    review_topic: TopicName | None = None

    @property
    def topic_names(self) -> list[str]:
        return [topic.name for topic in self.topics]

    @property
    def request_bytes(self) -> int:
        """The most that the dead-letter producer sends at once, unless `options` says."""
        event_hubs = any(".servicebus." in each for each in self.bootstrap_servers)
        return 1_000_000 if event_hubs else 16 * 2**20

    @property
    def security_protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.topic_names)) < len(self.topics):
            raise ValueError("a topic is listed twice")
        for key in ("dead_letter_topic", "review_topic"):
            if getattr(self, key) in self.topic_names:
                raise ValueError(f"`{key}` cannot be a topic that recalld reads")
        for topic in self.topics:
            if topic.format not in ("auto", "json") and not self.schema_registry:
                raise ValueError(f"`format: {topic.format}` needs `schema_registry`")
        for key in self.options:
            if reason := _FIXED_OPTIONS.get(key.replace(".", "_")):
                raise ValueError(f"`options` cannot set {key}: {reason}")
        return self


def client_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.cert:
            password = tls.key_password.get_secret_value() if tls.key_password else ""
            context.load_cert_chain(tls.cert, tls.key, password)
    except OSError as error:
        raise ConfigError(
            f"tls: cannot load `ca`, `cert` and `key` ({error}). They must be PEM files, and "
            "`key` and `key_password` must belong to `cert`."
        ) from None
    return context
