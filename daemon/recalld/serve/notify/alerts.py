"""The alerts that hold now, with the names and labels that the Prometheus rules give them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, urlencode

from recalld.analysis.features.rows import inputs_of
from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary import conditions
from recalld.analysis.summary.absent import reason
from recalld.analysis.summary.breaches import explained
from recalld.analysis.summary.conditions import Condition, Current, drift_in_words
from recalld.analysis.summary.gaps import gap_rows
from recalld.config.values import MINUTE, in_words
from recalld.counts.keys import Scope
from recalld.health import Health
from recalld.serve.reports.terminal import subject

WAITS = {
    "RecalldCannotJudge": 15 * MINUTE,
    "RecalldDrift": 2 * MINUTE,
    "RecalldEventsStopped": 5 * MINUTE,
    "RecalldAnswersStopped": 15 * MINUTE,
    "RecalldRefusalsHigh": 20 * MINUTE,
    "RecalldLagGrowing": 15 * MINUTE,
    "RecalldConfigBroken": 5 * MINUTE,
    "RecalldNotReady": 5 * MINUTE,
}
"""How long each must hold before it fires. It is the `for` of its rule."""

_TEXTS = {
    "events_stopped": (
        "Predictions of the model {model} have stopped.",
        "The last one is {length} old. Check its producer, then lag and refusals.",
    ),
    "answers_stopped": (
        "Answers for the model {model} have stopped.",
        "It goes on predicting, and no answer has matched for {length}, so a drop would go unseen. "
        "Check their producer, and that both halves have the same ids.",
    ),
    "limit_reached": (
        "recalld has reached limits.{limit}.",
        "It holds {value:,.0f}, and takes no more. Is an id being sent as a name?",
    ),
    "refusals_high": (
        "recalld refuses many records.",
        "It refuses {value:.1%} of them, so the scores may be biased. The page says why.",
    ),
    "requests_refused": (
        "recalld refuses whole posts to {route}.",
        "They get {status}, and none of their records is counted. The page has the message.",
    ),
    "records_lost": (
        "Records of {where} may have been lost unread.",
        "They are not counted. The log has the details.",
    ),
    "lag_growing": (
        "recalld is falling behind on the topic {topic}.",
        "It is {value:,.0f} records behind, so the scores are late.",
    ),
    "receiver_failing": (
        "recalld cannot send to {receiver}.",
        "Its messages wait. The page and the log say what goes wrong.",
    ),
}


class Words(NamedTuple):
    summary: str
    description: str
    place: str = ""
    """On the page: what follows the # in its address."""


class Alert(NamedTuple):
    labels: dict[str, str]
    words: Callable[[], Words]
    """It may take a while, so it is called only for a message."""


def of_models(view: View) -> Iterator[Alert]:
    """The alerts about models that are quick to find."""
    for current in conditions.current_breaches(view):
        labels = view.config.model(current.breach.subject.model).labels | current.labels
        if current.leads:
            yield _of_incident(labels, partial(_about_breach, view, current))
        if current.breach.deeper and not current.breach.subject.segment:
            about = {k: v for k, v in labels.items() if k not in ("metric", "class", "kind")}
            yield _warning(
                "RecalldBreachDeeper", about, partial(_about_breach, view, current, True)
            )
    for verdict in view.verdicts:
        if verdict.unknown and (why := conditions.why_not_judged(verdict)):
            model = verdict.subject.model
            description = (
                f"{reason(verdict.unknown)['summary']} Only a drop that shows on every reading"
            )
            description += (
                f" would page. What would help: {why['remedy']}."
                if why["remedy"]
                else " would page."
            )
            summary = f"An objective of the model {model} cannot be judged."
            words = partial(Words, summary, description, _place(model=model))
            yield _warning("RecalldCannotJudge", _with_team(view, {"model": model} | why), words)
    for each in (*conditions.stopped(view), *conditions.limits_reached(view)):
        yield of_condition(each._replace(labels=_with_team(view, each.labels)))


def of_windows(view: View) -> Iterator[Alert]:
    """Drift, features and gaps, which take about as long as a scrape."""
    for group in view.cards_in_groups(map(Scope, view.models), view.config.every_window):
        for each in conditions.drifting(group):
            words = partial(_about_drift, view, each)
            yield _warning("RecalldDrift", _with_team(view, each.labels), words)
    for model in view.models if view.config.has_features else ():
        if (inputs := inputs_of(view, model)) and (
            lead := conditions.leading_change(view, model, inputs)
        ):
            labels = {"model": model, "feature": lead["feature"], "change": lead["change"]}
            summary = f"The input {lead['feature']} of the model {model} has changed."
            wording = partial(Words, summary, lead["summary"], _place(model=model, part="features"))
            yield _warning("RecalldFeatureChanged", _with_team(view, labels), wording)
    for model in (each for each in view.models if view.config.model(each).gaps):
        rows = [row for row in gap_rows(view, model, ALL) if row["exceeded"]]
        for row in sorted(rows, key=lambda row: abs(row["gap"])):  # the widest is the one told
            labels = {"model": model, "segment": row["segment"], "metric": row["metric"]}
            summary = f"The {row['metric']} of the model {model} differs by {row['segment']}."
            description = (
                f"The {subject(row)} is {row['ratio']:.3f}, and {row['others']:.3f} elsewhere. "
                "That is surely more than `gaps.at_most`."
            )
            wording = partial(
                Words, summary, description, _place(model=model, window="all", part="gaps")
            )
            yield _warning("RecalldGapTooWide", _with_team(view, labels), wording)


def of_health(view: View, health: Health) -> Iterator[Alert]:
    for part, problem in health.problems().items():
        yield not_ready(part.partition(":")[0], problem)
    broken = {
        path: (message, view.config.shared_labels(models) | {"file": path})
        for path, (message, models) in health.broken_files.items()
    }
    if not health.config_loaded:
        broken["its config"] = "The log says what is wrong.", {}
    for name, (message, labels) in broken.items():
        summary = f"recalld cannot use {name} as it stands."
        description = "The last good settings stay."
        yield _warning(
            "RecalldConfigBroken", labels, partial(Words, summary, f"{message} {description}")
        )


def not_ready(part: str, problem: str) -> Alert:
    words = partial(Words, f"recalld has a problem with {part}.", problem)
    return _warning("RecalldNotReady", {"part": part}, words)


def of_condition(condition: Condition) -> Alert:
    name, labels, value = condition
    where = labels.get("topic") or labels.get("source") or "a file or table"
    facts = {**labels, "value": value, "length": in_words(1000 * value), "where": where}
    texts = (each.format_map(facts) for each in _TEXTS[name])
    words = Words(next(texts), next(texts), _place(model=labels.get("model", "")))
    return _warning(f"Recalld{name.title().replace('_', '')}", labels, lambda: words)


def _of_incident(labels: dict[str, str], words: Callable[[], Words]) -> Alert:
    """An incident's alert.

    Each name has one severity, since kube-prometheus-stack lets an alert mute milder ones.
    """
    severity = labels.get("severity")
    is_whole_recall = labels["metric"] == "recall"
    is_whole_recall &= "segment" not in labels
    if is_whole_recall and severity not in ("warning", "info"):
        labels = {"severity": "critical"} | labels | {"metric": ""}
        return _alert("RecalldRecallDrop", labels, words)
    names = {"critical": "RecalldCriticalBreach", "info": "RecalldMinorBreach"}
    name = names.get(severity or "", "RecalldObjectiveBreached")
    return _alert(name, {"severity": "warning"} | labels, words)


def _warning(name: str, labels: Mapping[str, str], words: Callable[[], Words]) -> Alert:
    return _alert(name, {**labels, "severity": "warning"}, words)


def _alert(name: str, labels: Mapping[str, str], words: Callable[[], Words]) -> Alert:
    return Alert({"alertname": name} | {key: text for key, text in labels.items() if text}, words)


def _with_team(view: View, labels: dict[str, str]) -> dict[str, str]:
    return view.config.model(labels["model"]).labels | labels if "model" in labels else labels


def _place(**choices: str) -> str:
    return urlencode({key: text for key, text in choices.items() if text}, quote_via=quote)


def _about_breach(view: View, current: Current, deeper: bool = False) -> Words:
    explanation = explained(view, current.breach, current.verdict)
    about = current.breach.subject
    name = subject(explanation)
    summary = f"{name[0].upper()}{name[1:]} has dropped in the model {about.model}."
    if deeper:
        summary = f"A breach of the model {about.model} has got deeper."
    target = f" Its target is {explanation['target']:.3f}." if explanation["target"] else ""
    lines = (
        f"{explanation['summary']}{target} The drop began about {explanation['onset']}.",
        f"Diagnosis: {explanation['diagnosis']}. {explanation['diagnosis_summary']}",
        *(f"Weakest: {each['summary']}" for each in explanation.get("slices", [])[:1]),
        f"Next step: {explanation['next_step']}",
    )
    place = conditions.labels_of(about)
    place["breach"] = place.pop("metric")
    return Words(summary, " ".join(lines), _place(**place))


def _about_drift(view: View, condition: Condition) -> Words:
    model = condition.labels["model"]
    cards = list(each_card(view.cards([Scope(model)], view.config.every_window)))
    past = cards[view.config.every_window.index(ALL)]
    moved = next(filter(None, (drift_in_words(card, past) for card in cards)), "")
    description = f"{moved} A drop may be on its way. Look for a release or a broken input."
    summary = f"The predictions of the model {model} have drifted."
    return Words(summary, description.strip(), _place(model=model))
