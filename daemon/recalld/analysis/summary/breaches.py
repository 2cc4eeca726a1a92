"""Each breach with its explanation: since when, where, and which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt

import numpy as np

from recalld.analysis.features.rows import inputs_of
from recalld.analysis.features.trials import settled_only, trials_of
from recalld.analysis.objectives.incidents import incidents_of, stretches, well_before
from recalld.analysis.objectives.mistakes import of_breach, subjects_of
from recalld.analysis.objectives.trials import Subject
from recalld.analysis.objectives.verdicts import Breach, Verdict
from recalld.analysis.query.counts import Stretch
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, each_card
from recalld.analysis.scores.cards import Cards
from recalld.analysis.scores.changes import Shares
from recalld.analysis.summary.causes import Parting, by_features, locate, risen, with_long_past
from recalld.analysis.summary.diagnosis import broken_input, diagnose
from recalld.analysis.summary.inputs import changed_inputs
from recalld.analysis.summary.shapes import BreachRow, Explained, Grown, Mistake, ShownIncident
from recalld.analysis.summary.slices import shown_slices
from recalld.arrays import Floats, ratio
from recalld.counts.downsampling import trail_resolution
from recalld.counts.examples import Example
from recalld.counts.keys import Scope
from recalld.ingest.parsing.times import iso

_MOST_CONFUSIONS = 5
_MOST_INCIDENTS = 200
_MOST_EXPLAINED = 10


def breaches(view: View, model: str | None = None, most: int | None = None) -> list[Explained]:
    """Each breach with its explanation, in order of time.

    With `most`, it keeps the open ones and then the newest, whole models first.
    """
    verdicts = view.verdicts if model is None else view.verdicts_of(model)
    found = [(breach, verdict) for verdict in verdicts for breach in verdict.breaches]
    if most:
        found.sort(
            key=lambda each: (each[0].end is None, not each[0].subject.segment, each[0].start)
        )
    return _all_explained(view, found[-(most or 0) :])


def incidents(
    view: View, model: str, wanted: Mapping[str, str]
) -> tuple[list[ShownIncident], list[Explained]]:
    """The newest incidents; and explained, the newest breach that has all that is `wanted`, each
    incident's lead, and in an open one also the first breach that is still open."""
    verdicts = {each.subject: each for each in view.verdicts_of(model)}
    found = incidents_of(view.config.model(model), list(verdicts.values()))
    found = sorted(found, key=lambda each: each.is_open)[-_MOST_INCIDENTS:]
    chosen = [
        b for each in found for b in each.breaches if wanted and wanted.items() <= _row(b).items()
    ]
    chosen = sorted(chosen, key=lambda each: each.start)[-1:]
    for each in reversed(found):
        chosen += each.breaches[:1] + [b for b in each.breaches if b.end is None][:1]
    chosen = list(dict.fromkeys(chosen))[:_MOST_EXPLAINED]
    shown: list[ShownIncident] = [
        {"end": None if each.is_open else iso(each.end), "breaches": list(map(_row, each.breaches))}
        for each in found
    ]
    return shown, _all_explained(view, [(each, verdicts[each.subject]) for each in chosen])


def _row(breach: Breach) -> BreachRow:
    _, metric, class_, kind, segment, value = breach.subject
    return {
        "metric": metric,
        "class": class_ or None,
        "kind": kind,
        "segment": segment,
        "value": value,
        "start": iso(breach.start),
        "end": iso(breach.end) if breach.end else None,
    }


def _all_explained(view: View, found: list[tuple[Breach, Verdict]]) -> list[Explained]:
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
    settings = view.config.model(model)
    until = breach.end and breach.over
    scopes = [
        Scope(model, segment, value),
        *([] if segment else view.segments(model, retired=True)),
    ]
    spans = list(map(Stretch, stretches(breach, verdict.breaches, trail_resolution(settings))))
    settled = settings.rests_on_defaults(metric, class_)
    cards = view.cards(scopes, spans, False, settled)
    before, during, *_ = each_card(cards, [metric])
    ratios = [(card.overall | card.of_class(class_)).get(metric) for card in (before, during)]
    explanation: Explained = {
        "model": model,
        "metric": metric,
        "class": class_ or None,
        "kind": kind,
        "start": iso(breach.start),
        "end": iso(breach.end) if breach.end else None,
        "onset": iso(breach.onset),
        "target": (breach.end and breach.target) or verdict.target,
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
        explanation["segment"] = segment
        explanation["value"] = value
    else:
        long_past = Stretch([(0, well_before(breach, trail_resolution(settings)))])
        partings = _by_features(explanation, view, breach, [*spans, long_past], settled)
        if ratios[0] is not None and ratios[1] is not None:
            partings = [
                *_by_segments(explanation, view, scopes, cards, long_past, settled),
                *partings,
            ]
            if partings:
                locate(explanation, partings)
    explanation["summary"] = _in_words(explanation)
    if breach.deeper:
        explanation["deeper"] = {"time": iso(breach.deeper[0]), "ratio": breach.deeper[1]}
        explanation["summary"] += f" It then got clearly deeper, to {breach.deeper[1]:.3f}."
    diagnose(explanation, view, scopes[0], spans, settled, _newcomer(scopes, cards))
    return explanation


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


def _shares(explanation: Explained, cards: Cards) -> Shares:
    shares = cards.decisions
    if explanation["metric"] != "coverage":
        shares = Shares.of(cards.matrices, explanation["metric"], explanation["class"] or "")
    known = cards.knows_of(explanation["metric"], explanation["class"] or "")
    return Shares(*(each * known for each in shares))  # an unknown ratio explains nothing


def _by_segments(
    explanation: Explained,
    view: View,
    scopes: list[Scope],
    cards: Cards,
    long_past: Stretch,
    settled: bool,
) -> Iterator[Parting]:
    was, now = (_shares(explanation, cards).take(slice(at, None, 2)) for at in (0, 1))
    has_risen = _risen(cards) > 0
    earlier = None
    if has_risen.any():
        earlier = _shares(explanation, view.cards(scopes, [long_past], False, settled))
    for segment in sorted({scope.segment for scope in scopes[1:]}):
        own = np.array([scope.segment == segment for scope in scopes])
        before = was.take(own)
        if earlier:
            before = with_long_past(before, earlier.take(own), has_risen[own])
        values = [scope.value for scope in scopes if scope.segment == segment]
        yield Parting(segment, values, before, now.take(own))


def _by_features(
    explanation: Explained, view: View, breach: Breach, spans: list[Stretch], is_settled: bool
) -> list[Parting]:
    """Splits a drop by each feature, and adds changed inputs and weak slices to `explanation`."""
    model, metric, class_ = breach.subject[:3]
    if not (inputs := inputs_of(view, model)):
        return []
    explanation["changed_inputs"] = changed_inputs(view, model, inputs, class_, breach.start)
    settings = view.config.model(model)
    inputs = settled_only(inputs, settings, view.now) if is_settled else inputs
    cards = view.cards([Scope(model)], spans, False, is_settled)
    sides = []
    for at, span in enumerate(spans):
        own = inputs._replace(pairs=inputs.pairs.within(span.ranges))
        if metric == "coverage":
            own = own._replace(predictions=inputs.predictions.within(span.ranges))
        trials = trials_of(view, model, own, metric, class_, cards, at)
        sides.append(trials if trials and len(trials.rows) else None)
    before, during, earlier = sides
    if during and view.has_details:
        explanation["slices"] = shown_slices(during, model, metric, class_)
    found = by_features(before, during, earlier, view.has_details) if before and during else ()
    return [each for each in found if each.name not in settings.segments]


def _risen(cards: Cards) -> Floats:
    pairs = cards.matrices.whole.pairs.reshape(-1, 2)
    return risen(*ratio(pairs, pairs[0]).T)


def _newcomer(scopes: list[Scope], cards: Cards) -> str | None:
    shares = _risen(cards)
    return " ".join(scopes[shares.argmax()][1:]) if shares.any() else None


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
    pairs = {cell[:2]: cell.weight for cell in during.cells(observed=True)}
    found = []
    for (answer, prediction), rate in now.items():
        counted = {"recall": [answer], "precision": [prediction]}.get(
            subject.metric, [answer, prediction]
        )
        usual = was.get((answer, prediction), 0)
        seen = pairs[answer, prediction]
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
    cells = card.cells()
    support = defaultdict[str, float](float)
    for answer, _, weight in cells:
        support[answer] += weight
    return (((a, p), weight / support[a]) for a, p, weight in cells if a != p and weight)


def _in_words(explanation: Explained) -> str:
    before, during = explanation["before"], explanation["during"]
    name = {"f1": "F1", "macro_f1": "Macro F1"}.get(
        explanation["metric"], explanation["metric"].title()
    )
    name += f" of {explanation['class']}" if explanation["class"] else ""
    name += (
        f" where {explanation['segment']} is {explanation['value']}"
        if "segment" in explanation
        else ""
    )
    if during is None:
        return f"{name} fell under its objective. The counts of that time are not kept."
    if before is None:
        return f"{name} was {during:.3f} from the first pairs on."
    text = f"{name} went from {before:.3f} to {during:.3f}."
    if broken := broken_input(explanation):
        return f"{text} {broken['summary']}"
    if explanation["where"]:
        lead = explanation["where"][0]
        was = "is new, and has" if lead["before"] is None else f"went from {lead['before']:.3f} to"
        return (
            f"{text} {lead['segment']} {lead['value']} explains {min(1, lead['explains']):.0%} of "
            f"that: it {was} {lead['during'] or 0:.3f}."
        )
    if explanation["mix"]:
        lead = explanation["mix"][0]
        return (
            f"{text} No kind of case got worse: the mix of traffic changed. {lead['segment']} "
            f"{lead['value']} went from {lead['traffic_before']:.0%} to {lead['traffic']:.0%} of "
            f"it."
        )
    return f"{text} No segment stands out." if explanation["cause"] == "everywhere" else text
