"""Runs a batch of events through the join, and says what to store."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recalld.config.settings import Config
from recalld.config.values import MINUTE
from recalld.errors import Refusal
from recalld.events.event import Events, concatenate
from recalld.events.records import Uncounted
from recalld.join.entry import Answer, Changes, Entry, Prediction, decode, encode, key_of
from recalld.join.matcher import Matcher
from recalld.parsing.combinations import Combinations

_GRACE = 5 * MINUTE


class Joined(NamedTuple):
    events: Events
    changes: Changes | None
    ledger: Mapping[tuple[str, ...], float]
    uncounted: Uncounted


class Joiner:
    """Holds no state that matters, so a batch whose commit fails can be joined again.

    `live` is False over files, where a half with no time takes the other half's.
    """

    def __init__(self, config: Config, kinds: Combinations, live: bool) -> None:
        self._config = config
        self._combinations = kinds
        self._live = live
        self.sample_ids: dict[str, str] = {}
        """An id that each half has waited under."""

    def join(
        self,
        events: Events,
        fetch: Callable[[Sequence[bytes]], dict[bytes, bytes]],
        now: int,
        waiting: float,
    ) -> Joined:
        has_id = np.not_equal(events.column("id"), np.array(None))
        whole, events = events.take(~has_id), events.take(has_id)
        whole.id = whole.timed = whole.origin = None
        ids = events.column("id").tolist()
        keys = list(map(key_of, ids))
        stored = fetch(sorted(set(keys)))
        entries = {key: decode(body) for key, body in stored.items()}
        matcher, origins = (
            Matcher(self._config, self._combinations),
            events.column("origin").tolist(),
        )
        uncounted = self._past_the_cap(events, keys, origins, stored, waiting)
        untimed = ~events.column("timed") & (not self._live)
        scores, weights = (_optional(events, name) for name in ("score", "weight"))
        columns = (column.tolist() for column in (events.code, events.time, untimed))
        for key, name, origin, score, weight, code, time, loose in zip(
            keys, ids, origins, scores, weights, *columns, strict=True
        ):
            if origin in uncounted and uncounted[origin].reason == "too_many_waiting":
                continue
            model, answer, prediction, segments, positive = events.kinds[code]
            entry = entries.get(key)
            if entry is None:
                entry = entries[key] = Entry()
                self.sample_ids["prediction" if answer is None else "answer"] = name
            if prediction is not None:
                score = score if positive else None
                new = Prediction(
                    model, prediction, time, None, score, weight, segments, False, loose
                )
                matcher.predict(key, entry, new)
            if answer is not None:
                matcher.answer(entry, Answer(model, answer, time, False, weight, loose))
            if entry.predictions and entry.answers and (refusal := matcher.pair(key, entry)):
                uncounted.setdefault(origin, refusal)
        # A half that is old when it is read may be a backfill, with its other half close behind.
        soonest = now + min(_GRACE, self._config.longest_horizon) if self._live else 0
        changes = Changes([], [], [])
        for key in sorted(entries):
            body, was = encode(entries[key]), stored.get(key)
            if was is None:
                changes.added.append((key, max(soonest, matcher.due(entries[key])), body))
            elif body != was:
                changes.changed.append((key, max(soonest, matcher.due(entries[key])), body, was))
        joined = concatenate([whole, matcher.events()])
        return Joined(joined, changes, matcher.ledger, dict(uncounted))

    def expire(self, due: Mapping[bytes, bytes], watermark: int) -> Joined:
        """Every record from before `watermark` must have been committed."""
        matcher, changes = Matcher(self._config, self._combinations), Changes([], [], [])
        for key, was in due.items():
            entry = decode(was)
            matcher.expire(key, entry, watermark)
            if entry.predictions or entry.answers:
                changes.changed.append(
                    (key, max(watermark, matcher.due(entry)), encode(entry), was)
                )
            else:
                changes.removed.append((key, was))
        return Joined(matcher.events(), changes, matcher.ledger, {})

    def _past_the_cap(
        self,
        events: Events,
        keys: list[bytes],
        origins: list[int],
        stored: Mapping[bytes, bytes],
        waiting: float,
    ) -> dict[int, Refusal]:
        """Refuse the records that would start to wait when there is no room."""
        cap = self._config.limits.waiting
        if waiting + len(keys) <= cap:
            return {}
        refusal = Refusal(
            "too_many_waiting",
            f"`limits.waiting` ({cap:,}) halves are waiting already. Raise it, or shorten "
            "`join.horizon`.",
        )
        known, refused = set(stored), {}
        for key, origin, code in zip(keys, origins, events.code.tolist(), strict=True):
            if key not in known and None in events.kinds[code][1:3]:
                if waiting >= cap:
                    refused[origin] = refusal
                    continue
                waiting += 1
            known.add(key)
        return refused


def _optional(events: Events, name: str) -> list[float | None]:
    return [value if value == value else None for value in events.column(name).tolist()]
