"""Wires the loop to a store, sources, routes and signals."""

import os
import signal
import socket
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from recalld.config.load import Flags, Loaded
from recalld.config.serving import Http
from recalld.config.settings import Config
from recalld.config.values import wall_clock
from recalld.counts.plan import Plan
from recalld.daemon.allocator import (
    calm_collector,
    share_one_heap,
    share_the_interpreter,
    tune_malloc,
)
from recalld.daemon.forgetting import StoredJournal
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.daemon.reloader import Reloader
from recalld.errors import Outage
from recalld.health import Health
from recalld.logs import log
from recalld.serve.exporter.sizing import silenced_alerts
from recalld.serve.notify.notifier import Notifier
from recalld.serve.notify.senders import senders_for
from recalld.serve.routes import Routes
from recalld.serve.server import Server, check_exposure
from recalld.sources.registry import SOURCES
from recalld.sources.source import Opening, Source
from recalld.state.store.opening import open_store
from recalld.state.store.store import Store

_STOP_SECONDS = 4.5


class Daemon(ExitStack):
    """Serves from the moment that it is made. With `simulated`, its store ends with it.

    `config` is what `path` and `flags` give without the included files.
    """

    def __init__(
        self,
        config: Config,
        path: Path | None,
        flags: Flags,
        files: list[Path],
        simulated: bool = False,
    ) -> None:
        super().__init__()
        tune_malloc()
        if config.kafka.client != "librdkafka":  # its thread would wait for the loop's malloc
            share_one_heap()
        share_the_interpreter()
        senders_for(config.notify)
        self._health = health = Health()
        self._reloader = Reloader(path, flags, health)
        self._stopping = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop)
        signal.signal(signal.SIGHUP, lambda *_: self._reloader.ask())
        with ExitStack() as parts:
            server = parts.enter_context(closing(Server(config)))
            state = config.state.get_secret_value()
            if simulated:
                state = f"{parts.enter_context(TemporaryDirectory(prefix='recalld-'))}/demo.db"
            store = open_store(state)
            parts.callback(store.close)
            self._first = config = self._with_included(config, store)
            self._http = config.http
            opening = Opening(config, store, health, files, simulated)
            self._sources = list[Source]()
            for source in (source for opened in SOURCES for source in opened(opening)):
                self._sources.append(parts.enter_context(closing(source)))
            self.loop = Loop(Journal(config, store), self._sources, health)
            health.waiting("store", "Loading the stored counts.")
            routes = Routes(self.loop, health, state, simulated).all()
            self.endpoints = [*(r for source in self._sources for r in source.routes()), *routes]
            server.start(self.endpoints, lambda: self._http)
            self.url = server.url
            page = self.url.replace("0.0.0.0", socket.gethostname()).replace(
                "[::]", socket.gethostname()
            )
            self._notifier = Notifier(self.loop, health, page)
            parts.callback(self._reloader.close)
            self.push(parts.pop_all())

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        calm_collector()
        self.loop.soon(lambda: self._reloader.start(self._accept, self._hand_over))
        self._notifier.start()
        self.loop.run(lambda: self._stopping)
        self._notifier.close()
        with suppress(Outage):
            if not self.loop.journal.store.shared:
                self.loop.journal.save(wall_clock())

    def _with_included(self, alone: Config, store: Store) -> Config:
        last_good = dict[str, bytes]()
        plan = Plan()
        models = list[str]()
        if alone.include:
            stored = StoredJournal.of(store)
            last_good = store.included_files()
            plan = stored.plan
            models = stored.models
        loaded = self._reloader.first(alone, last_good, lambda config: plan.check(config, models))
        if alone.include:
            store.put_included_files({name: file.raw for name, file in loaded.files.items()})
        for warning in silenced_alerts(loaded.config):
            log.warning("%s", warning)
        return loaded.config

    def _accept(self, config: Config) -> None:
        state = self.loop.journal.state
        state.plan.check(config, sorted(state.every_name))
        senders_for(config.notify)
        check_exposure(
            config.model_copy(
                update={"listen": self._first.listen, "http": self._tokens_of(config)}
            )
        )

    def _tokens_of(self, config: Config) -> Http:
        """The rest of `http` takes a restart."""
        return config.http.model_copy(
            update={"ingest": self._first.http.ingest, "tls": self._first.http.tls}
        )

    def _hand_over(self, loaded: Loaded) -> None:
        """Tokens change at once, even while the store is away."""
        config = loaded.config
        self._http = self._tokens_of(loaded.config)
        for key in ("listen", "state", "kafka", "sql", "log"):
            if getattr(config, key) != getattr(self._first, key):
                log.warning("The change to `%s` takes a restart.", key)
        if config.http != self._http:
            log.warning("The change to `http` takes a restart. Only its tokens change now.")
        for warning in silenced_alerts(config):
            log.warning("%s", warning)
        self.loop.soon(partial(self._follow, loaded))

    def _follow(self, loaded: Loaded) -> None:
        journal = self.loop.journal
        journal.reconfigure(loaded.config, wall_clock())
        for source in self._sources:
            source.reconfigure(loaded.config)
        log.info("Reloaded the config.")
        if loaded.config.include:
            journal.store.put_included_files(
                {name: file.raw for name, file in loaded.files.items()}
            )

    def _on_stop(self, number: int, frame: object) -> None:
        if not self._stopping:
            # A client may block on a broker that is away. Every count shown is already stored.
            last_resort = threading.Timer(_STOP_SECONDS, os._exit, [0])
            last_resort.daemon = True
            last_resort.start()
        self._stopping = True
