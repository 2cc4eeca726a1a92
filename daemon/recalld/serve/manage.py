"""The routes that change what is stored: forget, replace, drop and erase."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from recalld.access import Endpoint, Grant, Right, json_reply
from recalld.daemon.erasing import erase
from recalld.daemon.forgetting import chosen
from recalld.daemon.loop import Loop
from recalld.daemon.recounting import Order, Recount
from recalld.daemon.repairs import Outcome, check, period_of, repair
from recalld.errors import ConfigError, Failure
from recalld.logs import log
from recalld.names import counted, show, some
from recalld.serve.questions import Forbidden, NotFound, status_of

_WAIT_SECONDS = 30
_ERASE_SECONDS = 10
_MOST_ID_BYTES = 4 * 2**20
_T = TypeVar("_T")


class Manage:
    """The routes that take the right `manage`."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._one_repair = asyncio.Lock()
        self._repairs = set[asyncio.Task[object]]()

    def all(self) -> list[Endpoint]:
        routes = {
            "forget": self._forget,
            "replace": self._repair,
            "drop": self._repair,
            "erase": self._erase,
        }
        return [
            Endpoint(f"/v1/{name}", Right.MANAGE, _with_errors_as_json(handle), "POST")
            for name, handle in routes.items()
        ]

    async def _on_loop(self, work: Callable[[], _T]) -> _T:
        """It is called off only if the loop does not get to it."""
        done = self._loop.soon(work)
        result = asyncio.wrap_future(done)
        await asyncio.wait([result], timeout=_WAIT_SECONDS)
        if done.cancel():
            raise Failure("The store did not confirm in time. See /readyz.")
        return await result

    async def _forget(self, request: Request, grant: Grant) -> Response:
        asked = request.query_params
        loop = self._loop
        patterns = asked.getlist("model")
        objectives = asked.get("objectives", "false")
        if not patterns or objectives not in ("true", "false"):
            raise ConfigError("Give `model`, and perhaps `objectives=true`.")

        def work() -> list[str]:
            own = set(filter(grant.sees, loop.journal.state.every_name))
            models = sorted(own & {*patterns}) if "exact" in asked else chosen(own, patterns)
            if not models:
                raise NotFound("No stored model has that name.")
            loop.forget(models, objectives == "true")
            what = "reset the objectives of" if objectives == "true" else "forgot"
            log.warning(
                "The token %s %s %s (%d in all).", show(grant.name), what, some(models), len(models)
            )
            return models

        return json_reply({"models": await self._on_loop(work), "erased": await self._erased()})

    async def _erase(self, request: Request, grant: Grant) -> Response:
        """The ids are in the body, since an address may be logged on its way."""
        body = b""
        for_real = request.query_params.get("yes") == "true"
        async for piece in request.stream():
            if len(body := body + piece) > _MOST_ID_BYTES:
                raise ConfigError(f"The body is over {_MOST_ID_BYTES:,} bytes.")
        try:
            ids = list(map(str, msgspec.json.decode(body, type=list[str | int])))
        except msgspec.MsgspecError:
            raise ConfigError("Send the ids as a JSON array.") from None
        found = await self._on_loop(lambda: erase(self._loop, ids, grant.models, for_real))
        if for_real:
            log.warning("The token %s erased %s.", show(grant.name), counted(len(ids), "id"))
        return json_reply(
            {"found": found, "done": for_real, "erased": for_real and await self._erased()}
        )

    async def _erased(self) -> bool:
        """False if a large store is still being searched, which then goes on."""
        for _ in range(10 * _ERASE_SECONDS):
            if not ((maintenance := self._loop.journal.maintenance) and maintenance.is_erasing):
                return True
            await asyncio.sleep(0.1)
        return False

    async def _repair(self, request: Request, grant: Grant) -> Response:
        """The reply is JSON Lines: how many bytes have been `read`, and last the outcome."""
        asked = request.query_params
        loop = self._loop
        if not (models := sorted(set(asked.getlist("model")))):
            raise ConfigError("Give `model`.")
        if not all(map(grant.sees, models)):
            raise Forbidden("This token may not manage that model.")
        period = period_of(loop.journal.config, asked, loop.now())
        folder = TemporaryDirectory(prefix="recalld-")
        replaces = request.url.path.endswith("replace")
        try:
            files = await self._received(request, Path(folder.name)) if replaces else []
            order = Order(
                models, period, files, asked.get("encoding", "utf-8"), replaces and "sql" in asked
            )
            if replaces == order.drops or (order.sql and (files or not loop.journal.config.sql)):
                raise ConfigError("Give files, or else `sql` to a daemon whose config has it.")
        except BaseException:
            folder.cleanup()
            raise
        progress = [0]

        async def work() -> object:
            with folder:
                try:
                    return await self._repaired(order, progress, asked.get("yes") == "true", grant)
                except Failure as failure:
                    return {"error": _as_sent(str(failure), files)}

        self._repairs.add(task := asyncio.create_task(work()))
        task.add_done_callback(self._repairs.discard)

        async def lines() -> AsyncIterator[bytes]:
            while not (await asyncio.wait([task], timeout=0.5))[0]:
                yield msgspec.json.encode({"read": progress[0]}) + b"\n"
            yield msgspec.json.encode(task.result()) + b"\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    async def _repaired(
        self, order: Order, progress: list[int], for_real: bool, grant: Grant
    ) -> Outcome:
        loop = self._loop
        async with self._one_repair:
            await self._on_loop(lambda: check(loop, order))
            state = loop.journal.state
            with closing(Recount(order, state.config, state.plan, loop.now())) as recount:
                if not order.drops:
                    await run_in_threadpool(recount.read, lambda n: progress.__setitem__(0, n))
                outcome = await self._on_loop(lambda: repair(loop, recount, for_real))
        if for_real:
            what = "dropped" if order.drops else "replaced"
            about = show(grant.name), what, some(order.models), outcome["since"], outcome["until"]
            log.warning("The token %s %s %s from %s until %s.", *about)
        return outcome | {"notes": [_as_sent(each, order.files) for each in outcome["notes"]]}

    async def _received(self, request: Request, folder: Path) -> list[Path]:
        """The body is the files end to end. Each has a `file`, its name, and a `size`."""
        names, sizes = (request.query_params.getlist(key) for key in ("file", "size"))
        if len(names) != len(sizes) or not all(s.isdecimal() and len(s) < 19 for s in sizes):
            raise ConfigError("Give a `size` in bytes for each `file`.")
        if sum(map(int, sizes)) > (most := self._loop.journal.config.limits.repair_bytes):
            raise ConfigError(
                f"The files are over `limits.repair_bytes` ({most:,}). Send them in parts."
            )
        body = aiter(request.stream())
        piece = b""
        paths = []
        try:
            for number, (name, left) in enumerate(zip(names, map(int, sizes), strict=True)):
                (own := folder / f"{number:06}").mkdir()
                paths.append(
                    own / (re.sub(r"[^\w.-]", "_", Path(name).name).lstrip(".")[-100:] or "file")
                )
                with paths[-1].open("wb") as file:
                    while left:
                        piece = piece or await anext(body)
                        written = file.write(piece[:left])
                        piece = piece[written:]
                        left = left - written
            if piece or await anext(body, b""):
                raise ConfigError("The body is longer than its files' `size`.")
        except (StopAsyncIteration, ClientDisconnect):
            raise ConfigError("The body ended before its files did.") from None
        except OSError as error:
            raise Failure(f"The daemon cannot keep the files: {error.strerror}.") from None
        return paths


def _as_sent(message: str, files: Sequence[Path]) -> str:
    for path in files:
        message = message.replace(str(path), path.name)
    return message


def _with_errors_as_json(
    handle: Callable[[Request, Grant], Awaitable[Response]],
) -> Callable[[Request, Grant], Awaitable[Response]]:
    async def handled(request: Request, grant: Grant) -> Response:
        try:
            return await handle(request, grant)
        except Failure as failure:
            return json_reply({"error": str(failure)}, status_of(failure))

    return handled
