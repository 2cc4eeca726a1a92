"""The readable forms of `report`, `backtest` and the demo's live table."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from recalld.objectives.verdicts import Breach
from recalld.parsing.times import iso
from recalld.reports.terminal import amount, share, table, text, verdict
from recalld.scoreboard.view import View
from recalld.summary.scores import Data, detail, four_ratios, in_order, overview

_RATIOS = ("accuracy", "precision", "recall", "f1")
_MOST_ROWS = 25
_WIDEST_MATRIX = 12
_OTHER_SCORES = (
    ("balanced_accuracy", "majority_accuracy", "mcc", "kappa", "cost"),
    ("macro_precision", "macro_recall", "macro_f1", "macro_fbeta"),
    ("micro_precision", "micro_recall", "micro_f1"),
    ("roc_auc", "average_precision", "log_loss", "brier", "calibration_error"),
    ("estimated_accuracy", "estimated_precision", "estimated_recall", "estimated_f1"),
)


def report(view: View) -> Iterator[RenderableType]:
    for model in view.models:
        told = detail(view, model, "all")
        yield text(f"Model {model}: {amount(told['scores']['samples'])} pairs", "bold")
        parts = (_windows, _classes, _confusion, _other_scores, _segments, _objectives, _join)
        for part in parts:
            if shown := list(part(told, view)):
                yield from ("", *shown)
        for warning in told["warnings"]:
            yield from ("", text(warning, "yellow"))
        yield ""


def report_data(view: View) -> Data:
    models = {m: {window: detail(view, m, window) for window in view.sums} for m in view.models}
    whole = overview(view, "all")
    return {key: whole[key] for key in ("now", "records", "passed_over", "rejected")} | {
        "models": models
    }


def glance(view: View, window: str) -> RenderableType:
    rows = [
        (m["model"], m["class"] or "(macro)", verdict(m["verdict"]), *_ratio_cells(m))
        for m in overview(view, window)["models"]
    ]
    return table(("model", "class", "objectives", f"pairs in {window}", *_RATIOS), rows, words=3)


def breaches_data(breaches: Sequence[Breach]) -> list[Data]:
    return [
        {"model": s.model, "metric": s.metric, "class": s.class_ or None, "kind": s.kind}
        | ({"segment": s.segment, "value": s.value} if s.segment else {})
        | {"start": iso(start), "end": end and iso(end)}
        for s, start, end in breaches
    ]


def breaches_table(breaches: Sequence[Breach]) -> RenderableType:
    if not breaches:
        return "No objective would have been breached."
    rows = [
        (b["model"], _subject(b), b["kind"], b["start"], b["end"] or "still breached")
        for b in breaches_data(breaches)
    ]
    return table(("model", "objective", "kind", "start", "end"), rows, words=5)


def _ratio_cells(ratios: Data) -> list[str]:
    return [amount(ratios["samples"]), *(share(ratios[name]) for name in _RATIOS)]


def _subject(goal: Data) -> str:
    of = f" of {goal['class']}" if goal["class"] else ""
    where = f" where {goal['segment']} is {goal['value']}" if goal.get("segment") else ""
    return f"{goal['metric']}{of}{where}"


def _windows(told: Data, view: View) -> Iterator[RenderableType]:
    about = f"of the class {told['class']}" if told["class"] else "are macro averages"
    cards = {window: view.card(told["model"], window) for window in view.sums}
    rows = [
        (window, *_ratio_cells(four_ratios(card, told["class"]))) for window, card in cards.items()
    ]
    yield table(("window", "pairs", *_RATIOS), rows)
    yield text(f"Precision, recall and F1 {about}. Windows end at {iso(view.now)}.", "dim")


def _classes(told: Data, view: View) -> Iterator[RenderableType]:
    classes = sorted(told["classes"], key=lambda c: in_order(c["class"]))
    if len(classes) > _MOST_ROWS:
        yield text(f"The {_MOST_ROWS} of {len(classes):,} classes with the lowest recall:")
        classes = sorted(classes, key=lambda c: c.get("recall_upper", 2))[:_MOST_ROWS]
    ratios, counts = ("precision", "recall", "f1"), ("support", "tp", "fp", "fn", "tn")
    rows = [
        (
            c["class"],
            *(share(c.get(name)) for name in ratios),
            *(amount(c[name]) for name in counts),
        )
        for c in classes
    ]
    if rows:
        yield table(("class", *ratios, *counts), rows)


def _confusion(told: Data, view: View) -> Iterator[RenderableType]:
    if told["matrix"] and len(told["classes"]) <= _WIDEST_MATRIX:
        names, rows = told["matrix"]["classes"], told["matrix"]["rows"]
        lines = [(name, *map(amount, row)) for name, row in zip(names, rows, strict=True)]
        yield text("Confusion matrix:")
        yield table(("answer \\ prediction", *names), lines)
    elif told["confusions"]:
        lines = [(c["answer"], c["prediction"], amount(c["weight"])) for c in told["confusions"]]
        yield text("The commonest confusions:")
        yield table(("answer", "prediction", "pairs"), lines, words=2)


def _other_scores(told: Data, view: View) -> Iterator[RenderableType]:
    scores = told["scores"]
    for names in _OTHER_SCORES:
        if known := [f"{n.replace('_', ' ')} {scores[n]:,.3f}" for n in names if n in scores]:
            yield text(", ".join(known))


def _segments(told: Data, view: View) -> Iterator[RenderableType]:
    if segments := told["segments"][:_MOST_ROWS]:
        yield text(f"Segments, worst first ({len(segments)} of {len(told['segments'])}):")
        rows = [(s["segment"], s["value"], *_ratio_cells(s)) for s in segments]
        yield table(("segment", "value", "pairs", *_RATIOS), rows, words=2)


def _objectives(told: Data, view: View) -> Iterator[RenderableType]:
    for goal in told["objectives"]:
        target = f"at least {share(goal['target'])}" if goal["target"] else "with no baseline yet"
        yield text(f"Objective: {_subject(goal)} {target}. At the end: ") + verdict(goal["state"])
        if best := goal.get("met_by"):
            own: Data = next((c for c in told["classes"] if c["class"] == goal["class"]), {})
            yield text(
                f"  A threshold of {best['threshold']} gives recall {share(best['recall'])} and "
                f"precision {share(best['precision'])}; as predicted, they are "
                f"{share(own.get('recall'))} and {share(own.get('precision'))}."
            )


def _join(told: Data, view: View) -> Iterator[RenderableType]:
    if join := told["join"]:
        counts = (f"{name.replace('_', ' ')} {amount(n)}" for name, n in join.items() if n)
        yield text(f"Join: {', '.join(counts)}.")
