"""The routes that only read."""

import threading
from collections.abc import Callable
from pathlib import Path

from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from recalld.exporter.exposition import Exposition
from recalld.health import Health
from recalld.pipeline.loop import Loop
from recalld.replies import has_token, json_reply
from recalld.summary.scores import detail, overview

_PAGE = Path(__file__).with_name("page")
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'"
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

Endpoint = Callable[[Request], Response]


class Routes:
    def __init__(
        self, loop: Loop, health: Health, token: SecretStr | None, simulated: bool
    ) -> None:
        self._loop = loop
        self._health = health
        self._token = token
        self._simulated = simulated
        # Scrapes that pile up would each hold a copy of the counts, and starve the loop.
        self._one_at_a_time = threading.Lock()

    def all(self) -> list[BaseRoute]:
        return [
            Route("/", self._guarded(self._page)),
            Route("/metrics", self._guarded(self._metrics)),
            Route("/v1/scores", self._guarded(self._scores)),
            Route("/healthz", self._healthz),
            Route("/readyz", self._readyz),
            Mount("/page", StaticFiles(directory=_PAGE)),
        ]

    def _guarded(self, endpoint: Endpoint) -> Endpoint:
        def guarded(request: Request) -> Response:
            if self._token and not has_token(request, self._token):
                challenge = {"WWW-Authenticate": 'Basic realm="recalld"'}
                return PlainTextResponse("Send `http.read_token`.\n", 401, challenge)
            return endpoint(request)

        return guarded

    def _page(self, request: Request) -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _POLICY})

    def _metrics(self, request: Request) -> Response:
        with self._one_at_a_time:
            exposition = Exposition(self._loop.journal.board.config.metrics)
            # Until the store has been read, zeros would look like counters that were reset.
            if self._loop.journal.loaded:
                view = self._loop.view()
                exposition.add_scores(view)
                exposition.add_progress(view)
            exposition.add_health(self._health)
            return Response(exposition.text(), media_type=_TEXT_FORMAT)

    def _scores(self, request: Request) -> Response:
        asked = request.query_params
        with self._one_at_a_time:
            view = self._loop.view(with_slices="model" in asked)
            window = asked.get("window") or next(iter(view.sums))
            if window not in view.sums:
                return json_reply({"error": f"The windows are {', '.join(view.sums)}."}, 404)
            data = overview(view, window)
            data |= {"simulated": self._simulated, "problems": self._health.unready()}
            if model := asked.get("model"):
                if not any(each["model"] == model for each in data["models"]):
                    return json_reply({"error": "There is no such model."}, 404)
                data["detail"] = detail(view, model, window, asked.get("class"))
        return json_reply(data, headers={"Cache-Control": "no-store"})

    async def _healthz(self, request: Request) -> Response:
        if self._health.alive():
            return PlainTextResponse("ok\n")
        return PlainTextResponse("The loop has not turned for five minutes.\n", 503)

    async def _readyz(self, request: Request) -> Response:
        problems = self._health.unready()
        return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)
