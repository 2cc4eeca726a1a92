"""All the data against each `at_least`, by its interval: the check for a test set, or a release."""

from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from recalld.analysis.advice.uncovered import why_left_out
from recalld.analysis.objectives.trials import Subject, goal_of
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, Scores, each_card
from recalld.analysis.scores.intervals import wilson_lower
from recalld.errors import ConfigError
from recalld.ingest.ledger import Stat
from recalld.names import counted, show

Outcome = Literal["met", "missed", "undecided"]
_MOST_REFUSED = 0.01
_MOST_TOLD = 20


Check = dict[str, Any]
"""One objective against one ratio."""


class Gate(TypedDict):
    outcome: Outcome
    summary: str
    checks: list[Check]


def gate(view: View) -> Gate:
    """Raises ConfigError if there is nothing to hold the data against, which is no pass."""
    checks = [check for model in sorted(view.live) for check in _checks_of(view, model)]
    if not checks:
        raise ConfigError(
            "The gate needs an objective with `at_least` that applies to these models, such as "
            "`objectives: [{metric: recall, at_least: 0.8}]`."
        )
    failed = [each for each in checks if each["outcome"] == "missed"]
    failed += [each for each in checks if each["outcome"] == "undecided"]
    lines = [each["summary"] for each in failed[:_MOST_TOLD]]
    lines += [f"And {len(failed) - _MOST_TOLD:,} more."] if failed[_MOST_TOLD:] else []
    outcome: Outcome = failed[0]["outcome"] if failed else "met"
    refused = view.ledger.refused
    records = view.ledger.of(Stat.RECORDS)
    if refused > _MOST_REFUSED * records:
        outcome = "undecided" if outcome == "met" else outcome
        lines.append(
            f"{refused:,.0f} of {counted(records, 'record')} were refused, which may bias it."
        )
    if not lines:
        lines = [each["summary"] for each in checks[:_MOST_TOLD]]
    return {"outcome": outcome, "summary": "\n".join(lines), "checks": checks}


def _checks_of(view: View, model: str) -> Iterator[Check]:
    settings = view.config.model(model)
    goals = {v.subject: goal_of(settings, v.subject) for v in view.verdicts_of(model)}
    for goal in (each for each in settings.objectives if each not in goals.values()):
        class_ = settings.class_named(goal.class_) if goal.class_ else ""
        where = goal.segment or "", goal.value or ""
        subject = Subject(model, goal.metric, class_ or "", goal.kind, *where)
        # Else others that name their class or value have taken all of its subjects.
        is_taken = any(s._replace(class_="", value="") == subject for s in goals)
        if not is_taken:
            goals.setdefault(subject, goal)
    targets = {s: goal.at_least for s, goal in goals.items() if goal and goal.at_least is not None}
    if scopes := sorted({subject.scope for subject in targets}):
        cards = dict(zip(scopes, each_card(view.cards(scopes, [ALL], scores=False)), strict=True))
        for subject in sorted(targets):
            yield _check(subject, targets[subject], cards[subject.scope])


def _bounds_of_coverage(card: Card) -> Scores:
    own = card.cards.decisions.take(slice(card.at, card.at + 1))
    size = (own.hits + own.misses) ** 2 / (own.hit_squares + own.miss_squares)
    return {
        "coverage_lower": float(wilson_lower(size * own.value, size)[0]),
        "coverage_upper": 1 - float(wilson_lower(size * (1 - own.value), size)[0]),
    }


def _check(subject: Subject, target: float, card: Card) -> Check:
    scores = card.overall | card.of_class(subject.class_)
    if "coverage" in scores:
        scores |= _bounds_of_coverage(card)
    value, lower, upper = (scores.get(subject.metric + end) for end in ("", "_lower", "_upper"))
    name = f"Model {show(subject.model)}: {subject.metric}"
    name += f" of {show(subject.class_)}" if subject.class_ else ""
    name += f" where {subject.segment} is {show(subject.value)}" if subject.segment else ""
    outcome: Outcome = "undecided"
    if value is None or lower is None or upper is None:
        why = " ".join(why_left_out(card)) or "there is no pair for it."
        summary = f"{name} cannot be held against {target:g}: {why}"
    else:
        outcome = "met" if lower >= target else "missed" if upper < target else "undecided"
        ending = {
            "met": f"surely at least {target:g}.",
            "missed": f"surely under its target of {target:g}.",
            "undecided": f"too near {target:g} to tell with so few pairs.",
        }
        summary = f"{name} is {value:.3f} ({lower:.3f} to {upper:.3f}), {ending[outcome]}"
    return {
        "model": subject.model,
        "metric": subject.metric,
        "class": subject.class_ or None,
        "segment": subject.segment or None,
        "segment_value": subject.value or None,
        "at_least": target,
        "value": value,
        "lower": lower,
        "upper": upper,
        "outcome": outcome,
        "summary": summary,
    }
