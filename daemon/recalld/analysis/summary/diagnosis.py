"""A breach's diagnosis, with its evidence and the next step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from recalld.analysis.features.changes import BREAKS
from recalld.analysis.query.counts import Stretch
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, each_card
from recalld.analysis.scores.signs import SURE, Diagnosis, change, diagnosis
from recalld.analysis.summary.curves import has_enough_positives, nearest_that_meets
from recalld.analysis.summary.shapes import ChangedInput, Evidence, Explained
from recalld.config.values import HOUR, SECOND, in_words
from recalld.counts.keys import ArrivalSum, Family, Scope

_MUCH = 1.5
"""A volume or a delay has changed if it has by this factor."""
_MOST_CLASSES = 6
_SHORTEST_FOR_A_RATE = HOUR // 4
"""One batch of answers has no rate."""
_MEANS: dict[Diagnosis, str] = {
    "threshold": "The scores rank as well as before, but they or the threshold have moved.",
    "model": "The model's outputs have moved, and are worse.",
    "answers": "The model's outputs are as before, and the answers have changed.",
    "mix": "The model is as good as before on each kind of case, and gets more of a hard kind.",
    "input": "An input broke when the drop began.",
    "unknown": "It could be a moved threshold, a worse model or changed answers.",
}
_TITLES = {
    "precision": "Precision of {}",
    "roc_auc": "ROC AUC",
    "predicted_share": "Share predicted as {}",
    "answer_share": "Share of answers that are {}",
    "answered_share": "Share answered, where {} is predicted",
}


class Arrivals(NamedTuple):
    """Who gave the answers of one stretch of time, and how late."""

    length: int
    """Of the part of the stretch in which the model ran."""
    by_reviewer: Counter[str]
    delay: float | None
    """The mean, in milliseconds."""


def arrivals(view: View, scope: Scope, stretches: Sequence[Stretch]) -> list[Arrivals]:
    """Who answered in each stretch, and how late.

    Only a joined model has reviewers and a delay, and only as a whole.
    """
    totals = view.totals({scope.model: [scope]}, stretches, scores=False)
    totals = totals.take(view.measures.family[totals.measure] == Family.ARRIVALS)
    table = view.table(scope.model)
    found = []
    first = int(table.trail.time[:1].sum())
    last = table.newest
    unnamed: dict[str, str] = {}
    for at, stretch in enumerate(stretches):
        names = Counter[str]()
        seconds = 0.0
        for _, measure, offset, value in zip(*totals.take(totals.window == at), strict=True):
            if offset == ArrivalSum.ANSWERS:
                name = view.measures.listed[measure].about
                if name and not view.has_details:
                    name = unnamed.setdefault(name, f"Reviewer {len(unnamed) + 1}")
                names[name] += int(value)
            else:
                seconds += float(value)
        length = sum(max(0, min(end, last) - max(start, first)) for start, end in stretch.ranges)
        found.append(Arrivals(length, names, 1000 * seconds / names.total() if names else None))
    return found


class _Era(NamedTuple):
    pairs: Card
    predictions: Card
    arrivals: Arrivals

    @property
    def answers(self) -> Counter[str]:
        """The weight of the pairs, by their answer."""
        found = Counter[str]()
        for cell in self.pairs.cells():
            found[cell.answer] += round(cell.weight)
        return found

    def answered(self, class_: str) -> tuple[float, float]:
        """Of a predicted class: its pairs, and its predictions."""
        pairs = sum(each.pairs for each in self.pairs.predicted if each.class_ == class_)
        return pairs, sum(
            each.predictions for each in self.pairs.predicted if each.class_ == class_
        )


def diagnose(
    explanation: Explained,
    view: View,
    scope: Scope,
    spans: Sequence[Stretch],
    settled: bool,
    new: str | None,
) -> None:
    """Adds the diagnosis, its evidence and the next step to `explanation`.

    `spans` are before and during. `new` names a segment's value that came with the drop.
    """
    if explanation["metric"] == "coverage":
        explanation["diagnosis"] = "model"
        explanation["diagnosis_summary"] = "The model abstains more often."
        explanation["next_step"] = _look_at_model(explanation, new)
        return
    settings = view.config.model(scope.model)
    came = arrivals(view, scope, spans)
    pairs = of_predictions = view.cards([scope], spans, True, settled)
    join = settings.join
    delay = 0.0
    if join and join.time == "answer" and not settings.sampled and not settings.review:
        delay = join.horizon if settled else max(each.delay or 0 for each in came)
    if is_late := delay > came[0].length / 8:
        # The pairs of before are then answers to yet earlier predictions.
        earlier = [
            (start - round(3 * delay), end - round(2 * delay)) for start, end in spans[0].ranges
        ]
        of_predictions = view.cards([scope], [Stretch(earlier), spans[1]])
    before, during = map(_Era, each_card(pairs), each_card(of_predictions), came)
    class_ = explanation["class"] or (
        settings.positive_class if settings.positive_class in during.pairs.rows else None
    )
    explanation["evidence"] = list(_evidence(before, during, class_))
    feed = list(_feed_changes(before, during)) if before.pairs.pairs else []
    kind: Diagnosis = (
        "mix" if explanation["mix"] else diagnosis(pairs, of_predictions, bool(feed), is_late)
    )
    if broken := broken_input(explanation):
        kind = "input"
    explanation["diagnosis"], explanation["diagnosis_summary"] = kind, _MEANS[kind]
    if broken:
        explanation["next_step"] = (
            f"Mend what feeds `{broken['feature']}` before you change the model."
        )
    elif kind == "mix":
        explanation["next_step"] = (
            "Find out why more of the answered cases are {segment} {value}. If that is a "
            "release, roll it back. If such cases are here to stay, the model has to learn them."
        ).format_map(explanation["mix"][0])
    elif kind == "threshold":
        explanation["next_step"] = _move_threshold(explanation, before.pairs, during.pairs)
    elif kind == "model":
        explanation["next_step"] = _look_at_model(explanation, new)
    elif kind == "answers":
        changed = [*feed, *_other_changes(before, during)]
        explanation["next_step"] = " ".join(
            changed or ["Their volume and shares are as before, so some may be wrong."]
        )
        explanation["next_step"] += (
            " Check how answers are made and sent before you change the model."
        )
    elif explanation["before"] is None:
        explanation["next_step"] = (
            "There is no earlier time to compare with. Check that the target fits this model."
        )
    else:
        explanation["next_step"] = (
            "Look for a release or a change in the answers at the onset. More pairs may tell."
        )


def broken_input(explanation: Explained) -> ChangedInput | None:
    """One that went missing or changed its unit, unless the drop lies clearly elsewhere."""
    broken = [each for each in explanation.get("changed_inputs", ()) if each["change"] in BREAKS]
    leads = [each["segment"] for each in (*explanation["mix"][:1], *explanation["where"][:1])]
    found = datetime.fromisoformat(explanation["onset"])
    return next(
        (
            each
            for each in broken
            if each["feature"] in leads
            or (
                not leads
                and abs(datetime.fromisoformat(each["since"]) - found) < timedelta(hours=1)
            )
        ),
        None,
    )


def _evidence(before: _Era, during: _Era, class_: str | None) -> Iterator[Evidence]:
    def row(name: str, of: str | None, values: Sequence[float | None]) -> Iterator[Evidence]:
        if any(value is not None for value in values):
            yield {
                "name": name,
                "class": of,
                "title": _TITLES[name].format(of),
                "before": values[0],
                "during": values[1],
            }

    both = before, during
    if class_:
        yield from row(
            "precision", class_, [p.pairs.of_class(class_).get("precision") for p in both]
        )
    yield from row("roc_auc", None, [p.pairs.overall.get("roc_auc") for p in both])
    if class_:
        sizes = [{each.class_: each.size for each in p.predictions.predicted} for p in both]
        yield from row(
            "predicted_share", class_, [_share(s.get(class_, 0), sum(s.values())) for s in sizes]
        )
        shares = [_share(p.answers[class_], p.answers.total() * p.pairs.whole) for p in both]
        yield from row("answer_share", class_, shares)
    for name in _predicted(during) if during.pairs.settings.join else ():
        yield from row("answered_share", name, [_share(*p.answered(name)) for p in both])


def _predicted(period: _Era) -> list[str]:
    commonest = sorted(period.pairs.predicted, key=lambda each: -each.predictions)[:_MOST_CLASSES]
    return sorted(each.class_ for each in commonest if each.class_)


def _share(part: float, whole: float) -> float | None:
    return min(1, part / whole) if whole else None


def _feed_changes(before: _Era, during: _Era) -> Iterator[str]:
    """A sentence for each predicted class whose answers go missing more than others'."""
    if during.pairs.cards.matrices.uneven.any():
        return  # the ratios allow for those
    joined = during.pairs.settings.join
    names = _predicted(before)
    rates = []
    for period in (before, during):
        hours = period.arrivals.length / HOUR
        pairs, predictions = np.array([period.answered(name) for name in names]).reshape(-1, 2).T
        rates.append((pairs, predictions if joined else np.full(len(names), hours)))
    (was, of_before), (now, of_during) = rates
    if not (len(names) and was.all() and of_before.all() and of_during.all()):
        return
    kept = now / of_during / (was / of_before)
    at, best = int(kept.argmin()), int(kept.argmax())
    noise = np.sqrt((1 / was + 1 / now.clip(min=1))[[at, best]].sum())
    lost = kept[at] * _MUCH < min(1, kept[best]) and kept[best] < 1.15
    if lost and np.log(kept[best] / max(kept[at], 1e-9)) > SURE * noise:
        shares = was[at] / of_before[at], now[at] / of_during[at]
        pattern = "{:.0%} to {:.0%} of them" if joined else "{:,.0f} to {:,.0f} an hour"
        yield f"Answers to predictions of {names[at]} fell from {pattern.format(*shares)}."


def _other_changes(before: _Era, during: _Era) -> Iterator[str]:
    was = before.arrivals
    now = during.arrivals
    if moved := _most_moved(before.answers, during.answers, during.pairs.cards.matrices.unit.max()):
        yield "The answer {} went from {:.1%} to {:.1%} of all.".format(*moved)
    if moved := _most_moved(was.by_reviewer, now.by_reviewer):
        who = moved[0] or "Reviewers with no name"
        yield f"{who} gave {moved[2]:.0%} of the answers, and {moved[1]:.0%} before."
    delays = [each.delay for each in (was, now) if each.delay is not None]
    if len(delays) == 2 and max(delays) > _MUCH * min(delays) + 5 * SECOND:
        yield "Their delay went from {} to {}.".format(*map(in_words, delays))
    if min(was.length, now.length) >= _SHORTEST_FOR_A_RATE:
        rates = [p.pairs.pairs * HOUR / p.arrivals.length for p in (before, during)]
        if max(rates) > _MUCH * min(rates):
            yield "They went from {:,.0f} to {:,.0f} an hour.".format(*rates)


def _most_moved(
    was: Counter[str], now: Counter[str], unit: float = 1
) -> tuple[str, float, float] | None:
    """The one whose share grew most, if the shares have surely changed."""
    names = sorted({*was, *now})
    counts = np.array([each[name] for each in (was, now) for name in names], float)
    window, kind = np.divmod(np.arange(len(counts)), len(names) or 1)
    if not names or change(window, kind, counts, counts * unit).sureness < SURE:
        return None
    shares = {name: (was[name] / was.total(), now[name] / now.total()) for name in names}
    name = max(names, key=lambda each: shares[each][1] - shares[each][0])
    return name, *shares[name]


def _move_threshold(explanation: Explained, before: Card, during: Card) -> str:
    positive = during.settings.positive_class
    if not has_enough_positives(during):
        return "Check the threshold. There are too few pairs since the onset to advise one."
    best = explanation["target"] and nearest_that_meets(
        during, explanation["metric"], explanation["class"], explanation["target"]
    )
    if not best:
        return "No threshold reaches the target on the scores since the onset."
    explanation["met_by"] = best
    was, now = (card.of_class(positive).get("precision") for card in (before, during))
    beside = [
        f"{value:.3f} {when}"
        for value, when in ((now, "now"), (was, "before"))
        if value is not None
    ]
    return (
        f"A threshold of {best['threshold']:g} wins the target back. On the scores since the "
        f"onset it gives {positive} a recall of {best['recall']:.3f}. Its precision would be "
        f"{best['precision']:.3f}, against {' and '.join(beside)}."
    )


def _look_at_model(explanation: Explained, new: str | None) -> str:
    if new:
        return f"{new} appeared at the onset. Look at it first, or roll it back."
    grown = [
        f"{each['answer']} taken for {each['prediction']}" for each in explanation["confusions"][:3]
    ]
    where = "".join(f" where {p['segment']} is {p['value']}" for p in explanation["where"][:1])
    mistakes = f" These mistakes grew: {'; '.join(grown)}." if grown else ""
    return f"Look for a release or a broken input at the onset{where and ','}{where}.{mistakes}"
