"""How finely rows are dated, which grows coarser with their age.

A window keeps 60 slices. The trail keeps a model's pairs and predictions through its whole past, in
slices that double in length.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import gcd
from typing import NamedTuple

import numpy as np

from recalld.arrays import Bools, Ints, runs
from recalld.config.model import Model
from recalld.config.values import EVER, MINUTE
from recalld.counts.block import Block, Stamps, Use
from recalld.counts.keys import Family, ScoreSum
from recalld.counts.plan import Gathered, Plan, slice_length

_SCORE_BINS, _PREDICTED_BINS = 32, 8
"""So many bins of a histogram are one in the trail."""
_DETAIL = 16
"""A slice of the trail is at most this part of its age."""


class TrailRule(NamedTuple):
    """What a model's trail takes."""

    first_epoch: int
    """The epoch from which on it takes rows; EVER if it has none."""
    delays_epoch: int
    """A prediction from before this epoch would have only its late answers' delays."""
    resolution: int
    explains: bool
    """It may have to explain a breach, so it keeps the scores too, coarsely."""


class TrailAge(NamedTuple):
    """How coarse a model's trail may grow."""

    newest: int
    """Ages are taken from this time."""
    resolution: int
    cuts: list[int]
    """No slice is merged across one of these times."""


def window_start(span: int, now: int) -> int:
    """When the oldest slice that is still in the window begins."""
    return now - span - (now - span) % slice_length(span)


def in_window(stamps: Stamps, window: Gathered, now: int) -> Bools:
    """Which stamps a window holds now. It takes no row from before it was configured."""
    is_shared = (stamps.window == 0) & (stamps.epoch >= window.first_epoch)
    is_its_own = (stamps.window == window.span) & (stamps.epoch == window.first_epoch)
    is_recent = stamps.time >= window_start(window.span, now)
    found: Bools = stamps.have(Use.WINDOWS) & (is_shared | is_its_own) & is_recent
    return found


def for_windows(block: Block, plan: Plan, now: int) -> Block:
    """The rows that are not the trail's, dated no more finely than their windows need.

    Those that have left every window lose their date, so they add up to one row a series.
    """
    stamps = block.stamps
    time, epoch = np.zeros((2, len(stamps.time)), np.int64)
    uses = stamps.uses & int(Use.TOTAL | Use.FIRST)
    for window in plan.windows:
        inside = in_window(stamps, window, now)
        starts = stamps.time - stamps.time % slice_length(window.span)
        time = np.maximum(time, starts * inside)
        epoch = np.maximum(epoch, window.first_epoch * inside)
        uses = uses | int(Use.WINDOWS) * inside
    predicted = stamps.predicted * (uses & int(Use.WINDOWS) > 0)
    return replace(block, stamps=Stamps(time, epoch, uses, stamps.window, predicted)).having(
        ~Use(0)
    )


def leaving_windows(block: Block, plan: Plan, now: int) -> Block:
    """The rows of `all` that have left every window, dated by their prediction's period.

    `for_windows` drops that period, and a repair still needs it.
    """
    stamps = block.stamps
    leaves = stamps.have(Use.TOTAL) & (stamps.predicted > 0)
    for window in plan.windows:
        leaves &= ~in_window(stamps, window, now)
    dated = Stamps.of(np.zeros_like(stamps.time), Use.TOTAL, predicted=stamps.predicted)
    return replace(block, stamps=dated).where(leaves[block.stamp])


def trail_resolution(settings: Model) -> int:
    """The shortest slice of a model's trail. Each objective's step is a multiple of it."""
    return gcd(MINUTE, *(goal.step for goal in settings.objectives))


def new_in_trail(block: Block, rule_of: Callable[[str], TrailRule]) -> Block:
    """What a spread block's NEW rows add to the trail."""
    rules = list(map(rule_of, block.models))
    if all(rule.first_epoch == EVER for rule in rules):
        return Block()
    since, delays_epoch, resolution, explains = np.array(rules, np.int64).T
    block, model = block.having(Use.NEW).with_own_stamps()
    family = block.families()
    epoch = block.stamps.epoch
    is_whole = np.array([not segment for segment, _ in block.values])[block.value]
    offset = _trail_offsets(family, block.offset, is_whole & (explains > 0)[block.model])
    wanted = (offset >= 0) & (epoch >= since[model])[block.stamp]
    wanted &= (family < Family.DELAYS) | (epoch >= delays_epoch[model])[block.stamp]
    time = block.stamps.time - block.stamps.time % resolution[model]
    stamps = Stamps.of(time, Use.TRAIL, predicted=block.stamps.predicted)
    return replace(block, offset=offset, stamps=stamps).where(wanted)


def coarsened(trail: Block, ages: Mapping[str, TrailAge]) -> Block:
    """Moves each row to the start of the slice that its age allows.

    The rows of a model that is not in `ages` stay as they are.
    """
    trail, model = trail.with_own_stamps()
    time = trail.stamps.time.copy()
    for code, own in runs(model):
        if age := ages.get(trail.models[code]):
            starts = slice_starts(time[own], age.newest, age.resolution)
            cuts = np.sort([0, *age.cuts])
            time[own] = np.maximum(starts, cuts[cuts.searchsorted(time[own], "right") - 1])
    return replace(trail, stamps=trail.stamps._replace(time=time))


def _trail_offsets(family: Ints, offset: Ints, explains: Bools) -> Ints:
    """Where each row goes in the trail; -1 for nowhere."""
    whole = (
        (family <= Family.PREDICTED)
        | (family == Family.JOINT_PREDICTED)
        | (family >= Family.DECISIONS)
    )
    found = np.where(whole, offset, -1)
    if explains.any():
        bin_ = offset - ScoreSum.HISTOGRAM
        scores = family == Family.SCORES
        sizes = (offset == ScoreSum.PAIRS) | (offset == ScoreSum.IGNORED)
        kinds = [
            scores & (bin_ >= 0),
            family == Family.PREDICTED_SCORES,
            (scores & sizes) | (family == Family.ARRIVALS),
        ]
        coarse = [offset - bin_ % _SCORE_BINS, offset - offset % _PREDICTED_BINS, offset]
        found = np.where(explains, np.select(kinds, coarse, found), found)
    return found


def _slice_lengths(times: Ints, newest: int, resolution: int) -> Ints:
    """The length of the trail's slice at each time.

    Lengths double with age, and each slice lies whole in the one that replaces it.

    >>> _slice_lengths(np.array([1000, 960, 0]), newest=1000, resolution=1).tolist()
    [1, 2, 32]
    """
    ticks = times // resolution
    now = newest // resolution
    doublings = np.zeros(len(times), np.int64)
    level = 1
    while (old := (now >> level) - (ticks >> level) > _DETAIL).any():
        doublings += old
        level += 1
    return resolution << doublings


def slice_starts(times: Ints, newest: int, resolution: int) -> Ints:
    """Where the trail's slices that hold these times begin, at their coarsest by `newest`."""
    starts: Ints = times - times % _slice_lengths(times, newest, resolution)
    return starts


def slice_ends(starts: Ints, newest: int, resolution: int) -> Ints:
    """The latest at which each of some slices, in order, may end.

    >>> slice_ends(np.array([0, 64, 96, 1000]), newest=1000, resolution=1).tolist()
    [32, 96, 128, 1001]
    """
    ticks = starts // resolution
    aligned = np.where(ticks > 0, ticks & -ticks, 2**20) * resolution
    ends = starts + np.minimum(aligned, _slice_lengths(starts, newest, resolution))
    found: Ints = np.minimum(ends, np.append(starts[1:], ends[-1:]))
    return found


def slice_around(time: int, newest: int, resolution: int) -> tuple[int, int]:
    """The start and end of the slice that holds a time, at its coarsest by `newest`."""
    length = int(_slice_lengths(np.array([time]), newest, resolution)[0])
    return time - time % length, time - time % length + length
