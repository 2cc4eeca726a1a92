"""Takes some ids out of all that is stored. Counts stay."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, starmap
from typing import Any, cast

import numpy as np
from msgspec.structs import replace as replaced

from recalld.config.teams import overlap
from recalld.counts.delta import Delta
from recalld.daemon.annotations import Annotation
from recalld.daemon.loop import Loop
from recalld.daemon.repairs import alone, commit_mended
from recalld.errors import ConfigError, Refusal
from recalld.ingest.features import id_hash
from recalld.join.entry import Answer, Prediction, Timers, keys_of, without
from recalld.names import id_name, is_among, show, shown_id
from recalld.sources.http.inbox import KeptReply
from recalld.state.store.codec import StoredModel, Unreadable, pack, unpack
from recalld.state.store.store import Store

MOST_IDS = 10_000
_ROWS_AT_ONCE = 64
_SHORTEST_IN_TEXT = 4
"""A shorter id cannot be told from a class or a number in a sentence."""
_ERASED = "(erased)"


def erase(
    loop: Loop, ids: Sequence[str], models: tuple[str, ...] | None, for_real: bool
) -> dict[str, int]:
    """How many things of each kind name them. `models` are the only patterns that it may touch.

    Call on the loop's thread. Raises Failure.
    """
    erasure = _Erasure(loop, ids, models, for_real)
    return alone(loop, erasure.run) if for_real else erasure.run()


class _Erasure:
    def __init__(
        self, loop: Loop, ids: Sequence[str], models: tuple[str, ...] | None, for_real: bool
    ) -> None:
        if not 0 < len(ids) <= MOST_IDS:
            raise ConfigError(f"Give from 1 to {MOST_IDS:,} ids.")
        try:  # one of several parts is given as it is shown
            names = {id_name(each) for text in ids for each in (text, text.split(", "))}
        except Refusal as refusal:
            raise ConfigError(str(refusal)) from None
        self._names = sorted(filter(None, names))
        if not self._names:
            raise ConfigError("The ids are empty.")
        self._loop = loop
        self._models = models
        self._for_real = for_real
        self._shown = set(map(shown_id, self._names))
        spellings = {each for name in self._shown for each in (name, show(name)[1:-1])}
        long = [re.escape(each) for each in spellings if len(each) >= _SHORTEST_IN_TEXT]
        quoted = [re.escape(show(each)) for each in self._shown]
        self._in_text = re.compile(rf"(?<!\w)(?:{'|'.join([*long, *quoted])})(?!\w)")

    def run(self) -> dict[str, int]:
        loop = self._loop
        found = Counter[str]()
        state, store = loop.journal.state, loop.journal.store
        names = _with_rows(self._names, store)
        mending = loop.batches.joiner.mending(state.plan, state.ledger)
        keys = keys_of(names)
        changes = mending.erase(store.halves(keys), self._is_own)
        found["ids in the join"] = len(changes.changed) + len(changes.removed)
        found["picks"] = store.picks.count(mending.output.picks.closed)
        delta = Delta(
            plan=replaced(state.plan, erased_at=max(loop.now(), state.plan.erased_at + 1))
        )
        hashes = list(map(id_hash, names))
        with state.holding() as models:
            # A model leaves memory only once it has no example and no sample.
            for name in (each for each in sorted(models.held) if is_among(each, self._models)):
                own = models.get(name)
                if own.examples.kept or len(own.sample.rows):
                    stored = own.stored()
                    if (kept := self._without(stored, hashes, found)) is not stored:
                        delta.replaced[name] = pack(kept)
        delta.erased_notes = [
            note.digest
            for note in state.snapshot.notes
            if self._in_text.search(f"{note.place} {note.message}")
            and is_among(note.model, self._models)
        ]
        found["refused records"] = len(delta.erased_notes)
        if self._for_real:
            store.change_halves(changes)
            gone = set(keys) - store.halves(keys).keys()
            for page in store.pages("timers"):
                store.change_halves(without(map(Timers._make, page), gone))
            self._erase_texts(store)
            commit_mended(loop, delta, mending)
        return dict(found)

    def _is_own(self, half: Prediction | Answer) -> bool:
        if isinstance(half, Answer) and not half.model:
            return self._models in (None, half.serves)
        return is_among(half.model, self._models)

    def _without(self, stored: StoredModel, hashes: list[int], found: Counter[str]) -> StoredModel:
        examples = [
            each
            for each in stored.examples
            if each.id not in self._shown
            and (each.id or "").rpartition(" row ")[0] not in self._shown
        ]
        rows = stored.sample.rows
        own = np.frombuffer(
            b"".join(each[4:8] for each in rows.column("features").tolist()), np.int32
        )
        is_gone = np.isin(own, hashes)
        found["examples"] += len(stored.examples) - len(examples)
        found["sampled rows of features"] += int(is_gone.sum())
        if len(examples) == len(stored.examples) and not is_gone.any():
            return stored
        return replace(stored, examples=examples, sample=stored.sample.only(rows.take(~is_gone)))

    def _erase_texts(self, store: Store) -> None:
        """Erases from the replies that are kept for a repeated post, and from waiting messages."""
        for key, _, body in (row for page in store.pages("receipts") for row in page):
            if self._is_own_receipt(bytes(body)) and (new := self._rewritten(bytes(body))):
                store.put_receipt(key, new)
        if new := self._rewritten(store.lock_outbox()):
            store.put_outbox(new)

    def _is_own_receipt(self, body: bytes) -> bool:
        """A reply to a token that is no team's may quote anyone's record."""
        with suppress(Unreadable):
            return is_among(unpack(body, Annotation).model, self._models)
        with suppress(Unreadable):
            serves = unpack(body, KeptReply).serves
            return any(starmap(overlap, product(serves or ["*"], self._models or ["*"])))
        return False

    def _rewritten(self, body: bytes) -> bytes | None:
        with suppress(Unreadable):  # the outbox may be empty
            was = unpack(body, cast(type[Any], Any))
            return pack(now) if (now := self._blanked(was)) != was else None
        return None

    def _blanked(self, value: Any) -> Any:
        """An alert's labels say which alert it is and whose, so they stay."""
        if isinstance(value, str):
            return _ERASED if value in self._names else self._in_text.sub(_ERASED, value)
        if isinstance(value, list):
            return list(map(self._blanked, value))
        if not isinstance(value, dict):
            return value
        if "labels" in value and not is_among(value["labels"].get("model", ""), self._models):
            return value
        return {k: v if k == "labels" else self._blanked(v) for k, v in value.items()}


def _with_rows(names: list[str], store: Store) -> list[str]:
    """The ids, with those of their further rows where a record held several predictions."""
    found = list(names)
    first = 1
    while names:
        rows = {
            name: [f"{name}\0{n}" for n in range(first, first + _ROWS_AT_ONCE)] for name in names
        }
        found += (each for own in rows.values() for each in own)
        names = [name for name, own in rows.items() if store.halves(keys_of(own))]
        first += _ROWS_AT_ONCE
    return found
