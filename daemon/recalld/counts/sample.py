"""A bounded sample of each model's predictions and pairs, with their features.

Rows are grouped by period, and pairs also by answer and by whether they are right. Every group
keeps equally many, so rare misses are all kept. A row stands for 1 over its `inclusion`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from recalld.arrays import Bools, Ints, Numbering, group_numbers, groups
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.counts.block import Block, Stamps, Use, merged
from recalld.counts.keys import Family, Measure
from recalld.counts.periods import QUARTER
from recalld.ingest.event import NO_STRATUM, Combination, Events, Role, concatenate
from recalld.ingest.features import (
    FIRST_CATEGORY,
    HEADER,
    MISSING,
    Words,
    layout_names,
    layout_word,
    packed,
    unpacked,
    word_code,
)
from recalld.names import is_abstention

KEPT_FOR = 35 * DAY
# The most predictions of one model. There may be as many pairs.
IN_A_BATCH = 4000
IN_A_DAEMON = 30_000
OVER_FILES = 150_000
_PREDICTION_PERIODS = ((0, MINUTE), (10 * MINUTE, 10 * MINUTE), (2 * HOUR, HOUR), (9 * DAY, DAY))
_PAIR_PERIODS = ((0, 10 * MINUTE), (2 * HOUR, 2 * HOUR), (2 * DAY, DAY))
"""From each age on, how long they are."""
_FEW_CLASSES = 50
_MOST_LAYOUTS = 200
_ROW_BYTES = 90
_USES = Use.TOTAL | Use.WINDOWS


@dataclass(frozen=True)
class Sample:
    """One model's sampled rows. A row whose combination has no answer is a prediction."""

    rows: Events = field(default_factory=lambda: concatenate([]))
    words: Words = field(default_factory=dict)

    @property
    def size(self) -> int:
        """In bytes, about."""
        rows = self.rows
        return len(rows) and len(rows) * (_ROW_BYTES + len(rows.column("features")[-1]))

    def plus(self, news: Sequence[Events], words: Words, most: int) -> "Sample":
        rows = _without_retracted(concatenate([self.rows, *news]))
        grown = Sample(rows, self.words | words)
        # It is thinned with some room to spare, so that most batches need not.
        is_full = max(np.bincount(are_pairs(rows)), default=0) > 1.2 * most
        return grown.only(_thinned(rows, most)) if is_full else grown

    def since(self, time: int, most: int) -> "Sample":
        """The sample without its rows from before this time. They go an hour's worth at once."""
        rows = self.rows
        if not len(rows) or (rows.time.min() >= time and len(rows) <= 2.4 * most):
            return self
        return self.only(_thinned(rows.take(rows.time >= time + HOUR), most))

    def only(self, rows: Events) -> "Sample":
        """The sample with just these rows, and no category that they lack.

        Layouts stay, since one may yet come with a pair.
        """
        tables = [table[:, HEADER:] for _, _, table in unpacked(rows.column("features").tolist())]
        used = {
            code for each in tables for code in np.unique(each[each >= FIRST_CATEGORY]).tolist()
        }
        layouts = [code for code, word in self.words.items() if layout_names(word)]
        used.update(layouts[-_MOST_LAYOUTS:])
        return Sample(rows.compact(), {c: word for c, word in self.words.items() if c in used})

    def watching(self, features: Collection[str]) -> "Sample":
        """The sample with no value of any other feature."""
        if self.features <= set(features):
            return self
        if not features:
            return Sample()
        values = self.rows.column("features").copy()
        words = dict(self.words)
        for layout, places, table in unpacked(values.tolist()):
            names = layout_names(words.get(layout, ""))
            kept = [at for at, name in enumerate(names) if name in features]
            table = table[:, [*range(HEADER), *(HEADER + at for at in kept)]]
            word = layout_word([names[at] for at in kept])
            table[:, 0] = word_code(word)
            words[word_code(word)] = word
            values[places] = np.fromiter(packed(table), object, len(places))
        return Sample(words=words).only(replace(self.rows, features=values))

    @property
    def features(self) -> set[str]:
        """The features that its rows have."""
        codes = [code for code, _, _ in unpacked(self.rows.column("features").tolist())]
        return {name for code in codes for name in layout_names(self.words.get(code, ""))}


def are_pairs(rows: Events) -> Bools:
    return rows.where(lambda names: names.answer is not None)


def sample_of(events: Events, most: int, seed: int) -> Events | None:
    """A batch's new rows for all models, and those that it takes back."""
    if events.features is None:
        return None
    events = events.take(np.not_equal(events.features, np.array(None))).compact()
    is_decision = events.where(lambda names: not is_abstention(names.prediction))
    predictions = np.flatnonzero(events.has(Role.PREDICTED) & events.has(Role.FIRST))
    pairs = np.flatnonzero(events.has(Role.PAIR) & is_decision)
    kinds = Numbering[Combination]()
    as_prediction, as_pair = (
        kinds.of(_kind(each, is_pair) for each in events.combinations) for is_pair in (False, True)
    )
    code = np.append(as_prediction[events.code[predictions]], as_pair[events.code[pairs]])
    places = np.append(predictions, pairs)
    weight = None if events.weight is None else events.weight[places]
    if weight is not None:  # a pick's weight is for its pair
        by_picks = events.where(lambda names: names.stratum.by_picks)
        weight[: len(predictions)][by_picks[predictions]] = np.nan
    rows = Events(list(kinds), code, events.time[places], weight=weight)
    rows.features = events.column("features")[places]
    rows.delay = None if events.delay is None else events.delay[places]
    random = np.random.default_rng([seed, int(rows.time.max(initial=0)), len(rows)])
    rows.draw = random.random(len(rows), np.float32)
    rows.inclusion = np.ones(len(rows), np.float32)
    if (retracted := events.has(Role.RETRACT)[places]).any():
        rows.role = retracted * int(Role.RETRACT)
        return rows.compact()
    return _thinned(rows, most).compact() if len(rows) else None


def count_missing(events: Events, words: Mapping[str, Words], resolution: int, epoch: int) -> Block:
    """Exactly, since a share of missing values is often tiny."""
    if events.features is None:
        return Block()
    is_new = events.has(Role.PREDICTED) & events.has(Role.FIRST)
    events = events.take(is_new & np.not_equal(events.features, np.array(None)))
    models, model = events.models()
    found = []
    layouts = {code: word for own in words.values() for code, word in own.items()}
    for layout, places, table in unpacked(events.column("features").tolist()):
        if layout not in layouts:
            continue
        group, one = group_numbers([model[places], events.time[places] // resolution])
        row, feature = np.nonzero(table[:, HEADER:] == MISSING)
        sizes = np.bincount(group).astype(float)
        stamp = np.append(np.arange(len(one)), group[row])
        time = events.time[places[one]]
        stamps = Stamps.of(
            time // resolution * resolution, _USES, epoch, predicted=time // QUARTER * QUARTER
        )
        none = np.zeros(len(stamp), np.int8)
        offset = np.append(np.zeros(len(one), np.int64), feature + 1)
        columns = model[places[one]][stamp], none, none, offset, stamp
        measures = [Measure(Family.FEATURES, about=layouts[layout])]
        amount = np.append(sizes, np.ones(len(row)))
        found.append(Block(models, [("", "")], measures, stamps, *columns, amount))
    return merged(found)


def _kind(names: Combination, is_pair: bool) -> Combination:
    answer, stratum = (names.answer, names.stratum) if is_pair else (None, NO_STRATUM)
    return Combination(names.model, answer, names.prediction, stratum=stratum)


def _without_retracted(rows: Events) -> Events:
    """A retraction removes the last row like it. If that was not kept, nothing stood for it."""
    gone = rows.has(Role.RETRACT)
    if not gone.any():
        return replace(rows, role=None)
    near = np.flatnonzero(np.isin(rows.time, rows.time[gone]) & are_pairs(rows))
    keys = zip(
        *(rows.column(name)[near].tolist() for name in ("code", "time", "features")), strict=True
    )
    standing = defaultdict[object, list[int]](list)
    for at, key in zip(near.tolist(), keys, strict=True):
        if not gone[at]:
            standing[key].append(at)
        elif standing[key]:
            gone[standing[key].pop()] = True
    return replace(rows.take(~gone), role=None)


def _thinned(rows: Events, most: int) -> Events:
    if len(rows) <= most:
        return rows
    draw = rows.column("draw")
    inclusion = rows.column("inclusion").copy()
    for number, own in groups(rows.models()[1] * 2 + are_pairs(rows)):
        if len(own) > most:
            group = _groups(rows, own, _PAIR_PERIODS if number % 2 else _PREDICTION_PERIODS)
            sizes = np.bincount(group)
            each = _fair_share(sizes, most)
            # The lowest draw that does not fit is the chance of all that do.
            ordered = np.sort(group * 2.0 + draw[own])
            cut = ordered[(sizes.cumsum() - sizes + each).clip(max=len(own) - 1)] % 2
            inclusion[own] = np.minimum(inclusion[own], np.where(sizes > each, cut, 1)[group])
    return replace(rows, inclusion=inclusion).take(draw < inclusion)


def _groups(rows: Events, own: Ints, periods: Sequence[tuple[int, int]]) -> Ints:
    time, code = rows.time[own], rows.code[own]
    ages, lengths = np.array(periods).T
    length = lengths[ages.searchsorted(time.max() - time, "right") - 1]
    answers = Numbering[object]().of(each.answer for each in rows.combinations)[code]
    is_right = rows.where(lambda names: names.answer == names.prediction)[own]
    is_few = np.count_nonzero(np.bincount(answers)) <= _FEW_CLASSES
    return group_numbers([(time - time % length) // MINUTE, is_right, answers * is_few])[0]


def _fair_share(sizes: Ints, most: int) -> int:
    """The most that each group may keep.

    >>> _fair_share(np.array([100, 2, 50]), most=30)
    14
    """
    ordered = np.sort(sizes)
    shares = (most - (ordered.cumsum() - ordered)) // np.arange(len(sizes), 0, -1)
    return max(1, int(shares[np.argmax(shares < ordered)]))
