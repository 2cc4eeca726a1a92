"""Wires the loop to a store, sources, routes and signals."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from recalld.allocator import calm_collector, tune_malloc
from recalld.config.settings import Config
from recalld.config.values import wall_clock
from recalld.errors import ConfigError, Outage
from recalld.health import Health
from recalld.logs import log
from recalld.pipeline.journal import Journal
from recalld.pipeline.loop import Loop
from recalld.sources.registry import SOURCES
from recalld.sources.source import Opening, Source
from recalld.store.opening import open_store
from recalld.web.routes import Routes
from recalld.web.server import Server

_STOP_SECONDS = 4.5


class Daemon(ExitStack):
    """Serves from the moment that it is made. With `simulated`, its store ends with it."""

    def __init__(self, config: Config, files: list[Path], simulated: bool = False) -> None:
        super().__init__()
        tune_malloc()
        self._config = config
        self._health = health = Health()
        self._stopping = self._reloading = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop)
        signal.signal(signal.SIGHUP, self._on_hangup)
        with ExitStack() as parts:
            server = parts.enter_context(closing(Server(config)))
            state = config.state.get_secret_value()
            if simulated:
                state = f"{parts.enter_context(TemporaryDirectory(prefix='recalld-'))}/demo.db"
            store = open_store(state)
            parts.callback(store.close)
            opening, self._sources = (
                Opening(config, store, health, files, simulated),
                list[Source](),
            )
            for source in (source for opened in SOURCES for source in opened(opening)):
                self._sources.append(parts.enter_context(closing(source)))
            self.loop = Loop(Journal(config, store), self._sources, health)
            health.waiting("store", "Loading the stored counts.")
            routes = Routes(self.loop, health, config.http, state, simulated).all()
            server.start([*(r for source in self._sources for r in source.routes()), *routes])
            self.url = server.url
            self.push(parts.pop_all())

    def run(self, reload: Callable[[], Config]) -> None:
        """Until SIGTERM or SIGINT. `reload` reads the config again, on SIGHUP."""
        calm_collector()
        while not self._stopping:
            self.loop.run(lambda: self._stopping or self._reloading)
            if self._reloading:
                self._reloading = False
                self._reload(reload)
        with suppress(Outage):
            if not self.loop.journal.store.shared:
                self.loop.journal.save(wall_clock())

    def _reload(self, reload: Callable[[], Config]) -> None:
        try:
            config, board = reload(), self.loop.journal.board
            board.plan.check(config, sorted(board.every_name))
        except ConfigError as error:
            self._health.config_loaded = False
            log.error("The config was not reloaded, and the old one stays: %s", error)
            return
        self._health.config_loaded = True
        with suppress(Outage):
            self.loop.journal.save(wall_clock())
        self.loop.journal.reconfigure(config)
        for source in self._sources:
            source.reconfigure(config)
        log.info("Reloaded the config.")
        for key in ("listen", "state", "kafka", "sql", "http", "log"):
            if getattr(config, key) != getattr(self._config, key):
                log.warning("The change to `%s` takes a restart.", key)

    def _on_hangup(self, number: int, frame: object) -> None:
        self._reloading = True

    def _on_stop(self, number: int, frame: object) -> None:
        if not self._stopping:
            # A client may block on a broker that is away. Every count shown is already stored.
            last_resort = threading.Timer(_STOP_SECONDS, os._exit, [0])
            last_resort.daemon = True
            last_resort.start()
        self._stopping = True
