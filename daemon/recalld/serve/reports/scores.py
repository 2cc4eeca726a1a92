"""The readable forms of `report` and `backtest`, and the demo's live table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from rich.console import RenderableType

from recalld.analysis.query.view import View
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.breaches import breaches
from recalld.analysis.summary.detail import detail
from recalld.analysis.summary.overview import FOUR_RATIOS, four_ratios, overview
from recalld.analysis.summary.shapes import Detail, Explained, Ratios
from recalld.analysis.summary.slices import Unknowable, slices_asked
from recalld.counts.keys import Scope
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.times import iso
from recalld.names import counted, in_order
from recalld.serve.reports.terminal import amount, share, subject, table, text, verdict

_RATIOS = ("accuracy", "precision", "recall", "f1")
_MOST_ROWS = 25
_WIDEST_MATRIX = 12
_SCORES_A_LINE = 5


class Report(TypedDict):
    now: str
    records: float
    passed_over: float
    rejected: dict[str, float]
    models: dict[str, dict[str, Detail]]
    """By model, then window."""


def report(view: View) -> Iterator[RenderableType]:
    for model in view.models:
        told = detail(view, model, "all")
        yield text(f"Model {model}: {counted(told['scores']['samples'], 'pair')}", "bold")
        parts = (
            _windows,
            _observed,
            _judged,
            _basis,
            _classes,
            _confusion,
            _other_scores,
            _segments,
            _features,
            _gaps,
            _objectives,
            _breaches,
            _agreement,
            _join,
        )
        for part in parts:
            if shown := list(part(told, view)):
                yield from ("", *shown)
        for warning in told["warnings"]:
            yield from ("", text(warning, "yellow"))
        yield ""


def report_data(view: View) -> Report:
    return {
        "now": iso(view.now),
        "records": view.ledger.of(Stat.RECORDS),
        "passed_over": view.ledger.of(Stat.PASSED_OVER),
        "rejected": view.ledger.by_about(Stat.REJECTED),
        "models": {m: {name: detail(view, m, name) for name in view.windows} for m in view.models},
    }


def glance(view: View, window: str) -> RenderableType:
    rows = [
        (m["model"], m["class"] or "(macro)", verdict(m["verdict"]), *_ratio_cells(m))
        for m in overview(view, window)["models"]
    ]
    return table(("model", "class", "objectives", f"pairs in {window}", *_RATIOS), rows, words=3)


def _ratio_cells(ratios: Ratios) -> list[str]:
    shares = ratios["accuracy"], ratios["precision"], ratios["recall"], ratios["f1"]
    return [amount(ratios["samples"]), *map(share, shares)]


def _windows(told: Detail, view: View) -> Iterator[RenderableType]:
    about = f"of the class {told['class']}" if told["class"] else "are macro averages"
    cards = each_card(view.cards([Scope(told["model"])], view.config.every_window), FOUR_RATIOS)
    rows = [
        (window, *_ratio_cells(four_ratios(card, told["class"])))
        for window, card in zip(view.windows, cards, strict=True)
    ]
    yield table(("window", "pairs", *_RATIOS), rows)
    yield text(f"Precision, recall and F1 {about}. Windows end at {iso(view.now)}.", "dim")


def _observed(told: Detail, view: View) -> Iterator[RenderableType]:
    if seen := told.get("observed"):
        figures = (
            f"{name} {share(each['value'])}"
            + (
                f" (surely {share(each['least'])} to {share(each['most'])})"
                if "least" in each
                else ""
            )
            for name, each in seen.items()
        )
        yield text(
            f"Observed on the answered pairs alone, uncorrected: {', '.join(figures)}.", "dim"
        )


def _judged(told: Detail, view: View) -> Iterator[RenderableType]:
    if not (judged := told.get("judged")):
        return
    sides: dict[str, Mapping[str, Any]] = {
        "the model, as people would say": told["ratios"],
        "the model against the judge alone (uncorrected)": judged["model"],
        "the judge against the people": judged["judge"],
    }
    rows = [
        (name, amount(each.get("samples")), *(share(each.get(ratio)) for ratio in _RATIOS))
        for name, each in sides.items()
    ]
    yield table(("", "answers", *_RATIOS), rows)


def _agreement(told: Detail, view: View) -> Iterator[RenderableType]:
    if not (found := told.get("agreement")):
        return
    yield text(
        f"Where several people answered, all agree on {share(found['all_agree'])}. "
        f"Ties, which are no pairs: {amount(found['disputed'])}."
    )
    rows = [
        (each["reviewer"], amount(each["compared"]), share(each["agreement"]))
        for each in found["reviewers"][:_MOST_ROWS]
    ]
    yield table(("reviewer", "others' answers to the same ids", "agrees with"), rows)
    if found["disputed_ids"]:
        yield text(f"Some ties: {', '.join(found['disputed_ids'])}")


def _basis(told: Detail, view: View) -> Iterator[RenderableType]:
    if basis := told["basis"][:_MOST_ROWS]:
        rows = [
            (b["prediction"] or "(any)", *map(amount, (b["pairs"], b["stands_for"], b["withheld"])))
            for b in basis
        ]
        yield text("What the figures rest on:")
        yield table(("prediction", "pairs observed", "they stand for", "withheld"), rows)


def _classes(told: Detail, view: View) -> Iterator[RenderableType]:
    classes: list[Mapping[str, Any]] = sorted(
        told["classes"], key=lambda c: in_order(str(c["class"]))
    )
    if len(classes) > _MOST_ROWS:
        yield text(f"The {_MOST_ROWS} of {len(classes):,} classes whose recall is most surely low:")
        classes = sorted(classes, key=lambda c: c.get("recall_upper", 2))[:_MOST_ROWS]
    ratios, counts = ("precision", "recall", "f1"), ("support", "tp", "fp", "fn", "tn")
    rows = [
        (
            c["class"],
            *(share(c.get(name)) for name in ratios),
            *(amount(c.get(name)) for name in counts),
            f"{c['recall_lower']:.3f} to {c['recall_upper']:.3f}" if "recall" in c else "-",
        )
        for c in classes
    ]
    if rows:
        yield table(("class", *ratios, *counts, "recall's 95% interval"), rows)


def _confusion(told: Detail, view: View) -> Iterator[RenderableType]:
    unit = told["unit"]
    if told["matrix"] and len(told["classes"]) <= _WIDEST_MATRIX:
        names, rows = told["matrix"]["classes"], told["matrix"]["rows"]
        lines = [(name, *map(amount, row)) for name, row in zip(names, rows, strict=True)]
        yield text(f"Confusion matrix, in {unit}:")
        yield table(("answer \\ prediction", *names), lines)
    elif told["confusions"]:
        lines = [(c["answer"], c["prediction"], amount(c["weight"])) for c in told["confusions"]]
        yield text("The commonest confusions:")
        yield table(("answer", "prediction", unit), lines, words=2)


def _other_scores(told: Detail, view: View) -> Iterator[RenderableType]:
    known = [
        f"{name.replace('_', ' ')} {value:,.3f}"
        for name, value in told["scores"].items()
        if name != "accuracy"
        and not name.endswith(("samples", "_lower", "_upper"))
        and not name.startswith(("judge", "reviewer", "observed"))
    ]
    for start in range(0, len(known), _SCORES_A_LINE):
        yield text(", ".join(known[start : start + _SCORES_A_LINE]))


def _segments(told: Detail, view: View) -> Iterator[RenderableType]:
    if segments := told["segments"][:_MOST_ROWS]:
        yield text(f"Segments, worst first ({len(segments)} of {len(told['segments'])}):")
        rows = [(s["segment"], s["value"], *_ratio_cells(s)) for s in segments]
        yield table(("segment", "value", "pairs", *_RATIOS), rows, words=2)


def _features(told: Detail, view: View) -> Iterator[RenderableType]:
    if "changed_inputs" not in told:
        return
    for changed in told["changed_inputs"][:_MOST_EXAMPLES]:
        yield text(f"Changed input: {changed['summary']}")
    with suppress(Unknowable):  # the warnings say why
        for each in slices_asked(view, told["model"], {}):
            yield text(f"Weak slice: {each['summary']}")


def _gaps(told: Detail, view: View) -> Iterator[RenderableType]:
    if gaps := told.get("gaps"):
        rows = [
            (
                f"{each['segment']} {each['value']}",
                subject(each | {"segment": ""}),
                text("too wide" if each["exceeded"] else "", "bold red"),
                *map(share, (each["ratio"], each["others"])),
                f"{each['gap']:+.3f}",
                f"{each['lower']:+.3f} to {each['upper']:+.3f}",
            )
            for each in gaps["rows"][:_MOST_ROWS]
        ]
        yield text("Gaps between groups, the surest first:")
        yield table(
            ("group", "ratio", "", "its own", "the others'", "gap", "95% bounds"), rows, words=3
        )


def _breaches(told: Detail, view: View) -> Iterator[RenderableType]:
    for breach in breaches(view, told["model"], _MOST_ROWS):
        if not breach["end"]:
            yield from breach_shown(breach)


def _objectives(told: Detail, view: View) -> Iterator[RenderableType]:
    for goal in told["objectives"]:
        target = f"at least {share(goal['target'])}" if goal["target"] else "with no baseline yet"
        yield text(f"Objective: {subject(goal)} {target}. At the end: ") + verdict(goal["state"])
        if why := goal.get("unknown"):
            yield text(f"  {why['summary']}")
        if best := goal.get("met_by"):
            own: Mapping[str, Any] = next(
                (c for c in told["classes"] if c["class"] == goal["class"]), {}
            )
            yield text(
                f"  A threshold of {best['threshold']} gives recall {share(best['recall'])} and "
                f"precision {share(best['precision'])}; as predicted, they are "
                f"{share(own.get('recall'))} and {share(own.get('precision'))}."
            )


def _join(told: Detail, view: View) -> Iterator[RenderableType]:
    if join := told["join"]:
        counts = (f"{name.replace('_', ' ')} {amount(n)}" for name, n in join.items() if n)
        yield text(f"Join: {', '.join(counts)}.")
    if reviews := told.get("reviews"):
        yield text(f"Picked for review: {reviews['picked']:,.0f}. Only their answers count.")


_MOST_EXAMPLES = 10


def breaches_shown(breaches: Sequence[Explained]) -> Iterator[RenderableType]:
    if not breaches:
        yield "No objective would have been breached."
        return
    rows = [
        (b["model"], subject(b), b["kind"], b["onset"], b["start"], b["end"] or "still breached")
        for b in breaches
    ]
    yield table(("model", "objective", "kind", "onset", "start", "end"), rows, words=6)
    for breach in breaches:
        yield from ("", *breach_shown(breach))


def breach_shown(breach: Explained) -> Iterator[RenderableType]:
    yield text(f"{breach['model']}, from {breach['onset']}: {breach['summary']}")
    yield text(f"  Diagnosis: {breach['diagnosis']}. {breach['diagnosis_summary']}", "bold")
    yield text(f"  Next step: {breach['next_step']}")
    for changed in breach.get("changed_inputs", [])[:3]:
        yield text(f"  Changed input: {changed['summary']}")
    for weak in breach.get("slices", [])[:3]:
        yield text(f"  Weak slice: {weak['summary']}")
    for each in breach["evidence"]:
        was, now = share(each["before"]), share(each["during"])
        yield text(f"  {each['title']}: {was} before, {now} during", "dim")
    for cell in breach["confusions"]:
        yield text(
            f"  The answer {cell['answer']} was predicted as {cell['prediction']} in "
            f"{cell['during']:.1%} of cases, up from {cell['before']:.1%}."
        )
    if ids := [each["id"] for each in breach["examples"] if each["id"]]:
        yield text(f"  Examples: {', '.join(ids[:_MOST_EXAMPLES])}")
