"""Replaces or drops a period of some models, as one change that every replica follows."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypedDict, TypeVar

import numpy as np

from recalld.analysis.query.past import past_of
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.history import time_in
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios
from recalld.analysis.summary.shapes import Ratios
from recalld.config.settings import Config
from recalld.config.values import EVER
from recalld.counts.block import Block, merged
from recalld.counts.delta import Delta
from recalld.counts.keys import Family
from recalld.counts.periods import Period, Periods
from recalld.daemon.loop import Loop
from recalld.daemon.recounting import Order, Recount
from recalld.errors import ConfigError, Failure
from recalld.ingest.ledger import Ledger, Stat
from recalld.join.mending import Mending
from recalld.names import counted, nearest, show
from recalld.state.repairs import ModelRows, Replacement, model_after, negated
from recalld.state.state import State
from recalld.state.store.codec import pack
from recalld.state.store.picks import PickChanges
from recalld.state.store.store import Conflict

_TRIES = 50
_T = TypeVar("_T")

_Class = TypedDict("_Class", {"class": str | None})


class PeriodRatios(Ratios):
    predictions: int


class Planned(_Class):
    """What the period of one model holds, and would hold."""

    model: str
    before: PeriodRatios | None
    after: PeriodRatios | None


class Outcome(TypedDict):
    since: str
    until: str
    models: list[Planned]
    notes: list[str]
    done: bool


def period_of(config: Config, asked: Mapping[str, str | None], now: int) -> Period:
    if not config.history:
        raise ConfigError("A repair goes by the history, and `history` is off in the config.")
    periods = Periods("hour", config.history.timezone)
    since, until = (time_in(key, asked.get(key), periods, now) for key in ("since", "until"))
    if since is None or until is None or since >= until:
        raise ConfigError("Give `since`, and an `until` that comes after it.")
    return Period(since, until)


def alone(loop: Loop, work: Callable[[], _T]) -> _T:
    """Does some work in one transaction, while other replicas wait. Call on the loop's thread."""
    journal = loop.journal
    for _ in range(_TRIES):
        with suppress(Conflict):
            with journal.store.alone():
                journal.catch_up(loop.now())
                journal.state.take_shards(journal.store)
                done = work()
            loop.catch_up()
            return done
        time.sleep(0.1)
    raise Failure("Another replica is saving, so nothing was changed. Try again.")


def commit_mended(loop: Loop, delta: Delta, mending: Mending) -> None:
    """Call inside `alone`. The checkpoint that it asks for erases what the store held before."""
    store = loop.journal.store
    store.picks.change(PickChanges(removed=mending.output.picks.closed))
    mending.ledger.merge(delta.ledger)
    delta.ledger = mending.ledger
    of_join = loop.batches.delta_of(mending.output)
    of_join.checkpoint = loop.now()
    for each in (delta, of_join):
        store.append(pack(each))
    store.fence()


def check(loop: Loop, order: Order) -> None:
    """Raises Failure if the period cannot be repaired. Call on the loop's thread."""
    state = loop.journal.state
    for model in order.models if order.drops else ():
        if model not in state.every_name:
            raise Failure(
                f"No stored model is called {show(model)}.{nearest(model, state.every_name)}"
            )
    with _reading(loop):
        _takes_in_undated(loop, order)


def repair(loop: Loop, recount: Recount, for_real: bool) -> Outcome:
    """Call on the loop's thread. Raises Failure."""
    order = recount.order
    zone = _hours(recount.config)
    with _reading(loop):
        planned = [_planned(loop, recount, model) for model in order.models]
    notes = list(_notes(loop.journal.state, recount))
    if for_real:
        alone(loop, lambda: _replace(loop, recount))
    since, until = map(zone.name, order.period)
    return {"since": since, "until": until, "models": planned, "notes": notes, "done": for_real}


@contextmanager
def _reading(loop: Loop) -> Iterator[None]:
    journal = loop.journal
    with journal.store.transaction(read_only=True):
        journal.catch_up(loop.now())
        journal.state.take_shards(journal.store)
        yield


def _hours(config: Config) -> Periods:
    return Periods("hour", config.timezone)


def _rows(loop: Loop, model: str) -> ModelRows:
    return ModelRows(loop.journal.state, loop.journal.store, model, loop.now())


def _takes_in_undated(loop: Loop, order: Order) -> dict[str, bool]:
    """By model: whether the period takes in its counts that have no date.

    Raises Failure, naming bounds that would do, if the counts are too coarse.
    """
    hours = _hours(loop.journal.state.config)
    asked = order.period
    period = Period(hours.start(asked.since), hours.end(hours.start(asked.until - 1)))
    while True:
        found = {
            model: _rows(loop, model).bounds_for(period)
            for model in _touched(loop.journal.state, order)
        }
        since, until = zip(*(bounds for bounds, _ in found.values()), strict=True)
        if (wider := Period(min(since), max(until))) == period:
            break
        period = wider
    if period != asked:
        raise Failure(
            "The stored counts are too coarse for those bounds, so nothing was changed. These "
            f"would do: --since {hours.name(period.since)} --until {hours.name(period.until)}"
        )
    return {model: undated for model, (_, undated) in found.items()}


def _shadows(state: State, order: Order) -> list[str]:
    """Other models that are compared with one of these, id by id."""
    others = sorted(state.every_name - {*order.models})
    return [
        m
        for m in others
        if state.config.baseline_of(m) in order.models and state.config.model(m).join
    ]


def _touched(state: State, order: Order) -> list[str]:
    return [*order.models, *_shadows(state, order)]


def _replace(loop: Loop, recount: Recount) -> None:
    state = loop.journal.state
    store = loop.journal.store
    now = loop.now()
    order = recount.order
    period = recount.order.period
    if state.config is not recount.config or state.plan.epoch != recount.plan.epoch:
        raise Failure("The config changed meanwhile, so nothing was changed. Try again.")
    delta = Delta(plan=state.plan.with_repair(order.models, (period.since, period.until)))
    blocks = list[Block]()
    ledger = Ledger()
    for model, with_undated in _takes_in_undated(loop, order).items():
        rows = _rows(loop, model)
        old = merged([*rows.of(period), *(rows.without_period() if with_undated else ())])
        new = recount.replacements.get(model, Replacement())
        with state.holding() as models:
            stored = models.get(model).stored()
        if model in order.models:
            stored = model_after(state, rows, model, stored, old, new, period, now)
            days = merged(day.counts for day in rows.days(period))
            ledger.add(
                Stat.LATE, model, amount=-days.amount[days.families() == Family.LATE].sum().item()
            )
            blocks += negated(old), negated(days), new.counts
        else:
            is_joint = [not segment and value in order.models for segment, value in old.values]
            blocks.append(negated(old.where(np.array(is_joint, bool)[old.value])))
        delta.replaced[model] = pack(stored)
    delta.counts = merged(blocks)
    delta.ledger = ledger
    delta.newest = {k: t for k, t in recount.state.snapshot.newest.items() if k[0] in order.models}
    mending = loop.batches.joiner.mending(state.plan, state.ledger)
    if any(state.ledger.of(Stat.PREDICTED, m) or state.config.model(m).join for m in order.models):
        for page in store.pages("entries"):
            store.change_halves(
                mending.remove({bytes(k): bytes(b) for k, b in page}, order.models, period)
            )
    for page in recount.store.pages("entries"):
        store.change_halves(mending.add(dict(page), store.halves([key for key, _ in page]), now))
    commit_mended(loop, delta, mending)


def _planned(loop: Loop, recount: Recount, model: str) -> Planned:
    now = loop.now()
    period = recount.order.period
    was = loop.view([model])
    new = recount.state.view(now, [model])
    class_ = (was if recount.order.drops else new).class_in_focus(model)
    after = ModelRows(recount.state, recount.store, model, now)
    return {
        "model": model,
        "class": class_,
        "before": _side(was, model, _rows(loop, model), period, class_),
        "after": _side(new, model, after, period, class_),
    }


def _side(
    view: View, model: str, rows: ModelRows, period: Period, class_: str | None
) -> PeriodRatios | None:
    days = _hours(view.config)._replace(by="day")
    found = past_of(view, model, "", rows.days(period), days, (0, EVER))
    if not found.starts:
        return None
    ratios = four_ratios(next(each_card(found.totals, FOUR_RATIOS)), class_)
    return {**ratios, "predictions": sum(found.predictions)}


def _notes(state: State, recount: Recount) -> Iterator[str]:
    order = recount.order
    ledger = recount.state.ledger
    if refused := ledger.refused:
        yield f"Refused, and left out: {counted(refused, 'record')}.{recount.first_refusal}"
    of_answers = (
        (stat, model) for stat in (Stat.PENDING, Stat.EXPIRED) for model in ("", *order.models)
    )
    if lone := sum(ledger.of(stat, model, "answer") for stat, model in of_answers):
        yield f"With no prediction in this period, and left out: {counted(lone, 'answer')}."
    baselines = (state.config.baseline_of(m) for m in order.models if state.config.model(m).join)
    others: Sequence[str] = [
        *_shadows(state, order),
        *(b for b in baselines if isinstance(b, str) and b not in order.models),
    ]
    for other in () if order.drops else others:
        yield (
            f"The comparison with {show(other)} on the same ids leaves this period out. To keep "
            "it, give that model too, and its records."
        )
