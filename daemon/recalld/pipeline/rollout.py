"""Replicas get a new config one after another. Until then, each counts by the newest.

What one does not gather, such as a new segment, could never be made up for.
"""

from typing import Any

from recalld.config.load import parse_config
from recalld.config.model import Model
from recalld.config.settings import Config, Origin
from recalld.config.shape import Shape
from recalld.errors import ConfigError
from recalld.logs import log
from recalld.store.codec import pack, unpack

_SHARED = {"models", *Model.model_fields, *Shape.model_fields}
"""No password or token is among them."""
_SWITCHES = ("join", "review", "examples")
_VALUES = ("positive", "baseline", "threshold", "top_k", "judges", "abstain")


def settings_of(config: Config) -> bytes:
    return pack({key: value for key, value in config.origin.given.items() if key in _SHARED})


def to_count_by(own: Config, newest: bytes) -> Config:
    """A config that only leaves things out is not followed, so a wrong one does no harm."""
    if not newest or newest == settings_of(own):
        return own
    given = {key: value for key, value in own.origin.given.items() if key not in _SHARED}
    try:
        theirs = parse_config(given | unpack(newest, dict[str, Any]))
    except ConfigError as error:
        log.warning("Another replica's newer config cannot be used here, so reload this: %s", error)
        return own
    keys = {"", *own.models, *theirs.models}
    if _gathered(theirs, keys) <= _gathered(own, keys):
        return own
    log.warning(
        "Another replica has a newer config. Until this one is reloaded, it counts by that."
    )
    return theirs.made_from(Origin(theirs.origin.given, own.origin.claims))


def _gathered(config: Config, keys: set[str]) -> set[tuple[str, ...]]:
    found: set[tuple[str, ...]] = {(field,) for field, paths in config.fields if paths}
    for key in keys:
        model = config.model(key)
        found |= {(key, "segment", name) for name in model.segments}
        found |= {(key, "class", name) for name in (*model.classes, *model.aliases)}
        found |= {(key, name) for name in _SWITCHES if getattr(model, name)}
        found |= {(key, name, repr(value)) for name in _VALUES if (value := getattr(model, name))}
    return found
