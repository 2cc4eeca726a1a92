"""Reads the config again on SIGHUP and, if it has `include` or tokens, whenever a file changes."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from recalld.config.included import MISPLACED_NOTIFY, included_files, paths_of
from recalld.config.load import Flags, Loaded, load_with_included
from recalld.config.settings import Config
from recalld.config.yaml_file import read_bytes
from recalld.errors import ConfigError
from recalld.health import Health
from recalld.logs import log

_EVERY_SECONDS = 2

Accept = Callable[[Config], None]
"""Raises ConfigError if the stored counts could not follow the config."""


class Reloader:
    """Hands each new config that is valid to the daemon.

    It reads and checks on a thread of its own, so that counting goes on.
    """

    def __init__(self, path: Path | None, flags: Flags, health: Health) -> None:
        self._path = path
        self._flags = flags
        self._health = health
        self._last_good: dict[str, bytes] = {}
        self._seen: dict[str, bytes | None] = {}
        self._asked = threading.Event()
        self._closed = False

    def first(self, alone: Config, last_good: dict[str, bytes], accept: Accept) -> Loaded:
        self._config = alone
        self._last_good = last_good
        self._seen = self._texts(alone)
        if not alone.include:
            return Loaded(alone)
        if self._path and not last_good:  # no team is watched yet, so a stop harms none
            for broken in included_files(self._path, alone, {})[2].values():
                if broken.message.endswith(MISPLACED_NOTIFY):
                    raise ConfigError(broken.message)
        return self._load(accept)

    def start(self, accept: Accept, apply: Callable[[Loaded], None]) -> None:
        threading.Thread(target=self._run, args=(accept, apply), name="config", daemon=True).start()

    def ask(self) -> None:
        self._asked.set()

    def close(self) -> None:
        self._closed = True
        self._asked.set()

    def _run(self, accept: Accept, apply: Callable[[Loaded], None]) -> None:
        before = self._seen
        while True:
            asked = self._asked.wait(_EVERY_SECONDS)
            self._asked.clear()
            if self._closed:
                return
            texts = self._texts(self._config)
            # A file that is still being written differs from one look to the next.
            if asked or before == texts != self._seen:
                self._seen = texts
                self._reload(accept, apply)
            before = texts

    def _reload(self, accept: Accept, apply: Callable[[Loaded], None]) -> None:
        try:
            loaded = self._load(accept)
        except ConfigError as error:
            self._health.config_loaded = False
            log.error("The config was not reloaded, and the old one stays: %s", error)
            return
        self._health.config_loaded = True
        apply(loaded)

    def _load(self, accept: Accept) -> Loaded:
        loaded = load_with_included(self._path, self._flags, self._last_good, accept)
        self._config, self._last_good = loaded.config, {n: f.raw for n, f in loaded.files.items()}
        for name, broken in loaded.broken.items():
            if self._health.broken_files.get(name) != broken:
                stays = (
                    "Its last good settings stay." if name in loaded.files else "It is left out."
                )
                log.error("%s %s", broken.message, stays)
        self._health.broken_files = loaded.broken
        return loaded

    def _texts(self, config: Config) -> dict[str, bytes | None]:
        """The content of each watched file. A ConfigMap's are links, whose times tell nothing."""
        if not (self._path and (config.include or config.http.tokens)):
            return {}
        paths = [str(self._path), *filter(None, (each.token_file for each in config.http.tokens))]
        with suppress(ConfigError):
            paths += paths_of(self._path, config)
        texts: dict[str, bytes | None] = dict.fromkeys(paths)
        for path in paths:
            with suppress(ConfigError):
                texts[path] = read_bytes(Path(path))
        return texts
