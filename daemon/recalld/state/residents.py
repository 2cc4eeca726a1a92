"""Which counts are in memory. The store and the backlog have them all, so any may leave."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from recalld.config.model import SegmentBaseline
from recalld.config.values import MINUTE
from recalld.counting.keys import Scope
from recalld.counting.kind import Context
from recalld.counting.tally import Tally
from recalld.logs import Once
from recalld.parsing.known_names import KnownNames
from recalld.query.view import Extent
from recalld.state.additions import in_portions
from recalld.state.backlog import Backlog, ModelBacklog
from recalld.state.model import ModelCounts, Sizes
from recalld.store.shapes import StoredModel

_UNREAD_FOR = 10 * MINUTE
_UNREAD_UP_TO = 1 / 16
"""Of `limits.memory`. Past it, segments that nobody reads are not worth adding up."""


class Saved(NamedTuple):
    """What the store has of one model."""

    sequence: int
    """The number of the last tally that the next two hold between them."""
    counts: StoredModel
    additions: Iterable[Tally] = ()


class Residents:
    """For one thread at a time. `load` may raise Outage; with none, nothing ever leaves.

    `up_to` is always the number of the last tally that the counts should hold.
    """

    def __init__(
        self,
        context: Context,
        backlog: Backlog,
        known_names: KnownNames,
        load: Callable[[str], Saved] | None,
    ) -> None:
        self.stored: set[str] = set()
        """The models that the store had at the start."""
        self.size = 0
        self._context, self._backlog, self._known_names = context, backlog, known_names
        self._load, self._limit = load, context.config.limits.memory
        self._held: dict[str, ModelCounts] = {}
        self._taken: dict[str, int] = {}
        self._with_segments: dict[str, None] = {}
        self._sizes: dict[str, Sizes] = {}
        """When last seen, of those that are not in memory too."""
        self._own = self._largest = 0
        self._read_at: dict[str, int] = {}
        self._pushed_out: dict[str, Extent | None] = {}
        self._edges: dict[str, list[int]] = {}
        self._once = Once()

    def names(self) -> list[str]:
        return list(self._held)

    def pushed_out(self) -> dict[str, int]:
        """How many models the limit keeps out of memory: their segments, and whole."""
        whole = sum(left is None for left in self._pushed_out.values())
        return {"segments": len(self._pushed_out) - whole, "whole": whole}

    def held(self, name: str, up_to: int, now: int) -> ModelCounts | None:
        """None if that takes the store."""
        shares, model = self._backlog.of(name), self._held.get(name)
        if is_new := not (model or name in self.stored or shares.after or name in self._sizes):
            model = self._started(name, Saved(0, StoredModel()), self._worth(name, now))
        if not model:
            return None
        was, model, before = model.sequence, model.following_config(), model
        if was < shares.after or not self._catch_up(model, name, shares, up_to, now):
            self._let_go(name)
            return None
        model = model.following_config()  # its new counts may have shown how it spells a class
        if is_new or was != model.sequence or model is not before:
            self._keep(name, model, now)
        return model

    def get(self, name: str, detail: Extent, up_to: int, now: int) -> ModelCounts:
        """With at least this detail. Raises Outage."""
        if detail > Extent.OWN:
            self._read_at[name] = now
        held = self.held(name, up_to, now)
        if held and held.detail >= detail:
            return held
        shares = self._backlog.of(name)  # before the store is read, so that none falls between
        saved = self._load(name) if self._load else Saved(0, StoredModel())
        model = self._started(name, saved, max(detail, self._worth(name, now)))
        for portion in in_portions(saved.additions):
            model.add(portion, now)
        self._catch_up(model, name, shares, max(up_to, held.sequence if held else 0), now)
        self.tidy_apart(name, model, now)
        if not held or self._has_room_for(name):
            self._keep(name, model, now, as_it_is=True)
        else:
            self._note_pushed_out(name, Extent.OWN)
        return model

    def tidy(self, name: str, up_to: int, now: int) -> None:
        """Give back the memory of what is old, idle or unread."""
        if model := self.held(name, up_to, now):
            idle = self.tidy_apart(name, model, now)
            if idle and self._load:
                model.drop_values(idle)
            self._keep(name, model, now)

    def tidy_apart(self, name: str, model: ModelCounts, now: int) -> set[Scope]:
        """For counts that may not be held here. Returns the idle values, which it still has."""
        if model.objectives.watches:
            self._measure(name, model)  # how much of them is kept depends on it
        model.tidy(now, self._edges_beside(name, model, now))
        retire_after = self._context.config.retire_after
        idle = set[Scope]()
        if retire_after and self._context.forgets:
            idle = model.idle_values(now - retire_after, now)
            self._known_names.retire_values(idle)
        self._measure(name, model)
        return idle

    def retire(self, name: str) -> None:
        if self._load:
            self._let_go(name)
            self._own -= self._sizes.pop(name, Sizes()).own
            self._pushed_out.pop(name, None)
            self._known_names.forget_model(name)
            self.stored.add(name)
            self.measure_all()

    def measure_all(self) -> None:
        self._largest = max((sum(size) - size.own for size in self._sizes.values()), default=0)
        self._known_names.measured(self._own, self._largest, self._sizes)

    def _started(self, name: str, saved: Saved, detail: Extent) -> ModelCounts:
        model = ModelCounts(name, self._context, saved.counts, saved.sequence)
        if detail is Extent.OWN:
            self._measure(name, model)
            model.drop_segments()
        return model

    def _catch_up(
        self, model: ModelCounts, name: str, shares: ModelBacklog, up_to: int, now: int
    ) -> bool:
        """False if the model cannot take them."""
        for some in shares.portions(model.sequence, up_to):
            tally = self._backlog.tally(name, some, model.needs_segments)
            if not model.can_add(tally):
                return False
            model.add([tally], now)
            model.sequence = some[-1].sequence
        return True

    def _worth(self, name: str, now: int) -> Extent:
        """What is worth holding of a model."""
        is_read = name in self._read_at and now - self._read_at[name] < _UNREAD_FOR
        settings = self._context.settings(name)
        retires = self._context.config.retire_after and any(g.segment for g in settings.objectives)
        if is_read or retires or not (self._load and settings.segments):
            return Extent.WHOLE
        return (
            Extent.WHOLE
            if self.size + self._backlog.size <= _UNREAD_UP_TO * self._limit
            else Extent.OWN
        )

    def _has_room_for(self, name: str) -> bool:
        others = self.size - self._taken.get(name, 0) + self._known_names.size
        return others + sum(self._sizes[name]) <= self._limit

    def _keep(self, name: str, model: ModelCounts, now: int, as_it_is: bool = False) -> None:
        """With `as_it_is`, a caller is about to read it, so it may leave but not be changed."""
        if not as_it_is and model.detail > Extent.OWN and self._worth(name, now) is Extent.OWN:
            self._measure(name, model)
            model.drop_segments()
        self._hold(name, model)
        if model.detail > Extent.OWN or self._pushed_out.get(name, Extent.OWN) is None:
            self._pushed_out.pop(name, None)
        while self._load and self.size + self._known_names.size > self._limit:
            other = next((n for n in self._with_segments if not as_it_is or n != name), None)
            if other is None:
                self._let_go(name)
                self._note_pushed_out(name, None)
                break
            self._held[other].drop_segments()
            self._hold(other, self._held[other])
            self._note_pushed_out(other, Extent.OWN)

    def _hold(self, name: str, model: ModelCounts) -> None:
        self._let_go(name)
        size = self._measure(name, model)
        self._held[name], self._taken[name] = model, sum(size)
        self.size += sum(size)
        self._context.packs_tightly = self.size > self._limit / 2
        if model.detail > Extent.OWN and size.segments:
            self._with_segments[name] = None

    def _let_go(self, name: str) -> None:
        self._held.pop(name, None)
        self._with_segments.pop(name, None)
        self.size -= self._taken.pop(name, 0)

    def _measure(self, name: str, model: ModelCounts) -> Sizes:
        size, was = model.sizes(), self._sizes.get(name, Sizes())
        segments = size.segments if model.detail > Extent.OWN else was.segments
        self._sizes[name] = size._replace(segments=segments)
        self._own += size.own - was.own
        self._largest = max(self._largest, segments + size.segments_objectives)
        self._known_names.measured(self._own, self._largest, self._sizes)
        return size

    def _note_pushed_out(self, name: str, left: Extent | None) -> None:
        self._pushed_out[name] = left
        self._once.warn(
            left,
            f"Not all counts fit in `limits.memory` ({self._limit:,} bytes), so some "
            f"{'models' if left is None else 'segments'} are read back from the store when they "
            "are needed. Nothing is lost, but scrapes take longer.",
        )

    def _edges_beside(self, name: str, model: ModelCounts, now: int) -> list[int]:
        """When each of the models or segment values that a model is compared with began and
        ended."""
        config = self._context.config
        if not ((baseline := config.baseline_of(name)) or name in config.baselines):
            return []
        if isinstance(baseline, SegmentBaseline):
            edges, related = model.sums.edges(baseline.segment), []
        else:
            edges, related = model.sums.edges(""), [baseline] if baseline else []
        if name in config.baselines:
            others = {*self._held, *self._edges, *self._backlog.models()}
            related += [other for other in others if config.baseline_of(other) == name]
        for other in related:
            if counts := self.held(other, model.sequence, now):
                self._edges[other] = counts.sums.edges("")
            edges += self._edges.get(other, ())
        return edges
