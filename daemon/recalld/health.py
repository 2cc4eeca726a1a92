"""What is wrong with this process now. The loop and sources write it; the routes read it."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from recalld.logs import Throttle, clipped, log

PARTS = (
    "kafka",
    "topics",
    "consumer",
    "group",
    "store",
    "registry",
    "dead_letters",
    "review_topic",
    "file",
    "sql",
)
"""A part's name may go on, after a colon, with which one of its kind it is."""
_STUCK_SECONDS = 300


class DeclinedRequests(NamedTuple):
    """The requests that were refused whole, for one route, status and team."""

    times: int
    time: float
    """This and the message are the latest's."""
    message: str


class Health:
    """The problems of each part of this process, for `/readyz`, the page and the metrics."""

    def __init__(self) -> None:
        # Each mapping is changed by one operation at a time and copied to be read: no lock.
        self._problems: dict[str, str] = {}
        self._starting: dict[str, str] = {}
        self._beat = time.monotonic()
        self.lag: dict[tuple[str, int], int] = {}
        self.last_commit: float | None = None
        self.commits = 0
        self.commit_seconds = 0.0
        self.config_loaded = True
        self.broken_files: Mapping[str, tuple[str, tuple[str, ...]]] = {}
        """By path: what is wrong with an included file, and the models that it is about."""
        self.failing_receivers: Mapping[str, str] = {}
        """By name: what goes wrong. Counting goes on, so that leaves it ready."""
        self.post_routes: list[str] = []
        self.declined_requests: dict[tuple[str, int, str], DeclinedRequests] = {}
        """By route, status, and the name of a team's token."""
        self._warnings = Throttle(burst=1)

    def takes_posts_at(self, route: str) -> None:
        self.post_routes.append(route)

    def declined(self, route: str, status: int, message: str, team: str = "") -> None:
        """A whole request was refused. Many senders never try again, so its records are lost."""
        was = self.declined_requests.get(key := (route, status, team))
        self.declined_requests[key] = DeclinedRequests(
            was.times + 1 if was else 1, time.time(), message
        )
        self._warnings.warn(
            f"{route} {status}", f"A post to {route} got {status}: {clipped(message)}"
        )

    def report(self, part: str, problem: str | None) -> None:
        """Say what is wrong with a part, or that nothing is. Only a change is logged."""
        if problem is None:
            if self._problems.pop(part, None):
                log.info("%s: working again.", part)
        elif self._problems.get(part) != problem:
            self._problems[part] = problem
            log.error("%s", problem)

    def waiting(self, part: str, step: str | None) -> None:
        """Name an ordinary step that a part must finish before it is ready."""
        if step is None:
            self._starting.pop(part, None)
        else:
            self._starting[part] = step

    def problems(self) -> dict[str, str]:
        return self._problems.copy()

    def unready(self, only: str | None = None) -> list[str]:
        found = self._starting | self._problems
        return [problem for part, problem in found.items() if only in (None, part)]

    def committed(self, seconds: float) -> None:
        self.last_commit = time.time()
        self.commits += 1
        self.commit_seconds += seconds

    def beat(self) -> None:
        self._beat = time.monotonic()

    def alive(self) -> bool:
        """Whether the loop is turning. It turns through outages, which no restart would cure."""
        return time.monotonic() - self._beat < _STUCK_SECONDS
