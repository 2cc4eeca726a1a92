"""Runs simulated counts through the real counter and scoreboard, with no JSON in between."""

import numpy as np

from recalld.config.load import parse_config
from recalld.config.values import MINUTE
from recalld.counting.counter import count
from recalld.counting.tally import Tally, newest_times
from recalld.events.event import Combination, Events, Role
from recalld.scoreboard.board import Scoreboard
from tests.support.engine import NOW


def events_of(by_minute, start=NOW, model="m"):
    """From counts for each minute, by answer, prediction and weight. No answer means none came."""
    combinations = [Combination(model, answer, said) for answer, said, _ in by_minute]
    sizes = [counts.sum() for counts in by_minute.values()]
    code = np.arange(len(sizes)).repeat(sizes)
    minutes = np.concatenate(
        [np.arange(len(counts)).repeat(counts) for counts in by_minute.values()]
    )
    events = Events(combinations, code, start + minutes * MINUTE)
    events.weight = np.array([np.nan if w is None else w for *_, w in by_minute], float)[code]
    roles = [Role.WHOLE if answer else Role.PREDICTED | Role.FIRST for answer, *_ in by_minute]
    events.role = np.array(roles)[code]
    return events


def apply(board, events, now):
    counts = count(events, board.plan.grain, board.config)
    board.apply(Tally(counts, newest=newest_times(events)), now)


def board_after(config, by_minute):
    """The scoreboard, and the time at which the minutes end."""
    board = Scoreboard(parse_config(config), forgets=False)
    minutes, days = len(next(iter(by_minute.values()))), 30 * 1440
    for first in range(0, minutes, days):
        some = {key: counts[first : first + days] for key, counts in by_minute.items()}
        apply(board, events_of(some, NOW + first * MINUTE), NOW + minutes * MINUTE)
    return board, NOW + minutes * MINUTE


def breach_minutes(config, by_minute):
    board, end = board_after(config, by_minute)
    return np.array([(breach.start - NOW) // MINUTE for breach in board.breaches(end)])
