"""The queue of picks, and what the review screen asks."""

from collections.abc import Iterable
from contextlib import closing
from heapq import nsmallest
from operator import attrgetter
from typing import Any

from starlette.responses import Response

from recalld.access import Grant
from recalld.daemon.loop import Loop
from recalld.errors import ConfigError
from recalld.ingest.ledger import Stat
from recalld.join.entry import Answer, decode, keys_of, not_withdrawn
from recalld.names import ABSTAINED, OTHER, in_order, nearest, plain_name, show, some
from recalld.serve.questions import Asked, NotFound
from recalld.serve.spreadsheets import as_csv
from recalld.state.store.opening import open_store
from recalld.state.store.picks import Pick
from recalld.state.store.store import Store

_MOST = 10_000
_OFFERED = 200
"""The screen passes over those that were skipped, and takes one of the next few at random."""
_SAVE_AS = {
    "Content-Disposition": 'attachment; filename="reviews.csv"',
    "Cache-Control": "no-store",
}


class Reviews:
    def __init__(self, loop: Loop, state: str) -> None:
        self._loop = loop
        self._state = state

    def queue(self, asked: Asked, grant: Grant) -> object:
        form = asked.get("format") or "json"
        limit = asked.get("limit") or str(_MOST)
        if form not in ("json", "csv", "label-studio"):
            raise ConfigError(f"format: {show(form)} is not json, csv or label-studio.")
        if not (limit.isdecimal() and len(limit) < 10 and 0 < int(limit) <= _MOST):
            raise ConfigError(f"limit: {show(limit)} is not a number from 1 to {_MOST:,}.")
        models: Iterable[str | None] = [None]
        if asked.get("model"):
            models = [self._picker(asked, grant)]
        elif grant.models is not None:
            models = [each for each in self._loop.journal.state.every_name if grant.sees(each)]
        picks = self._open(models, int(limit))
        if form == "csv":
            body = as_csv(list(map(flat, picks)), first=("id", "model", "time"))
            return Response(body, headers=_SAVE_AS, media_type="text/csv")
        return list(map(label_studio_task, picks)) if form == "label-studio" else picks

    def screen(self, asked: Asked, grant: Grant) -> dict[str, Any]:
        model = self._picker(asked, grant)
        view = self._loop.view([model])
        settings = view.config.model(model)
        seen = {*view.classes(model), *view.predicted_classes(model)} - {OTHER, ABSTAINED}
        if settings.is_scored(*seen):
            seen |= {settings.positive_class, settings.negative_class or settings.positive_class}
        picks, is_all = self._for_reviewer(model, asked.get("reviewer") or "")
        return {
            "model": model,
            "picks": picks,
            "open": len(picks) if is_all else view.ledger.of(Stat.OPEN_PICKS, model),
            "classes": settings.classes or sorted(seen, key=in_order),
            "closed": bool(settings.classes),
            "multilabel": settings.multilabel,
            "asks_name": view.config.names_reviewers,
            "needs_name": bool(settings.join and settings.join.vote),
        }

    def prediction(self, asked: Asked, grant: Grant) -> dict[str, Any]:
        """What the model predicted for a pick. It sways people, so it waits for their answer."""
        model = self._picker(asked, grant)
        [key] = keys_of([asked.get("id") or ""])
        with closing(open_store(self._state, "read")) as store:
            body = store.halves([key]).get(key)
        scale = self._loop.journal.state.config.model(model).score_scale
        for each in reversed(decode(body).predictions if body else []):
            if each.model == model and each.counted:
                score = None if each.score is None else scale.sent(each.score)
                return {"prediction": each.value, "score": score}
        raise NotFound("That pick has no answer.")

    def _open(self, models: Iterable[str | None], most: int) -> list[dict[str, Any]]:
        with closing(open_store(self._state, "read")) as store:
            picks = (pick for model in models for pick in self._in_time(store, model, most))
            return [pick.listed() for pick in nsmallest(most, picks, key=attrgetter("key"))]

    def _for_reviewer(self, model: str, name: str) -> tuple[list[dict[str, Any]], bool]:
        """Some picks that this person has not answered, and whether those are all of them."""
        who = Answer("", "", 0, reviewer=plain_name(name)).who
        config = self._loop.journal.state.config
        join = config.model(model).join
        most = _MOST if join and join.vote else _OFFERED
        with closing(open_store(self._state, "read")) as store:
            picks = self._in_time(store, model, most)
            is_all = len(picks) < most
            if join and join.vote:
                bodies = store.halves([each.key for each in picks])
                done = {
                    k
                    for k, body in bodies.items()
                    if any(a.who == who for a in not_withdrawn(decode(body).answers))
                }
                picks = [each for each in picks if each.key not in done]
        return [each.listed() for each in picks[:_OFFERED]], is_all and len(picks) <= _OFFERED

    def _in_time(self, store: Store, model: str | None, most: int) -> list[Pick]:
        """An answer to a pick that is past its horizon would not count."""
        config = self._loop.journal.state.config
        now = self._loop.now()

        def since(name: str | None) -> int:
            join = config.model(name).join if name else None
            return now - (join.horizon if join else config.longest_horizon or now)

        return [p for p in store.picks.open(model, most, since(model)) if p.time >= since(p.model)]

    def _picker(self, asked: Asked, grant: Grant) -> str:
        state = self._loop.journal.state
        model = asked.get("model") or ""
        known = set(filter(grant.sees, state.every_name | state.config.named))
        if model not in known and not (model == "default" and grant.sees(model)):
            raise NotFound(f"There is no model {show(model)}.{nearest(model, known)}")
        if (picker := state.config.picker_of(model)) is None or not grant.sees(picker):
            others = sorted(each for each in known if state.config.model(each).review)
            hint = f" These have one: {some(others)}." if others else ""
            raise NotFound(f"The model {show(model)} has no `review` in the config.{hint}")
        return picker


def flat(listed: dict[str, Any]) -> dict[str, Any]:
    """A pick as a row of a sheet, in which `answer` is to be filled in."""
    first = {key: listed[key] for key in ("id", "model", "time")}
    return {**first, **listed["show"], "link": listed["link"], "answer": None}


def label_studio_task(listed: dict[str, Any]) -> dict[str, Any]:
    """Label Studio wants every key that its template names, so a missing value is empty."""
    # Its flat exports overwrite `id`.
    own = {"id": listed["id"], "recalld_id": listed["id"], "recalld_model": listed["model"]}
    own["link"] = listed["link"]
    return {"data": {key: text or "" for key, text in (listed["show"] | own).items()}}
