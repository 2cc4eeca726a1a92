"""Moves counts from the journal to their models in the store, in steps that each stand alone.

A save appends to each model what it has been given since the last. Once those additions outweigh
the model, it is written anew with them, and its history takes them in. So the bytes that are
written follow what was counted, and not what is held.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

from recalld.counting.history import history_in
from recalld.counting.tally import added_up
from recalld.pipeline.history import age_history, write_history
from recalld.pipeline.loading import opened, tallies_in
from recalld.query.view import Extent
from recalld.state.additions import in_portions
from recalld.state.board import Scoreboard
from recalld.state.model import ModelCounts
from recalld.state.residents import Saved
from recalld.store.codec import pack
from recalld.store.shapes import StoredModel
from recalld.store.store import Stamp, Store

Steps = Iterator[bool]
"""Each is short. It gives False if it has to wait for a reader or another replica."""

_MODELS_AT_ONCE, _BYTES_AT_ONCE = 50, 2 * 2**20
_FEWEST_ADDED_BYTES, _MOST_ADDITIONS = 2**18, 200


class Saver:
    def __init__(
        self, board: Scoreboard, store: Store, saved_up_to: int, now: Callable[[], int]
    ) -> None:
        self._board, self._store, self._now = board, store, now
        self.saved_up_to = saved_up_to
        self.outgrown: dict[str, None] = {}
        """The models that are due to be written anew, in order."""

    def save(self) -> Steps:
        board, at = self._board, self._board.published
        for names in self._groups():
            while not self._append(names, at.sequence):
                yield False
            for name in names:
                yield True
                while not self._release(name, at.sequence):
                    yield False
        self._store.cut_journal(at.sequence, pack(at.head()), self._now())
        self.saved_up_to = at.sequence
        while board.context.forgets and self._age():
            yield True

    def rewrite(self, name: str) -> Steps:
        store, board = self._store, self._board
        with store.transaction(read_only=True):
            whole, additions = store.model(name), store.additions(name)
        saved = opened(store, whole, additions)
        counts: list[StoredModel] = []
        yield from self._add_up(name, saved, counts)
        body, sums = pack(counts[0]), counts[0].sums
        history = []
        for piece in history_in(tallies_in(store, [body for _, body in additions]), board.plan):
            history.append(piece)
            yield True
        read = [Stamp(sequence, len(each)) for sequence, each in additions]
        with store.saving() as may:
            # Else another replica has been at it, or is; or it was forgotten.
            if (
                may
                and store.addition_sizes(name)[: len(read)] == read
                and store.model_size(name).sequence == (whole[0] if whole else 0)
            ):
                heard = int(sums.table.heard.max(initial=0)) if sums else 0
                store.put_model(name, saved.sequence, heard, body)
                if read:
                    now = self._now() if board.context.forgets else None
                    write_history(store, board.config.history, added_up(history), now)
                    store.drop_additions(name, read[-1].sequence)

    def _add_up(self, name: str, saved: Saved, result: list[StoredModel]) -> Steps:
        """Those in memory will do, if they are whole and of the same moment."""
        board, model = self._board, None
        portions = in_portions(saved.additions)
        while not result:
            with board.if_free() as residents:
                now = self._now()
                if residents and model is None:
                    model = residents.held(name, saved.sequence, now)
                    if model and (model.sequence, model.detail) == (saved.sequence, Extent.WHOLE):
                        portions = iter([])
                    else:
                        model = ModelCounts(name, board.context, saved.counts, saved.sequence)
                if residents and model:
                    if portion := next(portions, None):
                        model.add(portion, now)
                    else:
                        residents.tidy_apart(name, model, now)
                        result.append(model.stored())
                        board.forget_if_retired(name)
            yield residents is not None

    def _groups(self) -> Iterator[list[str]]:
        backlog, names, size = self._board.backlog, [], 0
        for name in backlog.models():
            names.append(name)
            size += sum(len(share.amounts) for share in backlog.of(name).held)
            if len(names) == _MODELS_AT_ONCE or size > _BYTES_AT_ONCE:
                yield names
                names, size = [], 0
        if names:
            yield names

    def _append(self, names: list[str], up_to: int) -> bool:
        store, backlog = self._store, self._board.backlog
        with store.saving() as may:
            if not may:
                return False
            snapshot = store.snapshot_sequence()
            for name in names:
                whole, added = store.model_size(name), store.addition_sizes(name)
                after = max(snapshot, added[-1].sequence if added else 0)
                # No addition may lie across what the model was written with.
                for start, end in pairwise((after, min(max(after, whole.sequence), up_to), up_to)):
                    for shares in backlog.of(name).portions(max(start, after), end):
                        body = pack(backlog.tally(name, shares))
                        store.add_to_model(name, shares[-1].sequence, body)
                        added.append(Stamp(shares[-1].sequence, len(body)))
                size = sum(each.size for each in added)
                if size > max(whole.size, _FEWEST_ADDED_BYTES) or len(added) > _MOST_ADDITIONS:
                    self.outgrown[name] = None
        return True

    def _release(self, name: str, up_to: int) -> bool:
        """Counts that miss what is dropped must be read back, so that is a last resort."""
        board = self._board
        with board.if_free() as residents:
            if residents:
                residents.tidy(name, up_to, self._now())
            elif board.backlog.size < 2 * board.most_backlog:
                return False
            board.backlog.drop(name, up_to)
        return True

    def _age(self) -> bool:
        with self._store.saving() as may:
            return may and age_history(
                self._store, self._board.plan, self._board.config.history, self._now()
            )
