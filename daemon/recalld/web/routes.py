"""The routes that only read."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import SecretStr
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from recalld.config.settings import REVIEWS, Http
from recalld.errors import ConfigError, Failure, Refusal
from recalld.exporter.exposition import Exposition
from recalld.health import Health
from recalld.logs import Once
from recalld.pipeline.loop import Loop
from recalld.replies import has_token, json_reply
from recalld.sources.http.otlp import PATHS
from recalld.summary.shapes import Overview
from recalld.web.questions import Asked, NotFound, Questions
from recalld.web.reviews import Reviews
from recalld.web.scrapes import Scrapes

_PAGE = Path(__file__).with_name("page")
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'"

Endpoint = Callable[[Request], Awaitable[Response]]


class Routes:
    def __init__(self, loop: Loop, health: Health, http: Http, state: str, simulated: bool) -> None:
        self._loop = loop
        self._health = health
        self._readers = [http.read_token] if http.read_token else []
        self._reviewers = [token for token in (http.read_token, http.token) if token]
        """Picks hold users' content, so any token that is set guards them."""
        self._reviews = Reviews(loop, state)
        self._simulated = simulated
        self._questions = Questions(loop, state)
        self._warnings = Once()
        self._shed: list[str] = []

    def all(self) -> list[BaseRoute]:
        return [
            Route("/", self._guarded(partial(self._page, "index.html"))),
            Route("/metrics", self._guarded(Scrapes(self._exposition).get)),
            Route("/v1/scores", self._in_turn(self._scores)),
            Route("/v1/history", self._in_turn(self._questions.history)),
            Route("/v1/breaches", self._in_turn(self._questions.breaches)),
            Route("/v1/compare", self._in_turn(self._questions.compare)),
            Route("/page/periods", self._in_turn(self._questions.periods)),
            Route(REVIEWS, self._in_turn(self._reviews.queue, self._reviewers)),
            Route("/page/reviews", self._in_turn(self._reviews.screen, self._reviewers)),
            Route("/page/prediction", self._in_turn(self._reviews.prediction, self._reviewers)),
            Route("/review", self._guarded(partial(self._page, "review.html"))),
            *(Route(p, self._no_ingest, methods=["POST"]) for p in (REVIEWS, "/v1/events", *PATHS)),
            Route("/healthz", self._healthz),
            Route("/readyz", self._readyz),
            Mount("/page", StaticFiles(directory=_PAGE)),
        ]

    def _guarded(self, endpoint: Endpoint, tokens: Sequence[SecretStr] = ()) -> Endpoint:
        tokens = tokens or self._readers

        async def guarded(request: Request) -> Response:
            if tokens and not any(has_token(request, token) for token in tokens):
                if not self._readers:
                    return PlainTextResponse(
                        "Send `http.token`.\n", 401, {"WWW-Authenticate": "Bearer"}
                    )
                challenge = {"WWW-Authenticate": 'Basic realm="recalld"'}
                return PlainTextResponse("Send `http.read_token`.\n", 401, challenge)
            return await endpoint(request)

        return guarded

    def _in_turn(
        self, work: Callable[[Asked], object], tokens: Sequence[SecretStr] = ()
    ) -> Endpoint:
        """Requests that pile up hold no thread, and one whose client has gone costs nothing."""
        one_at_a_time = asyncio.Lock()

        def reply(asked: Asked) -> Response:
            try:
                found = work(asked)
                if isinstance(found, Response):
                    return found
                return json_reply(found, headers={"Cache-Control": "no-store"})
            except (Failure, Refusal) as failure:
                status = {NotFound: 404, ConfigError: 400, Refusal: 400}.get(type(failure), 503)
                return json_reply({"error": str(failure)}, status)

        async def in_turn(request: Request) -> Response:
            async with one_at_a_time:
                if await request.is_disconnected():
                    return Response(status_code=499)
                return await run_in_threadpool(reply, dict(request.query_params))

        return self._guarded(in_turn, tokens)

    async def _page(self, name: str, request: Request) -> Response:
        return FileResponse(_PAGE / name, headers={"Content-Security-Policy": _POLICY})

    def _exposition(self, go_on: Callable[[], None]) -> Exposition:
        go_on()
        exposition = Exposition(self._loop.journal.board.config.metrics)
        # Until the store has been read, zeros would look like counters that were reset.
        if self._loop.journal.loaded:
            exposition.add_scores(self._loop.view(), live=True, go_on=go_on)
        exposition.add_health(self._health)
        self._shed = exposition.shed
        if exposition.shed:
            self._warnings.warn(len(exposition.shed), exposition.why_shed())
        return exposition

    def _scores(self, asked: Asked) -> Overview:
        data = self._questions.scores(asked)
        data["simulated"], data["problems"] = self._simulated, self._health.unready()
        if self._shed:
            data["limits_reached"].append("metrics.max_series")
        return data

    async def _no_ingest(self, request: Request) -> Response:
        return json_reply(
            {"error": "Ingest is off. Set `http: {ingest: true}` in the config."}, 404
        )

    async def _healthz(self, request: Request) -> Response:
        if self._health.alive():
            return PlainTextResponse("ok\n")
        return PlainTextResponse("The loop has not turned for five minutes.\n", 503)

    async def _readyz(self, request: Request) -> Response:
        problems = self._health.unready()
        return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)
