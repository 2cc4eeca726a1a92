"""Seeded traffic whose answers are late or missing, through the real loop, with a known truth."""

import logging
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios
from recalld.config.values import DAY, HOUR
from recalld.counts.keys import Scope
from recalld.ingest.records import Records
from recalld.sources.source import Batch
from tests.support.engine import NOW, Engine

POSITIVE, RECALL, FALSE_ALARMS = 0.3, 0.85, 0.07
GOAL = {"metric": "recall", "class": 1, "at_least": 0.8}

ANSWERED = {
    "all": lambda answer, prediction: np.ones(len(answer)),
    "40% at random": lambda answer, prediction: np.full(len(answer), 0.4),
    "all flagged, 30% of the rest": lambda answer, prediction: np.where(prediction, 1, 0.3),
    "only positives": lambda answer, prediction: answer * 1.0,
}
DELAYS = {
    "a minute": (1 / 1440, 1 / 1440),
    "2 days": (2, 2),
    "mistakes 1 day, others 3": (1, 3),
    "mistakes 3 days, others 1": (3, 1),
    "mistakes 3 days, others 10": (3, 10),
}
"""The median days until a mistake is answered, and until a right prediction is."""
TRAFFIC = ("nightly", "a daily cycle", "triples")


class Stream(NamedTuple):
    """`answered` is NaN for a prediction that gets no answer."""

    time: np.ndarray
    answer: np.ndarray
    prediction: np.ndarray
    answered: np.ndarray


def truth(recall=RECALL):
    tp, fn = POSITIVE * recall, POSITIVE * (1 - recall)
    fp = (1 - POSITIVE) * FALSE_ALARMS
    f1 = 2 * tp / (2 * tp + fp + fn)
    return {"recall": recall, "precision": tp / (tp + fp), "f1": f1, "accuracy": 1 - fp - fn}


def drawn(days, answered="all", delays="2 days", traffic="nightly", seed=0, a_day=800, drop=None):
    """`drop` is a day, and the recall from then on."""
    rng = np.random.default_rng(seed)
    sizes = [a_day * (3 if traffic == "triples" and d >= days * 2 // 3 else 1) for d in range(days)]
    day = np.arange(days).repeat(sizes)
    within = 0 if traffic == "nightly" else rng.beta(3, 3, len(day)) * DAY
    time = np.sort(NOW + day * DAY + within).astype(np.int64)
    answer = rng.random(len(day)) < POSITIVE
    recall = np.where(day >= drop[0], drop[1], RECALL) if drop else RECALL
    prediction = rng.random(len(day)) < np.where(answer, recall, FALSE_ALARMS)
    median = np.where(answer != prediction, *DELAYS.get(delays, delays)) * DAY
    late = (time + median * rng.lognormal(0, 0.7, len(day))).round()
    comes = rng.random(len(day)) < ANSWERED[answered](answer, prediction)
    return Stream(time, answer * 1, prediction * 1, np.where(comes, late, np.nan))


def records(stream, start, end, more=lambda at: {}):
    """Both halves that are dated after `start`, up to `end`."""
    for half, times, values in (
        ("prediction", stream.time, stream.prediction),
        ("answer", stream.answered, stream.answer),
    ):
        for at in np.flatnonzero((times > start) & (times <= end)).tolist():
            record = {"id": at, "timestamp": int(times[at]), half: int(values[at])}
            yield record | (more(at) if half == "prediction" else {})


def played(engine, stream, days, every=DAY, more=lambda at: {}):
    """Sends the stream as time passes, and gives the day after each stretch."""
    sent = NOW - 1
    for end in range(NOW + every - HOUR, NOW + days * DAY, every):
        engine.now = end
        if rows := list(records(stream, sent, end, more)):
            engine.feed.batches.append(Batch([Records(rows, lambda at: f"record {at}")]))
        engine.wait(0)
        sent = end
        yield (end - NOW) / DAY


class Outcome(NamedTuple):
    covered: dict
    """By window and ratio, for each reading: whether it held the truth; None if absent."""
    pages: list
    """The days on which a breach was seen to have opened."""
    unknown: float
    """The share of readings at which the objective could not be judged."""


def watched(stream, days, every=6 * HOUR, join=None):
    """Under `join` and one objective. The ratios are read once a day."""
    logging.disable(logging.WARNING)
    engine = Engine(join=join or {}, objectives=[GOAL], windows=["24h", "7d"], history=False)
    covered, pages, unknown, was = defaultdict(list), [], [], False
    for turn, day in enumerate(played(engine, stream, days, every), 1):
        view = engine.view()
        breached = any(v.breached_since is not None for v in view.verdicts)
        pages += [day] * (breached and not was)
        was = breached
        unknown.append(any(v.unknown for v in view.verdicts))
        if turn % (DAY // every):
            continue
        cards = view.cards([Scope("default")], view.config.every_window, scores=False)
        for window, card in zip(view.windows, each_card(cards, FOUR_RATIOS), strict=True):
            ratios = four_ratios(card, "1")
            is_read = card.pairs and _holds_new_pairs(window, turn * every // DAY)
            for name, true in truth().items() if is_read else ():
                if ratios[name] is not None:
                    covered[window, name].append(
                        ratios[f"{name}_lower"] <= true <= ratios[f"{name}_upper"]
                    )
                elif card.uncovered:
                    covered[window, name].append(None)
        engine.save()
    logging.disable(logging.NOTSET)
    return Outcome(covered, pages, float(np.mean(unknown)))


def _holds_new_pairs(window, day):
    """Readings that share most of their pairs would hold the truth, or miss it, together."""
    return {"24h": True, "7d": day % 7 == 0}.get(window, day.bit_count() == 1)


def shares(outcomes):
    """Of all readings: how many of those shown held the truth, and how many were left out."""
    readings = [each for one in outcomes for own in one.covered.values() for each in own]
    shown = [each for each in readings if each is not None]
    return np.mean(shown) if shown else None, 1 - len(shown) / len(readings)
