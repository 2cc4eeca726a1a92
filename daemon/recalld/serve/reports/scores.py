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
        model_detail = detail(view, model, "all")
        yield text(f"Model {model}: {counted(model_detail['scores']['samples'], 'pair')}", "bold")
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
            if shown := list(part(model_detail, view)):
                yield from ("", *shown)
        for warning in model_detail["warnings"]:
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


def _windows(shown: Detail, view: View) -> Iterator[RenderableType]:
    about = f"of the class {shown['class']}" if shown["class"] else "are macro averages"
    cards = each_card(view.cards([Scope(shown["model"])], view.config.every_window), FOUR_RATIOS)
    rows = [
        (window, *_ratio_cells(four_ratios(card, shown["class"])))
        for window, card in zip(view.windows, cards, strict=True)
    ]
    yield table(("window", "pairs", *_RATIOS), rows)
    yield text(f"Precision, recall and F1 {about}. Windows end at {iso(view.now)}.", "dim")


def _observed(shown: Detail, view: View) -> Iterator[RenderableType]:
    if seen := shown.get("observed"):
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


def _judged(shown: Detail, view: View) -> Iterator[RenderableType]:
    if not (judged := shown.get("judged")):
        return
    sides: dict[str, Mapping[str, Any]] = {
        "the model, as people would say": shown["ratios"],
        "the model against the judge alone (uncorrected)": judged["model"],
        "the judge against the people": judged["judge"],
    }
    rows = [
        (name, amount(each.get("samples")), *(share(each.get(ratio)) for ratio in _RATIOS))
        for name, each in sides.items()
    ]
    yield table(("", "answers", *_RATIOS), rows)


def _agreement(shown: Detail, view: View) -> Iterator[RenderableType]:
    if not (found := shown.get("agreement")):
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


def _basis(shown: Detail, view: View) -> Iterator[RenderableType]:
    if basis := shown["basis"][:_MOST_ROWS]:
        rows = [
            (b["prediction"] or "(any)", *map(amount, (b["pairs"], b["stands_for"], b["withheld"])))
            for b in basis
        ]
        yield text("What the figures rest on:")
        yield table(("prediction", "pairs observed", "they stand for", "withheld"), rows)


def _classes(shown: Detail, view: View) -> Iterator[RenderableType]:
    classes: list[Mapping[str, Any]] = sorted(
        shown["classes"], key=lambda c: in_order(str(c["class"]))
    )
    if len(classes) > _MOST_ROWS:
        yield text(f"The {_MOST_ROWS} of {len(classes):,} classes whose recall is most surely low:")
        classes = sorted(classes, key=lambda c: c.get("recall_upper", 2))[:_MOST_ROWS]
    ratios = ("precision", "recall", "f1")
    counts = ("support", "tp", "fp", "fn", "tn")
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


def _confusion(shown: Detail, view: View) -> Iterator[RenderableType]:
    unit = shown["unit"]
    if shown["matrix"] and len(shown["classes"]) <= _WIDEST_MATRIX:
        names, rows = shown["matrix"]["classes"], shown["matrix"]["rows"]
        lines = [(name, *map(amount, row)) for name, row in zip(names, rows, strict=True)]
        yield text(f"Confusion matrix, in {unit}:")
        yield table(("answer \\ prediction", *names), lines)
    elif shown["confusions"]:
        lines = [(c["answer"], c["prediction"], amount(c["weight"])) for c in shown["confusions"]]
        yield text("The commonest confusions:")
        yield table(("answer", "prediction", unit), lines, words=2)


def _other_scores(shown: Detail, view: View) -> Iterator[RenderableType]:
    known = [
        f"{name.replace('_', ' ')} {value:,.3f}"
        for name, value in shown["scores"].items()
        if name != "accuracy"
        and not name.endswith(("samples", "_lower", "_upper"))
        and not name.startswith(("judge", "reviewer", "observed"))
    ]
    for start in range(0, len(known), _SCORES_A_LINE):
        yield text(", ".join(known[start : start + _SCORES_A_LINE]))


def _segments(shown: Detail, view: View) -> Iterator[RenderableType]:
    if segments := shown["segments"][:_MOST_ROWS]:
        yield text(f"Segments, worst first ({len(segments)} of {len(shown['segments'])}):")
        rows = [(s["segment"], s["value"], *_ratio_cells(s)) for s in segments]
        yield table(("segment", "value", "pairs", *_RATIOS), rows, words=2)


def _features(shown: Detail, view: View) -> Iterator[RenderableType]:
    if "changed_inputs" not in shown:
        return
    for changed in shown["changed_inputs"][:_MOST_EXAMPLES]:
        yield text(f"Changed input: {changed['summary']}")
    with suppress(Unknowable):  # the warnings say why
        for each in slices_asked(view, shown["model"], {}):
            yield text(f"Weak slice: {each['summary']}")


def _gaps(shown: Detail, view: View) -> Iterator[RenderableType]:
    if gaps := shown.get("gaps"):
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


def _breaches(shown: Detail, view: View) -> Iterator[RenderableType]:
    for breach in breaches(view, shown["model"], _MOST_ROWS):
        if not breach["end"]:
            yield from breach_shown(breach)


def _objectives(shown: Detail, view: View) -> Iterator[RenderableType]:
    for goal in shown["objectives"]:
        target = f"at least {share(goal['target'])}" if goal["target"] else "with no baseline yet"
        yield text(f"Objective: {subject(goal)} {target}. At the end: ") + verdict(goal["state"])
        if why := goal.get("unknown"):
            yield text(f"  {why['summary']}")
        if best := goal.get("met_by"):
            own: Mapping[str, Any] = next(
                (c for c in shown["classes"] if c["class"] == goal["class"]), {}
            )
            yield text(
                f"  A threshold of {best['threshold']} gives recall {share(best['recall'])} and "
                f"precision {share(best['precision'])}; as predicted, they are "
                f"{share(own.get('recall'))} and {share(own.get('precision'))}."
            )


def _join(shown: Detail, view: View) -> Iterator[RenderableType]:
    if join := shown["join"]:
        counts = (f"{name.replace('_', ' ')} {amount(n)}" for name, n in join.items() if n)
        yield text(f"Join: {', '.join(counts)}.")
    if reviews := shown.get("reviews"):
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
