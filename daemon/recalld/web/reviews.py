"""The queue of picks, and what the review screen asks."""

from contextlib import closing
from typing import Any

from starlette.responses import Response

from recalld.errors import ConfigError
from recalld.events.ledger import Stat
from recalld.join.entry import decode, keys_of
from recalld.names import in_order, nearest, show
from recalld.pipeline.loop import Loop
from recalld.spreadsheets import as_csv
from recalld.store.opening import open_store
from recalld.summary.picks import flat, label_studio_task
from recalld.web.questions import Asked, NotFound

_MOST = 10_000
_OFFERED = 200
"""The screen passes over those that were skipped, and takes one of the next few at random."""
_SAVE_AS = {
    "Content-Disposition": 'attachment; filename="reviews.csv"',
    "Cache-Control": "no-store",
}


class Reviews:
    def __init__(self, loop: Loop, state: str) -> None:
        self._loop, self._state = loop, state

    def queue(self, asked: Asked) -> object:
        form, limit = asked.get("format") or "json", asked.get("limit") or str(_MOST)
        if form not in ("json", "csv", "label-studio"):
            raise ConfigError(f"format: {show(form)} is not json, csv or label-studio.")
        if not (limit.isdecimal() and len(limit) < 10 and 0 < int(limit) <= _MOST):
            raise ConfigError(f"limit: {show(limit)} is not a number from 1 to {_MOST:,}.")
        picks = self._open(self._picker(asked) if asked.get("model") else None, int(limit))
        if form == "csv":
            body = as_csv(list(map(flat, picks)), first=("id", "model", "time"))
            return Response(body, headers=_SAVE_AS, media_type="text/csv")
        return list(map(label_studio_task, picks)) if form == "label-studio" else picks

    def screen(self, asked: Asked) -> dict[str, Any]:
        model = self._picker(asked)
        view = self._loop.view([model])
        settings = view.config.model(model)
        seen = {*view.classes(model), *view.predicted_classes(model)}
        if settings.is_scored(*seen):
            seen |= {settings.positive_class, settings.negative_class or settings.positive_class}
        return {
            "model": model,
            "picks": self._open(model, _OFFERED),
            "open": view.ledger.of(Stat.OPEN_PICKS, model),
            "classes": settings.classes or sorted(seen, key=in_order),
            "closed": bool(settings.classes),
            "multilabel": settings.multilabel,
            "asks_name": view.config.names_reviewers,
            "needs_name": bool(settings.join and settings.join.vote),
        }

    def prediction(self, asked: Asked) -> dict[str, Any]:
        """It is told only once the pick has an answer, since it sways people."""
        model, [key] = self._picker(asked), keys_of([asked.get("id") or ""])
        with closing(open_store(self._state, "read")) as store:
            body = store.halves([key]).get(key)
        scale = self._loop.journal.board.config.model(model).score_scale
        for each in reversed(decode(body).predictions if body else []):
            if each.model == model and each.counted:
                score = None if each.score is None else scale.sent(each.score)
                return {"prediction": each.value, "score": score}
        raise NotFound("That pick has no answer.")

    def _open(self, model: str | None, most: int) -> list[dict[str, Any]]:
        with closing(open_store(self._state, "read")) as store:
            return [pick.listed() for pick in store.picks.open(model, min(most, _MOST))]

    def _picker(self, asked: Asked) -> str:
        board, model = self._loop.journal.board, asked.get("model") or ""
        known = board.every_name | board.config.models.keys()
        if model not in known and model != "default":
            raise NotFound(f"There is no model {show(model)}.{nearest(model, known)}")
        if (picker := board.config.picker_of(model)) is None:
            raise NotFound(f"The model {show(model)} has no `review` in the config.")
        return picker
