"""The kinds of value that settings are made of."""

import difflib
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from recalld.config.expressions import path
from recalld.errors import ConfigError, Refusal
from recalld.names import class_name, counted, show

EVER = 2**62
"""Later than any time."""
# Every time and duration in recalld is a whole number of milliseconds.
SECOND = 1000
MINUTE = 60_000
HOUR = 3_600_000
DAY = 86_400_000

_UNITS = {
    name: size
    for size, names in {
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
    }.items()
    for name in names.split()
}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?) *([a-z]+) *"
_LONGEST_LAST = 10_000_000


def wall_clock() -> int:
    return time.time_ns() // 10**6


class Section(BaseModel):
    """A mapping in the config. An unknown key is an error that names the nearest valid one."""

    model_config = ConfigDict(
        defer_build=True, frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in valid:
                [nearest] = difflib.get_close_matches(str(key).lower(), valid, n=1, cutoff=0)
                raise ValueError(f"unknown key {show(key)}. The nearest valid key is `{nearest}`")
        # A key with nothing after it keeps its default; a bare `join:` turns the join on.
        return {
            key: {} if value is None else value
            for key, value in given.items()
            if value is not None or key == "join"
        }


class Invalid(ConfigError):
    """A setting is wrong. `keys` are the way to it in the config."""

    def __init__(self, message: str, keys: Sequence[str | int]) -> None:
        super().__init__(message)
        self.keys = keys


_S = TypeVar("_S", bound=Section)


def validated(kind: type[_S], given: object) -> _S:
    """Raises Invalid."""
    try:
        return kind.model_validate(given)
    except ValidationError as invalid:
        # Pydantic's own text quotes the input, which may be a secret.
        error = invalid.errors()[0]
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error["loc"])[1:]
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if error["type"] in ("model_type", "dict_type"):
            problem = "should be a mapping of `key: value`"
        unknown = re.findall(r"^unknown key '(.*?)'", problem)
        raise Invalid(
            f"{key and key + ': '}{problem.rstrip('.')}.", [*error["loc"], *unknown]
        ) from None


def milliseconds(text: object) -> int:
    """
    >>> milliseconds("1h30m"), milliseconds("14 days")
    (5400000, 1209600000)
    """
    spelling = str(text).strip()
    parts = re.findall(_AMOUNT, spelling.lower())
    if (
        not re.fullmatch(f"(?:{_AMOUNT})+", spelling.lower())
        or any(unit not in _UNITS for _, unit in parts)
        or spelling.endswith("M")  # months or minutes?
    ):
        raise ValueError(f"{show(text)} is not a duration. Write it like 30s, 5m, 1h or 14d")
    length = round(sum(float(amount) * _UNITS[unit] for amount, unit in parts))
    if not SECOND <= length <= 3660 * DAY:
        raise ValueError(f"{show(text)} is not between a second and ten years")
    return length


def in_words(length: float) -> str:
    """
    >>> in_words(90 * MINUTE), in_words(3 * DAY)
    ('90 minutes', '3 days')
    """
    units = {"day": DAY, "hour": HOUR, "minute": MINUTE}
    name = next((name for name, size in units.items() if length >= 2 * size), "second")
    return counted(length / units.get(name, SECOND), name)


class Window(NamedTuple):
    """A span of time, or a number of pairs. `all` has neither."""

    name: str
    span: int = 0
    last: int = 0


def window(text: object) -> Window:
    name = str(text).replace(" ", "")
    if name.lower() == "all":
        return Window("all")
    if count := re.fullmatch(r"last_?([0-9]+)", name.lower()):
        if not 0 < int(count[1]) <= _LONGEST_LAST:
            raise ValueError(f"{show(text)}: `lastN` holds from 1 to {_LONGEST_LAST:,} pairs")
        return Window(f"last{int(count[1])}", last=int(count[1]))
    return Window(name.lower(), span=milliseconds(text))


def address(text: object) -> tuple[str, int]:
    """
    >>> address("[::1]:80"), address(":9721"), address("9721")
    (('::1', 80), ('0.0.0.0', 9721), ('127.0.0.1', 9721))
    """
    host, colon, port = str(text).strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise ValueError(f"{show(text)} is not HOST:PORT")
    return host.strip("[]") or ("0.0.0.0" if colon else "127.0.0.1"), int(port)


def _class(value: object) -> str:
    try:
        name = class_name(value)
    except Refusal as refusal:
        raise ValueError(str(refusal)) from None
    if name is None:
        raise ValueError("a class cannot be empty, null or NaN")
    return name


def _share(value: object) -> object:
    if isinstance(value, str) and value.endswith("%"):
        return float(value[:-1]) / 100
    return value


def switch(value: object) -> object:
    """A section may be turned on with its defaults, or off."""
    word = str(value).lower()
    return (
        {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value
    )


def listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def comma_separated(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return listed(value)


_T = TypeVar("_T")
Several = Annotated[tuple[_T, ...], BeforeValidator(comma_separated)]
Paths = Annotated[
    tuple[Annotated[str, AfterValidator(path)], ...], BeforeValidator(listed), Field(min_length=1)
]
Duration = Annotated[int, BeforeValidator(milliseconds)]
ClassName = Annotated[str, BeforeValidator(_class)]
Share = Annotated[float, BeforeValidator(_share)]


FIRST_DAYS = {"excel": datetime(1899, 12, 30), "days": datetime(1970, 1, 1)}
"""What each format that counts days counts them from."""
_SAMPLE = datetime(2025, 11, 23, 14, 35, 46, tzinfo=UTC)


def time_zone(name: object) -> ZoneInfo:
    spelt = str(name).strip()
    try:
        return ZoneInfo("UTC" if spelt.upper() in ("UTC", "Z") else spelt)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{show(name)} is no time zone. Write it like Europe/Berlin") from None


def _format(pattern: str) -> str:
    """A pattern must give back the day and hour that it wrote."""
    if pattern.lower() in FIRST_DAYS:
        return pattern.lower()
    try:
        read = datetime.strptime(_SAMPLE.strftime(pattern), pattern)
    except (ValueError, re.error):
        read = datetime.min
    if read.date() != _SAMPLE.date() or read.hour not in (0, _SAMPLE.hour):
        raise ValueError(
            f"{show(pattern)} does not give a whole date and time. Write `excel`, `days`, or a "
            "strptime pattern such as '%d/%m/%Y %H:%M' or '%m/%d/%y %I:%M %p'"
        )
    return pattern


Zone = Annotated[ZoneInfo, PlainValidator(time_zone)]


class Times(Section):
    format: Annotated[str, AfterValidator(_format)] | None = None
    zone: Zone | None = None
    """Of the times that name none."""


class History(Section):
    keep: Duration = 400 * DAY
    hours: Duration = 35 * DAY
    """How long before hours are rolled up to days."""
    timezone: Zone = ZoneInfo("UTC")
