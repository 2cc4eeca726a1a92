"""Writes the dashboards, to the folder given or to `dashboards/`. Run it by `make generated`."""

import sys
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Panel
from panels import board, figure, graph, label_filter, listing, setting, step, words

JOB = 'cluster="$cluster",namespace="$namespace",job="$job"'
WINDOW = f'{JOB},window="$window"'
# Grafana's usual escaping doubles the backslash before a ', which then matches nothing.
ITS_CLASS = "class=${class:doublequote}"
MODEL = f"{JOB},model=${{model:doublequote}}"
VIEW = f'{MODEL},window="$window"'
CLASS = f"{VIEW},{ITS_CLASS}"
VERDICT = words(
    {
        1: ("breached", "red"),
        0: ("met", "green"),
        -1: ("too little data", "orange"),
        -2: ("cannot be judged", "orange"),
    }
)


def one(name: str, selector: str, by: str = "") -> str:
    """Replicas serve the same numbers, so any one of them will do."""
    return f"max by ({by}) (recalld_{name}{{{selector}}})"


def per_second(name: str, selector: str = JOB, by: str = "") -> str:
    return f"max by ({by}) (rate(recalld_{name}{{{selector}}}[$__rate_interval]))"


def verdicts(selector: str, by: str) -> str:
    breached, enough = (one(f"objective_{n}", selector, by) for n in ("breached", "enough_data"))
    return f"({breached} == 1) or (-2 * {one('objective_unknown', selector, by)}) or ({enough} - 1)"


def overview() -> Dashboard:
    ratios = {"pairs": "samples", "accuracy": "accuracy"}
    ratios |= {f"macro {n}": f"macro_{n.lower()}" for n in ("precision", "recall", "F1")}
    columns = {title: one(name, WINDOW, "model") for title, name in ratios.items()}
    models = listing("Models", columns | {"objectives": verdicts(JOB, "model")}, span=24)
    url = "/d/recalld-model?var-model=${__value.text:percentencode}&${window:queryparam}"
    url += "&${cluster:queryparam}&${namespace:queryparam}"
    url += "&${job:queryparam}&${datasource:queryparam}&${__url_time_range}"
    models.override_by_name("model", [setting("links", [{"title": "Open", "url": url}])])
    made = board("recalld-overview", "recalld: all models", {"window": f"recalld_samples{{{JOB}}}"})
    made.with_variable(label_filter())
    for panel in (
        figure("Models", f"count({one('pairs_total', JOB, 'model')})"),
        figure(
            "Breached objectives",
            f"sum({one('objective_breached', JOB, 'model,metric,class,kind')})",
        ),
        figure("Pairs a second", f"sum({per_second('pairs_total', by='model')})"),
        figure("Refused a second", f"sum({per_second('rejected_total', by='reason')})"),
        models.override_by_name("objectives", VERDICT),
        graph("Accuracy", {"{{model}}": one("accuracy", WINDOW, "model")}),
        graph(
            "Recall of each model's worst class",
            {"{{model}}": f"min by (model) (recalld_recall{{{WINDOW}}})"},
        ),
    ):
        made.with_panel(panel)
    return made


def ratio_graph(title: str, name: str) -> Any:
    selector = VIEW if name == "accuracy" else CLASS
    lines = {name: one(name, selector)}
    lines |= {bound: one(f"{name}_{bound}", selector) for bound in ("lower", "upper")}
    if name == "accuracy":
        lines["coverage"] = one("coverage", VIEW)
    lines["observed, uncorrected"] = one(f"observed_{name}", selector)
    goal = f'{MODEL},metric="{name}"' + ("" if name == "accuracy" else f",{ITS_CLASS}")
    lines["objective ({{kind}})"] = one("objective", goal, "kind")
    if name == "accuracy":
        lines["always guessing the commonest"] = one("majority_accuracy", VIEW)
    band = [
        setting("custom.lineWidth", 0),
        setting("color", {"mode": "fixed", "fixedColor": "blue"}),
    ]
    fill = [setting("custom.fillBelowTo", "lower"), setting("custom.fillOpacity", 15)]
    dashed = setting("custom.lineStyle", {"fill": "dash", "dash": [8, 6]})
    return (
        graph(title, lines)
        .override_by_name(name, [setting("custom.lineWidth", 2), band[1]])
        .override_by_name("lower", band)
        .override_by_name("upper", band + fill)
        .override_by_regexp(
            "^objective.*", [dashed, setting("color", {"mode": "fixed", "fixedColor": "red"})]
        )
    )


def differences(selector: str, by: str) -> dict[str, str]:
    """Of a model, or of the values of its segment."""
    return {
        title: " or ".join(one(f"{kind}difference{end}", selector, by) for kind in ("", "segment_"))
        for title, end in {"difference": "", "at worst": "_lower", "at best": "_upper"}.items()
    }


def gaps(by: str) -> dict[str, str]:
    ends = {"gap": "", "at least": "_lower", "at most": "_upper"}
    return {title: one(f"segment_gap{end}", CLASS, by) for title, end in ends.items()}


def model() -> Dashboard:
    variables = {"model": f"recalld_pairs_total{{{JOB}}}", "window": f"recalld_samples{{{MODEL}}}"}
    variables |= {"class": f"recalld_true_positives_total{{{MODEL}}}"}
    made = board("recalld-model", "recalld: one model", variables)
    # Rows and columns come in the order in which they are first met. So each class gets a cell on
    # the diagonal, and both are sorted.
    cells = one("confusion", VIEW, "answer,prediction")
    diagonal = [
        f'0 * label_join(max by ({side}) ({cells}), "{other}", "", "{side}")'
        for side, other in (("answer", "prediction"), ("prediction", "answer"))
    ]
    matrix = listing("Confusion matrix", {"pairs": " or ".join([cells, *diagonal])}, tidy=False)
    matrix.no_value("0").with_transformation(step("sortBy", sort=[{"field": "prediction"}]))
    matrix.with_transformation(
        step("groupingToMatrix", rowField="answer", columnField="prediction", valueField="Value")
    )
    matrix.with_transformation(step("sortBy", sort=[{"field": "answer\\prediction"}]))
    shade = [setting("custom.cellOptions", {"type": "color-background"})]
    matrix.override_by_field_type(
        "number", [*shade, setting("color", {"mode": "continuous-blues"})]
    )
    by_class = {n: one(n.lower(), VIEW, "class") for n in ("support", "precision", "recall", "F1")}
    about = "metric,class,kind"
    goals = {"target": one("objective", MODEL, about), "verdict": verdicts(MODEL, about)}
    goals["evidence"] = one("objective_evidence", MODEL, about)
    breaches = {
        "onset": f"1000 * {one('breach_onset_timestamp_seconds', MODEL, about)}",
        "before": one("breach_ratio_before", MODEL, about),
        "since the onset": one("breach_ratio", MODEL, about),
        "diagnosed": one("breach_diagnosis", MODEL, f"{about},diagnosis"),
        "explained by its leading segment": one(
            "breach_explained_ratio", MODEL, f"{about},segment,value"
        ),
    }
    worst = f"bottomk(10, {one('segment_recall_upper', CLASS, 'segment,value')})"
    segments = {"at best": worst}
    for name in ("recall", "support"):
        segments[name] = f"{one('segment_' + name, CLASS, 'segment,value')} and {worst}"
    ranked = listing("Worst segments, by the top of recall's 95% interval", segments)
    side_by_side = {"{{segment}} {{value}}": one("segment_recall", CLASS, "segment,value")}
    estimates = {
        f"estimated {n}": one(f"estimated_{n}", VIEW) for n in ("recall", "precision", "accuracy")
    }
    scores = (
        "roc_auc",
        "average_precision",
        "macro_roc_auc",
        "brier",
        "log_loss",
        "calibration_error",
    )
    quality = {n: one(n, VIEW) for n in scores} | {"top {{k}}": one("top_k_accuracy", VIEW, "k")}
    delay = per_second("answer_delay_seconds_bucket", MODEL, "le")
    rows = {
        "Ratios": (
            ratio_graph("Recall of $class", "recall"),
            ratio_graph("Precision of $class", "precision"),
            ratio_graph("Accuracy", "accuracy"),
            ratio_graph("F1 of $class", "f1"),
            matrix,
            listing("Classes", by_class),
            listing("Objectives", goals).override_by_name("verdict", VERDICT),
            listing("Open breaches", breaches).override_by_name(
                "onset", [setting("unit", "dateTimeAsLocal")]
            ),
        ),
        "Against the baseline": (
            listing(
                "Difference, with 95% bounds that may be watched",
                differences(VIEW, "baseline,value,metric,class"),
            ),
            graph(
                "Difference in recall of $class",
                {
                    f"{{{{value}}}} {name}": query
                    for name, query in differences(f'{CLASS},metric="recall"', "value").items()
                },
            ),
        ),
        "Drift": (
            graph(
                "Share of the predictions",
                {"{{class}}": f"topk(10, {one('predicted_share', VIEW, 'class')})"},
            ),
            graph(
                "Distance from the model's past",
                {n: one(f"{n}_drift", VIEW) for n in ("prediction", "score")},
                "none",
            ),
        ),
        "Features": (
            graph(
                "Each feature's distance from its past",
                {"{{feature}}": f"topk(10, {one('feature_drift', VIEW, 'feature')})"},
                "none",
            ),
            graph(
                "Missing values",
                {"{{feature}}": f"topk(10, {one('feature_missing_ratio', VIEW, 'feature')})"},
            ),
        ),
        "Segments and other models": (
            ranked.with_transformation(step("sortBy", sort=[{"field": "at best"}])),
            graph("Recall of $class, segments side by side", side_by_side),
            graph(
                "Recall of $class, models side by side",
                {"{{model}}": one("recall", f"{WINDOW},{ITS_CLASS}", "model")},
                span=24,
            ),
        ),
        "Gaps between groups": (
            listing("Each group against the others, for $class", gaps("segment,value,metric")),
            graph(
                "Gap in recall of $class",
                {
                    "{{segment}} {{value}}": one(
                        "segment_gap", f'{CLASS},metric="recall"', "segment,value"
                    )
                },
            ),
        ),
        "Scores": (
            graph("Quality of the scores", quality, "none"),
            graph("Estimates, before answers", estimates),
        ),
        "Reviews": (
            graph("Open picks", {"open": one("reviews_open", MODEL)}, "short"),
            graph(
                "A day's picks and answers",
                {
                    title: f"86400 * {per_second(name, MODEL)}"
                    for title, name in {
                        "picked": "picked_total",
                        "answered": "answered_total",
                        "not asked for": "unpicked_answers_total",
                    }.items()
                },
                "short",
            ),
        ),
        "Judges and reviewers": (
            graph(
                "Recall of $class, with and without the people",
                {
                    "as people would say": one("recall", CLASS),
                    "against the judge alone (uncorrected)": one("judged_recall", CLASS),
                },
                span=8,
            ),
            graph(
                "The judge against the people",
                {
                    "accuracy": one("judge_accuracy", VIEW),
                    "precision of $class": one("judge_precision", CLASS),
                    "recall of $class": one("judge_recall", CLASS),
                },
                span=8,
            ),
            graph("People who all agree", {"share": one("reviewer_agreement", VIEW)}, span=8),
        ),
        "Late answers": (
            graph("Waiting", {"{{half}}": one("pending", MODEL, "half")}, "short", 8),
            graph("Predictions answered", {"share": one("answered_ratio", MODEL)}, span=8),
            graph("Delay of answers", {"median": f"histogram_quantile(0.5, {delay})"}, "s", 8),
        ),
    }
    for title, panels in rows.items():
        made.with_row(Row(title))
        for panel in panels:
            made.with_panel(panel)
    return made


def health() -> Dashboard:
    def own(name: str) -> str:
        return f"rate({name}{{{JOB}}}[$__rate_interval])"

    commit = " / ".join(own(f"recalld_commit_duration_seconds_{n}") for n in ("sum", "count"))
    lag = f"sum by (topic) ({one('consumer_lag_records', JOB, 'topic,partition')})"
    age = f"time() - {one('last_event_timestamp_seconds', JOB, 'model,half')}"
    used = f"{one('limit_used', JOB, 'limit')} / {one('limit', JOB, 'limit')}"
    made = board("recalld-health", "recalld: health", {})
    for panel in (
        figure("Replicas ready", f"sum(recalld_ready{{{JOB}}})"),
        figure("Parts failing", f"sum({one('problem', JOB, 'part')})"),
        figure("Offsets lost", f"sum({one('lost_offsets_total', JOB, 'topic')})"),
        figure(
            "Since the last commit", f"time() - {one('last_commit_timestamp_seconds', JOB)}", "s"
        ),
        graph("Records read", {"records": per_second("records_total")}, "cps"),
        graph(
            "Refused, by reason", {"{{reason}}": per_second("rejected_total", by="reason")}, "cps"
        ),
        graph("Lag", {"{{topic}}": lag}, "short"),
        graph("Age of the latest event", {"{{model}} {{half}}": age}, "s"),
        graph("Time to commit a batch", {"{{instance}}": commit}, "s"),
        graph("Limits in use", {"{{limit}}": used}),
        graph("CPU", {"{{instance}}": own("process_cpu_seconds_total")}),
        graph("Memory", {"{{instance}}": f"process_resident_memory_bytes{{{JOB}}}"}, "bytes"),
    ):
        made.with_panel(panel)
    return made


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for make in (overview, model, health):
        built = make().build()
        for number, each in enumerate(built.panels or (), 1):
            each.id_val = number
            if isinstance(each, Panel):
                each.options = each.options or {}
        text = JSONEncoder(sort_keys=True, indent=1).encode(built)
        (folder / f"{make.__name__}.json").write_text(text + "\n")
