"""Runs simulated counts through the real counter and state, with no JSON in between."""

import numpy as np

from recalld.analysis.scores.card import each_card
from recalld.config.load import parse_config
from recalld.config.values import MINUTE
from recalld.counts.counter import count_batch
from recalld.counts.delta import Delta, newest_times
from recalld.counts.keys import Scope
from recalld.ingest.event import Combination, Events, Role
from recalld.ingest.strata import stratified
from recalld.state.state import State
from tests.support.engine import NOW, Engine, pair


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


def apply(state, events, now):
    events = stratified(events, state.config, state.config.fields.sampling)
    counts = count_batch(events, {}, state.plan, state.config)
    state.apply(Delta(counts, newest=newest_times(events)))


def board_after(config, by_minute):
    """The state, and the time at which the minutes end."""
    state = State(parse_config(config), forgets=False)
    minutes, days = len(next(iter(by_minute.values()))), 30 * 1440
    for first in range(0, minutes, days):
        some = {key: counts[first : first + days] for key, counts in by_minute.items()}
        apply(state, events_of(some, NOW + first * MINUTE), NOW + minutes * MINUTE)
    return state, NOW + minutes * MINUTE


def breach_minutes(config, by_minute):
    state, end = board_after(config, by_minute)
    return np.array([(breach.start - NOW) // MINUTE for breach in state.breaches(end)])


def onset_errors(per_hour, to, runs):
    """In minutes, for drops from 0.85 after a day."""
    rng, errors = np.random.default_rng(1), []
    config = {"objectives": [{"class": "1", "at_least": 0.8}]}
    for _ in range(runs):
        positives = rng.poisson(per_hour / 60, 1440 + 600)
        hits = rng.binomial(positives, np.where(np.arange(len(positives)) < 1440, 0.85, to))
        state, end = board_after(
            config, {("1", "1", None): hits, ("1", "0", None): positives - hits}
        )
        errors += [(breach.onset - NOW) / MINUTE - 1440 for breach in state.breaches(end)[-1:]]
    return np.array(errors)


def ever_apart(new, old, paired, runs, window="all", readings=30):
    """For each run: whether any reading calls the recalls different. 60 positives come a minute."""
    rng, found = np.random.default_rng(1), []
    config = {"join": {}, "windows": [window], "models": {"new": {"baseline": "old"}}}
    for _ in range(runs):
        engine, apart = Engine(**config, history="off"), False
        for minute in range(readings):
            hits = (rng.random((60, 2)) < (new, old)).astype(int).tolist()
            engine.wait(MINUTE).send(
                *(
                    pair(1, hit, model=model, id=f"{minute} {n}" if paired else None)
                    for n, row in enumerate(hits)
                    for model, hit in zip(("new", "old"), row, strict=True)
                )
            )
            apart |= engine.compared(window=window)["verdict"] != "undecided"
        found.append(apart)
    return found


def drift_warnings(per_hour, days, collapse_at=None, positives=0.1, seed=1):
    """The minutes at which RecalldDrift would begin to fire.

    Through each day, the volume swings by half and the share of positives by a quarter.
    """
    rng, state = (
        np.random.default_rng(seed),
        State(parse_config({"join": {}, "history": "off"})),
    )
    combinations = [Combination("m", None, name, positive="1") for name in "01"]
    fired, high, windows = [], 0, state.config.every_window
    for minute in range(int(days * 1440)):
        cycle, now = np.sin(2 * np.pi * minute / 1440), NOW + minute * MINUTE
        share = 0 if collapse_at and minute >= collapse_at else positives * (1 + cycle / 4)
        code = (rng.random(rng.poisson(per_hour / 60 * (1 + cycle / 2))) < share).astype(np.int64)
        scores = np.abs(code - rng.beta(1, 3, len(code)) / 2)
        events = Events(combinations, code, np.full(len(code), now), scores)
        events.role = np.full(len(code), Role.PREDICTED | Role.FIRST)
        apply(state, events, now)
        cards = (
            each_card(
                state.view(now).cards([Scope("m")], windows), ["prediction_drift", "score_drift"]
            )
            if state.every_name
            else ()
        )
        high = (high + 1) * any(value > 0.1 for card in cards for value in card.overall.values())
        fired += [minute] * (high == 3)
    return fired
