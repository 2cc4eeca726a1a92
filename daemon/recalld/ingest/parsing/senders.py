"""Holds the records that a team's token posts to its own models."""

from contextlib import suppress

import numpy as np

from recalld.errors import Refusal
from recalld.ingest.decoding.rows import Column
from recalld.ingest.event import Events
from recalld.ingest.records import Sender, Uncounted
from recalld.names import is_among, plain_name, show
from recalld.wrappers import untagged


def model_named(value: object) -> str:
    """Empty for none, or for what is no name."""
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
