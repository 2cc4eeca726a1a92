"""The table of routes, but for those through which a source takes records."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from recalld.access import FOR_DETAILS, Endpoint, Grant, Right, json_reply
from recalld.analysis.summary.shapes import Overview
from recalld.config.settings import REVIEWS
from recalld.daemon.loop import Loop
from recalld.errors import Failure, Refusal
from recalld.health import Health
from recalld.ingest.parsing.times import iso
from recalld.logs import Once
from recalld.serve.exporter.exposition import Exposition
from recalld.serve.manage import Manage
from recalld.serve.questions import (
    ANSWERS,
    Asked,
    Questions,
    status_of,
    view_for,
)
from recalld.serve.reviews import Reviews
from recalld.serve.scrapes import Scrapes
from recalld.sources.http.otlp import PATHS

PAGE = Path(__file__).with_name("page")
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'"


class Routes:
    def __init__(self, loop: Loop, health: Health, state: str, simulated: bool) -> None:
        self._loop = loop
        self._health = health
        self._simulated = simulated
        self._reviews = Reviews(loop, state)
        self._questions = Questions(loop)
        self._warnings = Once()
        self._shed: list[str] = []

    def all(self) -> list[Endpoint]:
        questions = self._questions
        reviews = self._reviews
        posted = (REVIEWS, "/v1/events", *PATHS)
        return [
            Endpoint("/", Right.PAGE, partial(self._page, "index.html")),
            Endpoint("/review", Right.PAGE, partial(self._page, "review.html")),
            Endpoint("/metrics", Right.READ, Scrapes(self._exposition, self._own_metrics).get),
            Endpoint("/v1/scores", Right.READ, _in_turn(self._scores)),
            *(
                Endpoint(f"/v1/{name}", Right.READ, _in_turn(partial(questions.answer, name)))
                for name in ANSWERS
            ),
            Endpoint("/v1/compare", Right.READ, _in_turn(questions.compare)),
            Endpoint("/page/periods", Right.READ, _in_turn(questions.periods)),
            Endpoint("/page/features", Right.READ, _in_turn(questions.features)),
            Endpoint(REVIEWS, Right.QUEUE, _in_turn(reviews.queue)),
            Endpoint("/page/reviews", Right.QUEUE, _in_turn(reviews.screen)),
            Endpoint("/page/prediction", Right.QUEUE, _in_turn(reviews.prediction)),
            *Manage(self._loop).all(),
            *(Endpoint(path, Right.NONE, self._no_ingest, "POST") for path in posted),
            Endpoint("/healthz", Right.NONE, self._healthz),
            Endpoint("/readyz", Right.NONE, self._readyz),
        ]

    async def _page(self, name: str, request: Request, grant: Grant) -> Response:
        return FileResponse(PAGE / name, headers={"Content-Security-Policy": _POLICY})

    def _exposition(self, grant: Grant) -> Exposition:
        exposition = Exposition(self._loop.journal.state.config.metrics)
        # Until the store has been read, zeros would look like counters that were reset.
        if self._loop.journal.maintenance:
            view = view_for(self._loop, grant)
            exposition.add_scores(view, live=True)
            exposition.add_broken_files(view, self._health.broken_files)
        if grant.models is None:
            self._shed = exposition.shed
        if exposition.shed:
            self._warnings.warn(len(exposition.shed), exposition.why_shed())
        return exposition

    def _own_metrics(self, grant: Grant, age: float) -> bytes:
        exposition = Exposition(self._loop.journal.state.config.metrics)
        exposition.add_age(age)
        if grant.models is None:
            exposition.add_health(self._health)
            ledger = self._loop.journal.state.ledger
            exposition.add_vitals(self._loop.vitals.conditions(ledger, self._loop.now()))
        return exposition.text()

    def _scores(self, asked: Asked, grant: Grant) -> Overview:
        data = self._questions.scores(asked, grant)
        data["simulated"], data["problems"] = self._simulated, self._health.unready()
        if grant.models is None:
            data["problems"] += self._health.failing_receivers.values()
        data["broken_files"] = [
            message
            for message, models in self._health.broken_files.values()
            if grant.models is None or any(map(grant.sees, models))
        ]
        data["refused_requests"] = [
            {
                "route": route,
                "status": status,
                "times": times,
                "time": iso(1000 * time),
                "message": message if grant.has_details else "",
            }
            for (route, status, team), (
                times,
                time,
                message,
            ) in self._health.declined_requests.copy().items()
            if grant.models is None or team == grant.name
        ]
        if not grant.has_details:
            data["left_out"] = (
                f"Ids, reviewers' names and refused records are left out. {FOR_DETAILS}"
            )
        if grant.is_teams:
            data["token"] = {"name": grant.name, "may_manage": Right.MANAGE in grant.rights}
        if self._shed and grant.models is None:
            data["limits_reached"].append("metrics.max_series")
        return data

    async def _no_ingest(self, request: Request, grant: Grant) -> Response:
        return json_reply(
            {"error": "Ingest is off. Set `http: {ingest: true}` in the config."}, 404
        )

    async def _healthz(self, request: Request, grant: Grant) -> Response:
        if self._health.alive():
            return PlainTextResponse("ok\n")
        return PlainTextResponse("recalld has been stuck for five minutes.\n", 503)

    async def _readyz(self, request: Request, grant: Grant) -> Response:
        problems = self._health.unready(request.query_params.get("only"))
        return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)


def _in_turn(
    work: Callable[[Asked, Grant], object],
) -> Callable[[Request, Grant], Awaitable[Response]]:
    """Requests that pile up hold no thread, and one whose client has gone costs nothing."""
    one_at_a_time = asyncio.Lock()

    def reply(asked: Asked, grant: Grant) -> Response:
        try:
            found = work(asked, grant)
            if isinstance(found, Response):
                return found
            return json_reply(found, headers={"Cache-Control": "no-store"})
        except (Failure, Refusal) as failure:
            return json_reply({"error": str(failure)}, status_of(failure))

    async def in_turn(request: Request, grant: Grant) -> Response:
        async with one_at_a_time:
            if await request.is_disconnected():
                return Response(status_code=499)
            return await run_in_threadpool(reply, dict(request.query_params), grant)

    return in_turn
