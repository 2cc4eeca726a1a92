"""Signs that a model's scores mean less than they seem to, and why some are left out."""

import re
from collections.abc import Iterator, Mapping
from math import ceil
from typing import NamedTuple

from recalld.analysis.advice import misreadings
from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.features.changes import missing_shares
from recalld.analysis.objectives.trials import Subject
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, PredictedClass, each_card
from recalld.config.model import Sampling, SegmentBaseline
from recalld.config.values import DAY, in_words
from recalld.counts.keys import Scope
from recalld.ingest.ledger import Stat
from recalld.names import counted, nearest, show, shown_id, some

_STRAY = 0.01
_CLOSE_ENOUGH = 0.05
_FEWEST_CHECKED, _MOVED = 50, 0.03
"""As in the alert RecalldJudgeMoved."""


class Caution(NamedTuple):
    """A warning about one model, for the log, the page and `report`."""

    model: str
    name: str
    """Equal for the same warning, whatever its figures."""
    message: str


def every_warning(view: View, sample_ids: Mapping[str, str], fewest: int) -> Iterator[Caution]:
    """The warnings for the log, about each model's whole past.

    A model has none until it has `fewest` pairs or predictions.
    """
    for scopes, cards in view.cards_in_groups(map(Scope, view.models), [ALL]):
        for scope, card in zip(scopes, each_card(cards, misreadings.READS), strict=True):
            if max(card.pairs, view.ledger.of(Stat.PREDICTED, scope.model)) >= fewest:
                yield from uncovered(scope.model, card)
                yield from about_the_scores(scope.model, card)
                yield from reused_ids(view, scope.model)
                yield from about_the_features(view, scope.model)
                yield from sent_late(view, scope.model)
            if card.pairs >= fewest:
                yield from about_the_model(view, scope.model, card)
    yield from _unmatched(view, sample_ids, fewest)


def about_the_model(view: View, model: str, past: Card) -> Iterator[Caution]:
    for name, message in misreadings.about_the_classes(past):
        yield Caution(model, name, f"model {show(model)}: {message}")
    for check in (
        _objectives_on_unseen_classes,
        _unseen_positive,
        _unseen_baseline,
        _overruled_time,
    ):
        for name, message in check(view, model, past):
            yield Caution(model, name, f"model {show(model)}: {message}")


def sent_late(view: View, model: str) -> Iterator[Caution]:
    if (late := view.ledger.of(Stat.LATE, model)) > 0:
        text = (
            f"{counted(late, 'prediction')} came for days that were complete, and may count twice. "
            "The history shows which days, and `recalld state replace` sets them right."
        )
        yield Caution(model, "late", f"model {show(model)}: {text}")


def about_the_features(view: View, model: str) -> Iterator[Caution]:
    settings = view.config.model(model)
    if not settings.features:
        return
    if ids := sorted(filter(settings.watches, view.ledger.by_about(Stat.NO_FEATURE, model))):
        text = f"these look like ids, times or free text, so they are no features: {some(ids)}."
        yield Caution(model, f"ids {len(ids)}", f"model {show(model)}: {text}")
    if view.ledger.of(Stat.FEATURES_LEFT_OUT, model):
        text = "it has more fields than `limits.features`, so only the first by name are watched."
        yield Caution(model, "features", f"model {show(model)}: {text}")
    shares = missing_shares(view, model, [ALL])
    if never := [name for name, [share] in shares.items() if share == 1]:
        text = f"no record has had a value for these `features`: {some(never)}."
        yield Caution(model, "no features", f"model {show(model)}: {text}")


def about_the_scores(model: str, card: Card) -> Iterator[Caution]:
    for name, message in misreadings.about_the_scores(card):
        yield Caution(model, name, f"model {show(model)}: {message}")


def unseen_class(view: View, model: str, class_: str | None) -> Iterator[str]:
    known = {*view.classes(model), *view.config.model(model).classes}
    if class_ and known and class_ not in known:
        yield f"The model {show(model)} has no class {show(class_)}.{nearest(class_, known)}"


def uncovered(model: str, card: Card) -> Iterator[Caution]:
    for why in why_left_out(card):
        yield Caution(model, re.sub("'.*'|[0-9.e-]+ ", "", why), f"model {show(model)}: {why}")


def why_empty(view: View, model: str, window: str, card: Card) -> Iterator[str]:
    span = view.windows[window].span
    newest = view.newest.get((model, "prediction"))
    if span and newest and not card.pairs and view.now - newest > span:
        yield (
            f"The window {window} is empty: the newest prediction is dated "
            f"{in_words(view.now - newest)} ago. If events still arrive, their producer is behind, "
            "or its clock or time zone is wrong."
        )


def why_no_pairs(view: View, model: str, window: str, card: Card) -> Iterator[str]:
    waiting = view.ledger.of(Stat.PENDING, model, "prediction")
    if waiting and not (card.pairs or card.uncovered or card.settings.default_answer):
        yield (
            f"There is no pair in the window {window} yet, and so no ratio. Predictions that "
            f"wait for their answers: {waiting:,.0f}."
        )


def judge_has_moved(card: Card, past: Card) -> Iterator[str]:
    now = card.overall
    ever = past.overall
    if now.get("judge_samples", 0) < _FEWEST_CHECKED:
        return
    if now.get("judge_accuracy_upper", 1) < ever.get("judge_accuracy_lower", 0) - _MOVED:
        yield (
            f"The judge has moved: it agrees with people on {now['judge_accuracy']:.0%} here, and "
            f"on {ever['judge_accuracy']:.0%} since the start. The model's ratios allow for that."
        )


def reviews_needed(view: View, model: str) -> Iterator[tuple[Subject, str]]:
    """Each objective that sampled answers leave too unsure to judge, and what would do."""
    timed = [window for window in view.config.windows if window.span]
    verdicts = [
        v for v in view.verdicts_of(model) if not v.subject.segment and v.breached_since is None
    ]
    if not (verdicts and timed and Sampling.UNEVEN & view.sampling(model)):
        return
    window = min(timed, key=lambda each: abs(each.span - DAY))
    [card] = each_card(view.cards([Scope(model)], [window]))
    for verdict in verdicts:
        metric = verdict.subject.metric
        class_ = verdict.subject.class_
        target = verdict.target
        scores = card.overall | card.of_class(class_)
        if metric + "_lower" not in scores or not (thin := _thinnest(card, metric, class_)):
            continue
        value, lower, upper = (scores[metric + end] for end in ("", "_lower", "_upper"))
        target = value - _CLOSE_ENOUGH if target is None else target
        margin = value - lower if target < value else upper - value
        times = (margin / max(_CLOSE_ENOUGH, abs(value - target))) ** 2
        wanted = min(thin.stands_for, thin.pairs * times)
        if (more := ceil(round(wanted - thin.pairs, 6) * DAY / window.span)) <= 0:
            continue
        advice = (
            f"About {_rounded(more)} more reviews a day of what is predicted {show(thin.class_)}"
        )
        if Sampling.PICKED & view.sampling(model):
            most = sum(predicted.predictions for predicted in card.predicted)
            a_day = min(most, card.pairs * times) * DAY / window.span
            advice = f"A `review.per_day` of about {_rounded(a_day)}, if all are answered,"
            review = view.config.model(view.config.picker_of(model) or model).review
            if review and review.per_day and a_day <= review.per_day:
                advice = f"Answers to about {_rounded(a_day)} of each day's picks"
        name = f"{metric} of {show(class_)}" if class_ else metric
        predicted = f"Over {window.name}, {name} lies from {lower:.2f} to {upper:.2f}"
        yield verdict.subject, f"{predicted}, too wide to judge its objective. {advice} would do."


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"


def _thinnest(card: Card, metric: str, class_: str) -> PredictedClass | None:
    """The predicted class whose sampling adds most to a ratio's error."""
    sampled = [
        predicted
        for predicted in card.predicted
        if predicted.stands_for > predicted.pairs > 0
        and (metric != "precision" or predicted.class_ == class_)
    ]
    return max(sampled, key=lambda predicted: predicted.stands_for / predicted.pairs, default=None)


def _objectives_on_unseen_classes(view: View, model: str, past: Card) -> Iterator[tuple[str, str]]:
    for name in sorted({verdict.subject.class_ for verdict in view.verdicts_of(model)} - {""}):
        if name not in past.rows:
            yield (
                f"objective on {name}",
                f"an objective names the class {show(name)}, which has not occurred. The answers "
                f"are {some(sorted({cell.answer for cell in past.cells()} - {''}))}.",
            )


def _unseen_positive(view: View, model: str, past: Card) -> Iterator[tuple[str, str]]:
    if misreadings.lacks_positive(past):
        name = past.settings.positive_class
        yield (
            "positive",
            f"`positive` names the class {show(name)}, which has not occurred, so its scores are "
            f"not used.{nearest(name, past.rows)}",
        )


def _overruled_time(view: View, model: str, past: Card) -> Iterator[tuple[str, str]]:
    join = past.settings.join
    asked = join and join.time == "answer" and "time" in join.model_fields_set
    if asked and Sampling.SCALED & view.sampling(model):
        yield (
            "time",
            "with `join.sampled` or `fields.withheld`, a pair is dated by its prediction, "
            "whatever `join.time` says.",
        )


def _unseen_baseline(view: View, model: str, past: Card) -> Iterator[tuple[str, str]]:
    baseline = view.baseline_of(model)
    if isinstance(baseline, SegmentBaseline):
        name = baseline.value
        known = {s.value for s in view.segments(model) if s.segment == baseline.segment}
    elif baseline:
        name = baseline
        known = {*view.models, *view.retired} - {model}
    if baseline and name not in known:
        yield "baseline", f"its baseline {show(name)} has never been seen.{nearest(name, known)}"


def reused_ids(view: View, model: str) -> Iterator[Caution]:
    reused, counted = (view.ledger.of(stat, model) for stat in (Stat.REUSED, Stat.PREDICTED))
    if reused > max(1, _STRAY * counted):
        yield Caution(
            model,
            "reused ids",
            f"model {show(model)}: {reused:,.0f} predictions came with a new time for an id that "
            "had no answer yet, so they count as sent again. If each is a prediction of its own, "
            "make the id of two fields that the answers have too: "
            '`fields: {id: "[customer, day]"}`.',
        )


def _unmatched(view: View, sample_ids: Mapping[str, str], fewest: int) -> Iterator[Caution]:
    """A warning if both halves keep arriving, and no id has ever matched."""
    pending, expired = (view.ledger.by_about(stat) for stat in (Stat.PENDING, Stat.EXPIRED))
    least = min(pending.get(half, 0) + expired.get(half, 0) for half in ("prediction", "answer"))
    matched = any(view.ledger.by_about(s) for s in (Stat.ANSWERED, Stat.VERDICTS, Stat.DISPUTED))
    if least < fewest or len(sample_ids) < 2 or matched:
        return
    prediction, answer = (show(shown_id(sample_ids[h])) for h in ("prediction", "answer"))
    yield Caution(
        "",
        "ids",
        f"No answer has matched a prediction. A prediction has the id {prediction}, and an answer "
        f"{answer}. Check `fields.id`, `join.horizon`, and any model that the answers name.",
    )
