"""Reads each model's records by its own settings, and refuses those that a token may not send."""

from collections.abc import Callable
from contextlib import suppress
from math import isinf

import numpy as np

from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import DEFAULT_MODEL, Events
from recalld.ingest.parsing.numbers import number
from recalld.ingest.records import Column, Sender, Uncounted
from recalld.names import is_among, plain_name, show
from recalld.wrappers import untagged


def model_named(value: object) -> str:
    """The model that a refused record names. Empty for none, or for what is no name."""
    with suppress(Refusal):
        return (plain_name(value) or "")[:1000]
    return ""


def refuse_others_models(models: Column, sender: Sender, uncounted: Uncounted) -> None:
    """Before anything is read by their settings, which a message could give away."""
    for at, given in enumerate(map(untagged, models)):
        for name in map(model_named, given if isinstance(given, list) else [given]):
            if name and not is_among(name, sender.models):
                uncounted.setdefault(at, forbidden(name))


def hold_to_sender(events: Events, sender: Sender, faults: Uncounted) -> None:
    for code in np.unique(events.code[events.code >= 0]).tolist():
        if events.combinations[code].prediction is not None and not sender.may_predict:
            refusal = Refusal("forbidden", "this token may review, but may not post predictions.")
            faults |= dict.fromkeys(np.flatnonzero(events.code == code).tolist(), refusal)
    if sender.models is not None:
        events.serves = np.empty(len(events), object)
        events.serves.fill(sender.models)


def forbidden(model: str) -> Refusal:
    return Refusal("forbidden", f"the model {show(model)} is not one of this token's `models`.")


Asks = Callable[[Model], object]
Asking = bool | list[bool]
"""For all records alike, or for each."""


class Readers:
    """The settings by which each record of a batch is read. One record may name several models."""

    def __init__(self, config: Config, models: Column | None, sender: Sender | None) -> None:
        self._config = config
        self._serves = sender.models if sender else None
        self._names = _names_in(models) if config.models and models else [("",)]
        self._distinct = set(self._names)

    def asking(self, asks: Asks, of_answers: bool = False) -> Asking:
        """Which records are for a model whose settings pass the test; or one answer for all.

        With `of_answers`, a record that names no model may be for any model that joins.
        """
        config = self._config
        unnamed = of_answers and any(map(asks, config.joining(self._serves)))
        found = {
            names: any(asks(config.model(n or DEFAULT_MODEL)) or (unnamed and not n) for n in names)
            for names in self._distinct
        }
        if len(alike := set(found.values())) == 1:
            return alike.pop()
        return list(map(found.__getitem__, self._names))


def holds_for(asking: Asking, at: int) -> bool:
    return asking if isinstance(asking, bool) else asking[at]


def chosen(asking: Asking, own: Column | None, other: Column | None) -> Column | None:
    """`own` for the records that ask, and `other` for the rest."""
    if isinstance(asking, bool):
        return own if asking else other
    if own is None and other is None:
        return None
    nothing = [None] * len(asking)
    rows = zip(asking, own or nothing, other or nothing, strict=True)
    return [first if asks else second for asks, first, second in rows]


def _names_in(models: Column) -> list[tuple[str, ...]]:
    plain = {m: (model_named(m),) for m in {m for m in models if type(m) is str}}
    return [plain[m] if type(m) is str else _names(untagged(m)) for m in models]


def _names(given: object) -> tuple[str, ...]:
    return tuple(map(model_named, given)) if isinstance(given, list) else (model_named(given),)


_NA = "NA"


class NotAvailable:
    """Remembers which columns have held words, so that a run of nothing but NA is read alike."""

    def __init__(self) -> None:
        self._words: dict[str, bool] = {"model": True}

    def blank(self, columns: dict[str, Column], readers: Readers) -> None:
        for name, column in columns.items():
            if self._words.get(name) or _NA not in column:
                continue
            if others := {str(value) for value in column if value} - {_NA}:
                self._words[name] = any(map(_is_word, others))
            # With nothing to go by, a segment is more likely North America than unknown.
            if not self._words.get(name, name.startswith("segment")):
                is_class = name in ("answer", "prediction") and readers.asking(_has_it, True)
                blanked = [None if value == _NA else value for value in column]
                columns[name] = chosen(is_class, column, blanked) or blanked


def _has_it(settings: Model) -> bool:
    return _NA in settings.classes or _NA in settings.aliases


def _is_word(text: str) -> bool:
    return isinf(number(text)) and text.strip().upper() not in ("TRUE", "FALSE", "T", "F")
