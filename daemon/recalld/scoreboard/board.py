"""The sum of all committed tallies, by window."""

import threading
from collections import Counter

import numpy as np

from recalld.config.settings import Config
from recalld.counting.index import Index
from recalld.counting.last_pairs import LastPairs, newest_pairs
from recalld.counting.sums import Dense
from recalld.counting.tally import Note, Tally, count
from recalld.counting.windows import TimeWindow
from recalld.events.event import Events
from recalld.objectives.verdicts import Breach, Objectives
from recalld.parsing.known_names import KnownNames
from recalld.scoreboard.snapshot import Snapshot, gathered
from recalld.scoreboard.view import View
from recalld.scores.matrix import Floats

_KEPT_NOTES = 20


class Scoreboard:
    """One thread applies tallies; any thread may take a view."""

    def __init__(self, config: Config, snapshot: Snapshot | None = None) -> None:
        self.config = config
        self.known_names = KnownNames(config)
        self.last = max(window.last for window in config.every_window)
        self.waiting = 0.0
        self._lock = threading.Lock()
        self._index = Index(self.known_names)
        self._sums = {"all": Dense(), "totals": Dense()}
        self._windows = {w.span: TimeWindow(w.span) for w in config.windows if w.span}
        self._last_pairs = LastPairs(self.last)
        self._ledger: Counter[tuple[str, ...]] = Counter()
        self._newest: dict[tuple[str, str], int] = {}
        self._notes: list[Note] = []
        snapshot = snapshot or Snapshot()
        self._objectives = Objectives(config, dict(snapshot.watches))
        self._index.slots(snapshot.keys)
        for name, sums in snapshot.sums.items():
            self._sums[name].add(*sums)
        for span, window in self._windows.items():
            window.restore(snapshot.slices.get(span, {}))
        self.apply(snapshot.rest, now=0)

    def apply(self, tally: Tally, now: int) -> None:
        with self._lock:
            if counts := tally.counts:
                slots = self._index.slots(counts.keys)[counts.key] + counts.offset
                self._sums["all"].add(slots, counts.value)
                self._sums["totals"].add(slots, counts.value * ~counts.amends)
                for window in self._windows.values():
                    window.add(slots, counts.time, counts.value, now)
                self._objectives.add(counts)
            if tally.tail and self.last:
                self._last_pairs.add(tally.tail)
            self._ledger.update(tally.ledger)
            self.waiting += sum(n for key, n in tally.ledger.items() if key[0] == "pending")
            for key, time in tally.newest.items():
                if key[0] and key not in self._newest:
                    self.known_names.know_model(key[0])
                self._newest[key] = max(time, self._newest.get(key, 0))
            self._notes = (self._notes + tally.notes)[-_KEPT_NOTES:]

    def view(self, now: int, with_slices: bool = False) -> View:
        with self._lock:
            size, slots = self._index.size, self._index.frozen()
            sums = {span: window.sums(size, now) for span, window in self._windows.items()}
            sums[0] = self._sums["all"].copy(size)
            timed = [w for w in self.config.windows if w.span and with_slices]
            last_pairs = self._last_pairs.merged()
            view = View(
                self.config,
                now,
                slots,
                {w.name: sums[w.span] for w in self.config.every_window},
                self._sums["totals"].copy(size),
                {w.name: self._windows[w.span].slices() for w in timed},
                dict(self._ledger),
                dict(self._newest),
                self._notes,
                self._objectives.verdicts(now),
                self.known_names.use_of_limits() | {"waiting": int(self.waiting)},
            )
        for window in self.config.windows:
            if window.last:
                view.sums[window.name] = self._sum_of(newest_pairs(last_pairs, window.last), size)
        return view

    def breaches(self, now: int) -> list[Breach]:
        with self._lock:
            return self._objectives.breaches(now)

    def snapshot(self, now: int) -> Snapshot:
        """Old steps of objectives are folded away here, so a report keeps them all."""
        with self._lock:
            self._objectives.trim(now)
            dense = {name: sums.copy(self._index.size) for name, sums in self._sums.items()}
            tail = self._last_pairs.merged()
            return Snapshot(
                list(self._index),
                {name: (np.flatnonzero(sums), sums[sums != 0]) for name, sums in dense.items()},
                {span: window.slices() for span, window in self._windows.items()},
                list(gathered(self.config)),
                Tally(None, dict(self._ledger), dict(self._newest), self._notes, tail),
                [(subject, watch.copy()) for subject, watch in self._objectives.watches.items()],
            )

    def _sum_of(self, pairs: Events, size: int) -> Floats:
        sums = np.zeros(size)
        if counts := count(pairs, grain=2**62):
            # A prediction whose answer ruled its score out may lack a block. It is never read.
            starts = np.array([self._index.get(key, size) for key in counts.keys])[counts.key]
            known = starts < size
            np.add.at(sums, (starts + counts.offset)[known], counts.value[known])
        return sums
