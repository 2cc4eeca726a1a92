"""Changes to a store that no daemon is using."""

from collections.abc import Callable, Iterator, Sequence

from recalld.config.settings import Config
from recalld.errors import ConfigError
from recalld.join.entry import Changes, decode, encode
from recalld.pipeline.journal import Journal
from recalld.scoreboard.board import Scoreboard
from recalld.scoreboard.snapshot import gathered
from recalld.store.codec import pack
from recalld.store.store import Move, Store


def stored_board(config: Config, store: Store, now: int, must_match: bool = False) -> Scoreboard:
    """With `must_match`, refuse a config under which some stored window or objective is dropped."""
    journal = Journal(config, store)
    journal.catch_up(now)
    if must_match and not set(journal.gathered) <= set(gathered(config)):
        raise ConfigError(
            "The state has windows or objectives that this config lacks, and they would be lost. "
            "Give the daemon's own config with -c."
        )
    return journal.board


def forget_models(store: Store, board: Scoreboard, chosen: Callable[[str], bool], now: int) -> None:
    """Remove their counts, objectives and waiting halves."""
    snapshot = board.snapshot(now).without(chosen)
    store.replace(pack(snapshot), _halves_without(store, chosen), ())


def forget_objectives(
    store: Store, board: Scoreboard, chosen: Callable[[str], bool], now: int
) -> None:
    """End their breaches, and let their baselines be learned again."""
    snapshot = board.snapshot(now)
    snapshot.watches = [each for each in snapshot.watches if not chosen(each[0].model)]
    store.replace(pack(snapshot), (), ())


def start_over(store: Store, config: Config, moves: Sequence[Move], now: int) -> None:
    """Empty the counts and the join, and move the positions, as one change."""
    halves = (Changes([], [], [(k, body) for k, _, body in page]) for page in store.all_halves())
    store.replace(pack(Scoreboard(config).snapshot(now)), halves, moves)


def _halves_without(store: Store, chosen: Callable[[str], bool]) -> Iterator[Changes]:
    for page in store.all_halves():
        changes = Changes([], [], [])
        for key, due, was in page:
            entry = decode(was)
            entry.predictions = [half for half in entry.predictions if not chosen(half.model)]
            entry.answers = [half for half in entry.answers if not chosen(half.model)]
            if not (entry.predictions or entry.answers):
                changes.removed.append((key, was))
            elif (body := encode(entry)) != was:
                changes.changed.append((key, due, body, was))
        yield changes
