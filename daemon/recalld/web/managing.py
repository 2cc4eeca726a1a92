"""`POST /v1/forget`."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from recalld.access import Grant
from recalld.errors import Failure
from recalld.logs import log
from recalld.names import show, some
from recalld.pipeline.forgetting import chosen
from recalld.pipeline.loop import Loop
from recalld.replies import json_reply

_WAIT_SECONDS, _ERASE_SECONDS = 30, 10


async def forget_route(loop: Loop, request: Request, grant: Grant) -> Response:
    asked = request.query_params
    patterns, objectives = asked.getlist("model"), asked.get("objectives", "false")
    if not patterns or objectives not in ("true", "false"):
        return json_reply({"error": "Give `model`, and perhaps `objectives=true`."}, 400)

    def work() -> list[str]:
        own = filter(grant.sees, loop.journal.state.every_name)
        if (
            models := chosen(own, patterns)
            if "exact" not in asked
            else sorted({*own} & {*patterns})
        ):
            loop.forget(models, objectives == "true")
            what = "reset the objectives of" if objectives == "true" else "forgot"
            log.warning(
                "The token %s %s %s (%d in all).", show(grant.name), what, some(models), len(models)
            )
        return models

    try:
        models = await asyncio.wait_for(asyncio.wrap_future(loop.soon(work)), _WAIT_SECONDS)
    except Failure as failure:
        return json_reply({"error": str(failure)}, 503)
    except TimeoutError:
        return json_reply({"error": "The store did not confirm in time. See /readyz."}, 503)
    if not models:
        return json_reply({"error": "No stored model has that name."}, 404)
    return json_reply({"models": models, "erased": await _erased(loop)})


async def _erased(loop: Loop) -> bool:
    """False if a large join is still being searched, which then goes on."""
    for _ in range(10 * _ERASE_SECONDS):
        if not (loop.journal.maintenance and loop.journal.maintenance.is_erasing):
            return True
        await asyncio.sleep(0.1)
    return False
