"""The HTTP server, on a thread beside the loop."""

import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from recalld.access import Denied, Endpoint, grant_for
from recalld.config.serving import Http
from recalld.config.settings import Config
from recalld.errors import ConfigError, Failure
from recalld.serve.routes import PAGE


def check_exposure(config: Config) -> None:
    """Raise ConfigError if anyone on the network could post events."""
    http = config.http
    host = config.listen[0]
    is_meant = config.listens_on_loopback or http.token or http.tokens or http.allow_anonymous
    if http.ingest and not is_meant:
        raise ConfigError(
            f"`http.ingest` on {host} would let anyone on the network change the scores. "
            "Set `http.token`, or `http.allow_anonymous: true`."
        )


def _guarded(endpoint: Endpoint, http: Callable[[], Http], on_loopback: bool) -> Route:
    async def handle(request: Request) -> Response:
        try:
            grant = grant_for(request, http(), endpoint.right, on_loopback)
        except Denied as denied:
            return endpoint.deny(request, denied)
        return await endpoint.handle(request, grant)

    return Route(endpoint.path, handle, methods=[endpoint.method])


class Server:
    """The port is taken at once, so that a port in use is the first thing said."""

    def __init__(self, config: Config) -> None:
        check_exposure(config)
        self._tls = config.http.tls
        self._on_loopback = config.listens_on_loopback
        host, port = config.listen
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0]
            raise Failure(f"Cannot listen on {host}:{port}: {cause}. Change --listen.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = f"[{host}]" if ":" in host else host
        scheme = "https" if self._tls else "http"
        self.url = f"{scheme}://{shown}:{self._socket.getsockname()[1]}"
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def start(self, endpoints: list[Endpoint], http: Callable[[], Http]) -> None:
        """Begins to serve. `http` gives the tokens as they are at each request."""
        routes: list[BaseRoute] = [_guarded(each, http, self._on_loopback) for each in endpoints]
        routes.append(Mount("/page", StaticFiles(directory=PAGE)))
        settings = uvicorn.Config(
            Starlette(routes=routes, middleware=[Middleware(GZipMiddleware, compresslevel=1)]),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=1,
            ssl_certfile=self._tls.cert if self._tls else None,
            ssl_keyfile=self._tls.key if self._tls else None,
        )
        try:
            settings.load()
        except OSError as error:
            raise ConfigError(f"http.tls: cannot load `cert` and `key` as PEM ({error}).") from None
        server = uvicorn.Server(settings)
        thread = threading.Thread(
            target=server.run, args=([self._socket],), name="http", daemon=True
        )
        thread.start()
        self._running = server, thread

    def close(self) -> None:
        if self._running:
            self._running[0].should_exit = True
            self._running[1].join(1.5)
        self._socket.close()
