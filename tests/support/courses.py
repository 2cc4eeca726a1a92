"""Simulated courses of a recall, through the objective's own test."""

import numpy as np

from recalld.analysis.objectives.cusum import DetectorState, Rule
from recalld.analysis.objectives.detector import Detector
from recalld.analysis.objectives.trials import Units
from recalld.config.values import MINUTE

DAY = 1440


def spans_of(rng, hourly, phases, weight=1, margin=0):
    """`phases` are of minutes and a recall, which moves by 0.015 from hour to hour.

    One miss in `weight` is seen. The spans are in minutes from 1.
    """
    recall = np.concatenate([np.full(minutes, ratio) for minutes, ratio in phases])
    recall += rng.normal(0, 0.015, len(recall) // 60 + 1).repeat(60)[: len(recall)]
    trials = rng.poisson(hourly / 60, len(recall))
    hits = rng.binomial(trials, recall)
    misses = rng.binomial(trials - hits, 1 / weight)
    steps = np.flatnonzero(hits + misses)
    sums = np.stack([hits, hits, misses * weight, misses * weight**2], axis=1)[steps]
    watch = Detector.of_steps(Rule(0.8, None, MINUTE, margin), steps + 1, sums.astype(float))
    watch.marks = [DetectorState(units=Units(1, weight))]
    return watch.state(len(recall) + 1).breaches


def minutes_to_open(hourly, to, runs, weight=1, margin=0):
    phases = (DAY, 0.85), (60 + 20_000 * weight // hourly, to)
    found = (
        spans_of(np.random.default_rng(n), hourly, phases, weight, margin) for n in range(runs)
    )
    return np.median(
        [min((s.start - DAY for s in each if s.start > DAY), default=np.inf) for each in found]
    )


def courses(hourly, to, runs, weight=1):
    """The median minutes to open and to close, and the share of second drops that page."""
    opened = minutes_to_open(hourly, to, runs, weight)
    length, closed, again = round(3 * opened), [], []
    for seed in range(runs):
        phases = (DAY, 0.85), (length, to), (4 * DAY, 0.85), (length, to)
        spans = spans_of(np.random.default_rng(seed), hourly, phases, weight)
        if first := [span for span in spans if DAY < span.start <= DAY + length]:
            closed.append((first[-1].end or np.inf) - DAY - length)
        again.append(any(span.start > 5 * DAY + length for span in spans))
    return opened, np.median(closed), np.mean(again)


def lasting(hourly, to, runs, weight=1):
    """The share of runs in which 20 days of a drop are one breach."""
    found = (
        spans_of(np.random.default_rng(n), hourly, [(20 * DAY, to)], weight) for n in range(runs)
    )
    return np.mean([[span.end for span in spans] == [None] for spans in found])
