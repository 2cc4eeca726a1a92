"""Everything that is counted of one model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from recalld.arrays import Floats
from recalld.counting.keys import Scope
from recalld.counting.kind import Context, Count
from recalld.counting.last_pairs import LastPairs
from recalld.counting.sums import Sums
from recalld.counting.tally import Tally
from recalld.counting.trail import Exactness, trail_grain
from recalld.estimate.answering import Learned
from recalld.estimate.signs import answering_of, may_have_signs, with_signs
from recalld.events.event import ANY_MODEL
from recalld.events.ledger import Stat
from recalld.objectives.mistakes import Mistakes
from recalld.objectives.stretches import exactness
from recalld.objectives.verdicts import Objectives, idle_values
from recalld.query.view import Extent, ModelView
from recalld.state.additions import addition_of
from recalld.store.shapes import StoredModel

_GROWN = 1.005
"""Within one step, a model with no sign is looked at again once its halves have grown so."""


class Sizes(NamedTuple):
    """In bytes, about."""

    own: int = 0
    segments: int = 0
    segments_objectives: int = 0


class _Kept(NamedTuple):
    learned: Learned
    sums: Floats
    halves: float
    step: int


class ModelCounts:
    """It may let go of some or all of its segments, which the store still has."""

    def __init__(self, name: str, context: Context, stored: StoredModel, sequence: int) -> None:
        self.sequence = sequence
        """The number of the last tally that it holds."""
        self.detail = Extent.WHOLE
        self._name, self._context, self._settings = name, context, context.settings(name)
        self._edges: list[int] = []
        self._dropped: set[Scope] = set()
        self._learned: _Kept | None = None
        self.sums = Sums(name, context, stored.sums, self._exactness)
        self.objectives = Objectives(
            name, context, stored.objectives, lambda: self.sums.table, self._learn
        )
        self._others: dict[str, Count[Any, Any]] = {
            "last_pairs": LastPairs(name, context, stored.last_pairs),
            "objectives": self.objectives,
            "examples": Mistakes(name, context, stored.examples, self.objectives.breaches),
        }
        self._kinds = {"sums": self.sums, **self._others}

    def following_config(self) -> "ModelCounts":
        """Itself; or the same counts under other settings, or with fresh objectives."""
        context, name = self._context, self._name
        if (settings := context.settings(name)) is not self._settings and settings.is_like(
            self._settings
        ):
            self._settings = settings
        if settings is self._settings and context.plan.reset.get(name, 0) <= self.objectives.reset:
            return self
        stored = StoredModel(**{kind: count.stored() for kind, count in self._kinds.items()})
        model = ModelCounts(name, context, stored, self.sequence)
        model.detail, model._dropped, model._edges = self.detail, self._dropped, self._edges
        return model

    @property
    def needs_segments(self) -> bool:
        """Whether their amounts change anything that it holds."""
        return self.detail > Extent.OWN or any(goal.segment for goal in self._settings.objectives)

    def can_add(self, tally: Tally) -> bool:
        """False if a value comes back that it has let go of."""
        return not (self._dropped and tally.counts) or self._dropped.isdisjoint(tally.counts.scopes)

    def add(self, tallies: Sequence[Tally], now: int) -> None:
        addition = own = addition_of(tallies, self._context.parts)
        if addition.amounts and self.detail is Extent.OWN:
            scopes = addition.amounts.scopes
            if not all(kept := [not scope.segment for scope in scopes]):
                self._context.on_names(self._name, scopes, [])
                own = replace(
                    addition, amounts=addition.amounts.of_scopes(kept) if any(kept) else None
                )
        self.sums.add(own, now)
        for kind in self._others.values():
            kind.add(addition, now)

    def tidy(self, now: int, edges: list[int]) -> None:
        """`edges` are the times at which what it is compared with began and ended."""
        self._edges = edges
        for kind in self._kinds.values():
            kind.tidy(now)

    def view(self, now: int) -> ModelView:
        seen = {name: kind.view(now) for name, kind in self._kinds.items()}
        answering, young_since = self._learn(now)
        return ModelView(**seen, answering=answering, young_since=young_since, detail=self.detail)

    def stored(self) -> StoredModel:
        assert self.detail is Extent.WHOLE
        return StoredModel(**{name: kind.stored() for name, kind in self._kinds.items()})

    def sizes(self) -> Sizes:
        sums, watches = self.sums.size(), self.objectives.segments_size()
        segments = round((sums - Sums.LEAST_SIZE) * (1 - self.sums.own_share()))
        whole = sums + sum(kind.size() for kind in self._others.values())
        return Sizes(whole - segments - watches, segments, watches)

    def idle_values(self, since: int, now: int) -> set[Scope]:
        return idle_values(self._settings, self.sums.table, self.objectives.view(now), since)

    def drop_values(self, idle: set[Scope]) -> None:
        self.sums.keep_only(lambda scope: scope not in idle)
        self.objectives.drop(idle)
        self._dropped |= idle
        self.detail, self._learned = min(self.detail, Extent.CURRENT), None

    def drop_segments(self) -> None:
        """Their objectives stay, as every scrape needs the verdicts."""
        if any(scope.segment for scope in self.sums.table.scopes):
            self.sums.keep_only(lambda scope: not scope.segment)
        self.detail, self._learned = Extent.OWN, None

    def _learn(self, now: int) -> Learned:
        """How its answers come. That takes milliseconds, so it is kept while it still holds."""
        context, table, name = self._context, self.sums.table, self._name
        halves = sum(context.ledger.of(stat, name) for stat in (Stat.PREDICTED, Stat.ANSWERED))
        step = now // trail_grain(self._settings)
        if (kept := self._learned) and kept.step == step:
            is_plain = kept.learned.is_plain and halves < kept.halves * _GROWN
            if kept.sums is table.all or is_plain:
                return kept.learned
        found, parts = Learned(), context.parts.columns()
        if len(table.addresses) and may_have_signs(self._settings, table, parts):
            plain = answering_of(
                name, context.spelt_config(), table, parts, now, not context.forgets
            )
            answered = max(context.newest.get((each, "answer"), 0) for each in (name, ANY_MODEL))
            known = with_signs(plain, min(now, answered))
            found = Learned(known if known.has_signs else None, known.young_since)
        self._learned = _Kept(found, table.all, halves, step)
        return found

    def _exactness(self, now: int) -> Exactness:
        """A breach is explained from the counts before and after its onset. So is a comparison."""
        cuts, as_of = exactness(self.objectives.breaches(now), trail_grain(self._settings), now)
        return Exactness(cuts + self._edges, as_of)
