"""How many series a config makes, found by exporting a made-up model."""

from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from recalld.config.settings import Config
from recalld.counting.last_pairs import tail_of
from recalld.counting.tally import Tally, count, newest_times
from recalld.events.event import SETTLED, WHOLE, Combination, Events
from recalld.exporter.exposition import Exposition
from recalld.scoreboard.board import Scoreboard

_TIME = 10**12


class Series(NamedTuple):
    classes: int
    whole: int
    per_segment_value: int


def series_of(config: Config, model: str) -> Series:
    """At most, for one model. One whose classes are learned is taken to have two."""
    settings = config.model(model)
    classes = settings.classes or (settings.negative_class or "0", settings.positive_class)
    cells = [(c, c) for c in classes]
    cells += islice(permutations(classes, 2), config.metrics.confusion_cells)
    segments = tuple((name, "a value") for name in settings.segments)
    scored = settings.is_scored(*classes)
    kinds = [
        Combination(model, (a,), (p,), segments)
        if settings.multilabel
        else Combination(model, a, p, segments, settings.positive_class if scored else None)
        for a, p in cells
    ]
    code = np.tile(np.arange(len(kinds)), 1 + 1000 // len(kinds))
    events = Events(kinds, code, np.full(len(code), _TIME), np.full(len(code), 0.5))
    events.role = np.full(len(code), WHOLE | SETTLED)
    board, exposition = Scoreboard(config), Exposition(config.metrics)
    tail = tail_of(events, board.last)
    board.apply(Tally(count(events, 1000), newest=newest_times(events), tail=tail), _TIME)
    exposition.add_scores(view := board.view(_TIME))
    exposition.add_progress(view)
    samples = (sample.labels for family in exposition.collect() for sample in family.samples)
    by_segment = ["segment" in labels for labels in samples if labels.get("model") == model]
    per_value = -(-sum(by_segment) // max(1, len(segments)))
    return Series(len(classes), len(by_segment) - sum(by_segment), per_value)
