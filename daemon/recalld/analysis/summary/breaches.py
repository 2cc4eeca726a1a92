"""Each breach with its explanation: since when, where, and which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt

import numpy as np

from recalld.analysis.objectives.mistakes import of_breach, subjects_of
from recalld.analysis.objectives.stretches import stretches, well_before
from recalld.analysis.objectives.subjects import Subject
from recalld.analysis.objectives.verdicts import Breach, Verdict
from recalld.analysis.query.counts import Stretch
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, each_card
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.changes import Shares, parts_of_drop
from recalld.analysis.scores.ratios import ratio
from recalld.analysis.summary.diagnosis import diagnose
from recalld.analysis.summary.shapes import Explained, Grown, Mistake, Place
from recalld.arrays import Bools, Floats
from recalld.counts.downsampling import trail_grain
from recalld.counts.examples import Example
from recalld.counts.keys import Scope
from recalld.ingest.parsing.times import iso

_MOSTLY, _NOTABLE = 0.6, 0.05
_FEWEST_EARLIER = 100
_MOST_PLACES, _MOST_CONFUSIONS = 10, 5


def breaches(
    view: View,
    model: str | None = None,
    most: int | None = None,
    wanted: Mapping[str, str] | None = None,
) -> list[Explained]:
    """In order of time. With `most`, the open ones and then the newest.

    Before those comes the newest one whose subject has all that is `wanted`.
    """
    verdicts = view.verdicts if model is None else view.verdicts_of(model)
    found = [(breach, verdict) for verdict in verdicts for breach in verdict.breaches]
    if most:
        found.sort(key=lambda each: (each[0].end is None, each[0].start))
        asked = (wanted or {}).items()
        if fitting := [each for each in found if asked <= each[0].subject._asdict().items()]:
            found.remove(fitting[-1])
            found.append(fitting[-1])
        found = found[-most:]
    examples = defaultdict[Subject, list[Example]](list)
    for name in {breach.subject.model for breach, _ in found}:
        for each in sorted(view.examples(name), key=lambda each: each.time):
            for subject in set(subjects_of(view.config.model(name), each)):
                examples[subject].append(each)
    found.sort(key=lambda each: (each[0].start, each[0].subject))
    return [explained(view, breach, v, examples[breach.subject]) for breach, v in found]


def explained(
    view: View, breach: Breach, verdict: Verdict, examples: Sequence[Example] = ()
) -> Explained:
    model, metric, class_, kind, segment, value = breach.subject
    settings, until = view.config.model(model), breach.end and breach.over
    scopes = [
        Scope(model, segment, value),
        *([] if segment else view.segments(model, retired=True)),
    ]
    spans = list(map(Stretch, stretches(breach, verdict.breaches, trail_grain(settings))))
    settled = settings.rests_on_defaults(metric, class_)
    cards = view.cards(scopes, spans, False, settled)
    before, during, *_ = each_card(cards, [metric])
    ratios = [(card.overall | card.of_class(class_)).get(metric) for card in (before, during)]
    told: Explained = {
        "model": model,
        "metric": metric,
        "class": class_ or None,
        "kind": kind,
        "start": iso(breach.start),
        "end": iso(breach.end) if breach.end else None,
        "onset": iso(breach.onset),
        "target": verdict.target,
        "before": ratios[0],
        "during": ratios[1],
        "cause": "unknown",
        "where": [],
        "mix": [],
        "confusions": _grown(before, during, breach.subject),
        "examples": [mistake(view, each) for each in reversed(of_breach(examples, breach, until))],
        "summary": "",
        "diagnosis": "unknown",
        "diagnosis_summary": "",
        "evidence": [],
        "next_step": "",
    }
    if segment:
        told["segment"], told["value"] = segment, value
    elif ratios[0] is not None and ratios[1] is not None and scopes[1:]:
        was, now = (_shares(told, cards).take(slice(at, None, 2)) for at in (0, 1))
        if (has_risen := _risen(cards) > 0).any():
            long_past = Stretch([(0, well_before(breach, trail_grain(settings)))])
            earlier = _shares(told, view.cards(scopes, [long_past], False, settled))
            was = _with_long_past(was, earlier, has_risen)
        _locate(told, scopes, was, now)
    told["summary"] = _in_words(told)
    if breach.deeper:
        told["deeper"] = {"time": iso(breach.deeper[0]), "ratio": breach.deeper[1]}
        told["summary"] += f" It then got clearly deeper, to {breach.deeper[1]:.3f}."
    diagnose(told, view, scopes[0], spans, settled, _newcomer(scopes, cards))
    return told


def mistake(view: View, example: Example) -> Mistake:
    names = example.names
    return {
        "id": example.id,
        "time": iso(example.time),
        "answer": names.answer,
        "prediction": names.prediction,
        "score": None
        if example.score is None
        else view.config.model(names.model).score_scale.sent(example.score),
        "segments": dict(names.segments),
    }


def _shares(told: Explained, cards: Cards) -> Shares:
    shares = cards.decisions
    if told["metric"] != "coverage":
        shares = Shares.of(cards.matrices, told["metric"], told["class"] or "")
    known = cards.knows_of(told["metric"], told["class"] or "")
    return Shares(*(each * known for each in shares))  # an unknown ratio explains nothing


def _with_long_past(before: Shares, earlier: Shares, has_risen: Bools) -> Shares:
    """By scope. What was rare may have had no pair in the day before. And what is new seems to
    have had some, if the onset was put a little late. The time before that tells them apart."""
    if earlier.size[0] < _FEWEST_EARLIER:
        return before
    scale = before.size[0] / earlier.size[0]
    scaled = (each * scale**power for each, power in zip(earlier, (1, 1, 2, 2), strict=True))
    return Shares(*(np.where(has_risen, *both) for both in zip(scaled, before, strict=True)))


def _locate(told: Explained, scopes: list[Scope], before: Shares, during: Shares) -> None:
    places: list[tuple[float, Place]] = []
    mixes: list[tuple[float, list[Place]]] = []
    for segment in sorted({scope.segment for scope in scopes[1:]}):
        own = np.array([scope.segment == segment for scope in scopes])
        parts = parts_of_drop(before.take(own), during.take(own), len(scopes) - 1)
        values = [scope.value for scope in scopes if scope.segment == segment]
        rows = [_place(segment, v, *row) for v, *row in zip(values, *parts[:5], strict=True)]
        # What a value explains beyond its size: a large one has a large part in any change.
        excess = parts.explains - np.minimum(parts.traffic, parts.traffic_before)
        places += [(excess[at], rows[at]) for at in np.flatnonzero(parts.stands_out).tolist()]
        if parts.by_mix.sum() > _MOSTLY and parts.explains[parts.stands_out].sum() < 1 - _MOSTLY:
            grew = np.flatnonzero((parts.traffic > parts.traffic_before) & (parts.by_mix > 0.05))
            order = grew[np.argsort(-parts.by_mix[grew])].tolist()
            if order:
                mixes.append((parts.by_mix.sum(), [rows[at] for at in order]))
    if mixes:
        told["cause"], told["mix"] = "mix", max(mixes, key=lambda each: each[0])[1][:_MOST_PLACES]
    else:
        told["cause"] = "segment" if places else "everywhere"
        told["where"] = [p for _, p in sorted(places, key=lambda each: -each[0])][:_MOST_PLACES]


def _risen(cards: Cards) -> Floats:
    """By scope: its share of the pairs since the onset, if it had next to none before. Else 0."""
    pairs = cards.matrices.whole.pairs.reshape(-1, 2)
    was, now = ratio(pairs, pairs[0]).T
    return np.where((was < 0.1 * now) & (now > _NOTABLE), now, 0)


def _newcomer(scopes: list[Scope], cards: Cards) -> str | None:
    risen = _risen(cards)
    return " ".join(scopes[risen.argmax()][1:]) if risen.any() else None


def _place(segment: str, value: str, *figures: float) -> Place:
    before, during, was, now, explains = (float(f) if f == f else None for f in figures)
    return {
        "segment": segment,
        "value": value,
        "before": before,
        "during": during,
        "traffic_before": was or 0,
        "traffic": now or 0,
        "explains": explains or 0,
    }


def _grown(before: Card, during: Card, subject: Subject) -> list[Grown]:
    """The mistakes that count against the subject, and rose by more than noise."""
    is_known = before.cards.knows_of("recall", subject.class_)[:2].all()
    if subject.metric == "coverage":
        return []
    if before.settings.multilabel or not (
        is_known and (subject.metric == "recall" or during.whole)
    ):
        return []
    answered = {cell.answer for cell in before.cells()}
    was, now = (dict(_rates(card)) for card in (before, during))
    pairs, found = {cell[:2]: cell.weight for cell in during.cells(observed=True)}, []
    for (answer, prediction), rate in now.items():
        counted = {"recall": [answer], "precision": [prediction]}.get(
            subject.metric, [answer, prediction]
        )
        usual, seen = was.get((answer, prediction), 0), pairs[answer, prediction]
        expected = seen * usual / rate
        rose = answer in answered and seen - expected > 2.5 * sqrt(expected + 1)
        if subject.class_ in ("", *counted) and rose:
            grown: Grown = {
                "answer": answer,
                "prediction": prediction,
                "before": usual,
                "during": rate,
            }
            found.append((seen - expected, grown))
    return [grown for _, grown in sorted(found, key=lambda each: -each[0])][:_MOST_CONFUSIONS]


def _rates(card: Card) -> Iterator[tuple[tuple[str, str], float]]:
    """Each mistake's share of the pairs with its answer."""
    cells, support = card.cells(), defaultdict[str, float](float)
    for answer, _, weight in cells:
        support[answer] += weight
    return (((a, p), weight / support[a]) for a, p, weight in cells if a != p and weight)


def _in_words(told: Explained) -> str:
    before, during = told["before"], told["during"]
    name = {"f1": "F1", "macro_f1": "Macro F1"}.get(told["metric"], told["metric"].title())
    name += f" of {told['class']}" if told["class"] else ""
    name += f" where {told['segment']} is {told['value']}" if "segment" in told else ""
    if during is None:
        return f"{name} fell under its objective. The counts of that time are not kept."
    if before is None:
        return f"{name} was {during:.3f} from the first pairs on."
    said = f"{name} went from {before:.3f} to {during:.3f}."
    if told["where"]:
        lead = told["where"][0]
        was = "is new, and has" if lead["before"] is None else f"went from {lead['before']:.3f} to"
        return (
            f"{said} {lead['segment']} {lead['value']} explains {min(1, lead['explains']):.0%} of "
            f"that: it {was} {lead['during'] or 0:.3f}."
        )
    if told["mix"]:
        lead = told["mix"][0]
        return (
            f"{said} No segment got worse: the mix of traffic changed. {lead['segment']} "
            f"{lead['value']} went from {lead['traffic_before']:.0%} to {lead['traffic']:.0%} of "
            f"it."
        )
    return f"{said} No segment stands out." if told["cause"] == "everywhere" else said
