"""Reads one model from the store: as it was last written whole, and what was added since."""

from collections.abc import Iterator, Sequence

from recalld.counting.keys import Scope
from recalld.counting.tally import Tally
from recalld.state.residents import Saved
from recalld.store.codec import Unreadable, unpack
from recalld.store.shapes import StoredModel
from recalld.store.store import Store


def stored_models(store: Store) -> dict[str, int]:
    """With a time at which each is known to have had an event."""
    return dict.fromkeys(store.models_with_additions(), 0) | store.models()


def saved_model(store: Store, name: str) -> Saved:
    with store.transaction(read_only=True):
        return opened(store, store.model(name), store.additions(name))


def opened(
    store: Store, whole: tuple[int, bytes] | None, additions: Sequence[tuple[int, bytes]]
) -> Saved:
    after, body = whole or (0, b"")
    try:
        counts = unpack(body, StoredModel) if body else StoredModel()
    except Unreadable as error:
        raise store.damaged(str(error)) from None
    # An addition that the counts hold already is there for the history.
    later = {sequence: body for sequence, body in additions if sequence > after}
    return Saved(max([after, *later]), counts, tallies_in(store, list(later.values())))


def tallies_in(store: Store, bodies: Sequence[bytes]) -> Iterator[Tally]:
    for body in filter(None, bodies):
        try:
            yield unpack(body, Tally)
        except Unreadable as error:
            raise store.damaged(str(error)) from None


def stored_scopes(store: Store, name: str) -> set[Scope]:
    _, counts, additions = saved_model(store, name)
    scopes = set(counts.sums.table.scopes if counts.sums else [])
    return scopes.union(*(tally.counts.scopes for tally in additions if tally.counts))
