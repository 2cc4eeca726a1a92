"""Work on a store from outside the daemon. It holds one model in memory at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from recalld.config.settings import Config
from recalld.counting.tally import Tally
from recalld.events.ledger import Ledger
from recalld.pipeline.erasing import without_halves
from recalld.pipeline.loading import saved_model, stored_models
from recalld.query.view import View
from recalld.state.board import Scoreboard
from recalld.store.codec import Unreadable, pack, unpack
from recalld.store.shapes import Head
from recalld.store.store import Commit, Move, Store


class StoredState:
    """The snapshot's head and the journal, at one moment."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config.model_copy(update={"retire_after": None}), store
        self.sequence, snapshot, journal = store.read(None)
        self._after, body = snapshot or (0, b"")
        try:
            self._head = unpack(body, Head) if body else Head()
            self._tallies = [unpack(each, Tally) for each in journal]
        except Unreadable as error:
            raise store.damaged(str(error)) from None
        self._touched = [
            {s.model for s in t.counts.scopes} if t.counts else set() for t in self._tallies
        ]
        named = set[str]()
        for tally in (self._head.rest, *self._tallies):
            named = named.difference(tally.forgotten).union(model for model, _ in tally.newest)
        self.plan = next((t.plan for t in reversed(self._tallies) if t.plan), self._head.plan)
        self.models = sorted((named | stored_models(store).keys()) - {""})

    def board(self, model: str, now: int) -> Scoreboard:
        """A scoreboard of one model."""
        head, store = Head(self._head.plan, self._head.rest.of_models(model.__eq__)), self._store
        board = Scoreboard(self._config, head, self._after, lambda name: saved_model(store, name))
        board.has_every_model = False
        for tally, touched in zip(self._tallies, self._touched, strict=True):
            own = (
                tally
                if model in touched
                else replace(tally, counts=None, history=None, tail=None, examples=[])
            )
            board.apply(own.of_models(model.__eq__), now)
        board.open({model: 0}, now)
        return board

    def view(self, model: str, now: int) -> View:
        return self.board(model, now).view(now, [model])

    def forget_models(self, chosen: Callable[[str], bool]) -> None:
        """Remove their counts, objectives and waiting halves. No daemon may be running."""
        store = self._store
        with store.transaction():
            for model in filter(chosen, self.models):
                store.remove_model(model)
            rest = self._head.rest.of_models(lambda model: not chosen(model))
            rest.ledger = ledger = Ledger(rest.ledger)
            for page in store.pages("entries"):
                changes, fewer = without_halves(page, lambda half: chosen(half.model))
                store.change_halves(changes)
                ledger.merge(fewer)
            store.put_snapshot(self._after, pack(Head(self._head.plan, rest)))
            store.drop_journal(self._after)
            for sequence, tally in enumerate(self._tallies, self._after + 1):
                store.put_tally(sequence, pack(tally.of_models(lambda model: not chosen(model))))
        store.erase_deleted(thoroughly=True)

    def forget_objectives(self, models: list[str], now: int) -> None:
        """End their breaches, and let their baselines be learned again."""
        plan = self.plan.without_objectives(self._config, models, now)
        self._store.commit(Commit(tally=pack(Tally(plan=plan))))


def start_over(store: Store, moves: Sequence[Move]) -> None:
    """Empty the counts and the join, and move the positions, as one change."""
    with store.transaction():
        store.empty()
        for move in moves:
            store.move(move)
        store.put_snapshot(store.sequence(), pack(Head()))
