"""The help text of each family that is not about a window. All begin with `recalld_`."""

from recalld.scores.metrics import METRICS

_OBJECTIVES = {
    "objective": "The ratio that the objective asks for.",
    "objective_breached": "1 while the sequential test finds the ratio below its objective.",
    "objective_evidence": "Evidence of a drop. A breach takes 1; the most is 2.",
    "objective_enough_data": "0 while there is too little data to judge the objective.",
    "objective_unknown": "1 while the objective's ratio cannot be known, with what would help.",
    "breach_onset_timestamp_seconds": "When the drop behind an open breach most likely began.",
    "breach_ratio": "The ratio of an open breach since its onset.",
    "breach_ratio_before": "The ratio before an open breach.",
    "breach_deeper_ratio": "The ratio at which an open breach was found to have got deeper.",
    "breach_diagnosis": "1, with the kind of an open breach in its label.",
    "incident": "The target of the first breach of one drop, until all of its breaches have ended.",
    "difference": "The ratio minus its baseline's.",
    "difference_lower": "The lower 95% bound of the difference, however often it is read.",
    "difference_upper": "The upper 95% bound of the difference, however often it is read.",
}
_SEGMENTED = {metric.name: metric.help for metric in METRICS} | _OBJECTIVES

GAUGES = {
    **_SEGMENTED,
    **{f"segment_{name}": f"By segment: {text}" for name, text in _SEGMENTED.items()},
    "breach_explained_ratio": "How much of an open breach its leading segment explains.",
    "segment_gap": "A value's ratio minus that of all other values together.",
    "segment_gap_lower": "The lower bound of the gap. All of a model's hold together, at 95%.",
    "segment_gap_upper": "The upper bound of the gap. All of a model's hold together, at 95%.",
    "segment_gap_exceeded": "A gap since the start that is surely wider than `gaps.at_most`.",
    "page_info": "Where people reach the status page.",
    "pending": "Halves that wait for their other half.",
    "answered_ratio": "Share of all joined predictions that got an answer.",
    "reviews_open": "Picks that wait for a review.",
    "disputed": "Ids whose votes are tied, and that are therefore no pair.",
    "join_horizon_seconds": "How long a half waits.",
    "model_info": "The model's `labels`, and the class that its scores are about.",
    "last_event_timestamp_seconds": "Time of the latest prediction or answer.",
    "retired_models": "Models that are idle, and kept only in the store.",
    "models_out_of_memory": "Models of which `limits.memory` keeps a part in the store alone.",
    "limit": "A configured limit.",
    "limit_used": "How much of a limit is taken.",
    "build_info": "The version of recalld.",
    "ready": "1 if this replica is counting.",
    "problem": "1 while a part is failing. /readyz has the message.",
    "consumer_lag_records": "Offsets between the committed position and the partition's end.",
    "last_commit_timestamp_seconds": "When this replica last committed.",
    "config_file_broken": "1 for an included file that is not in force as it stands.",
    "config_last_reload_successful": "0 if the last reload met a bad config.",
}

COUNTERS = {
    "pairs_total": "Pairs counted.",
    "true_positives_total": "True positives, as first counted.",
    "false_positives_total": "False positives, as first counted.",
    "false_negatives_total": "False negatives, as first counted.",
    "records_total": "Records read: accepted, refused or passed over.",
    "rejected_total": "Records refused.",
    "passed_over_total": "Records that carry no event, such as tombstones.",
    "future_events_total": "Events dated over 5 minutes ahead, and counted as of their reading.",
    "ignored_scores_total": "Scores left out because they lie outside the scale.",
    "lost_offsets_total": "Offsets that Kafka deleted before they were read.",
    "source_restarts_total": "Times that a partition or file was found replaced or cut short.",
    "source_gaps_total": "Times that a followed file or a table was seen to hold unread records.",
    "predictions_total": "Predictions that entered the join.",
    "answered_total": "Joined predictions that got an answer.",
    "picked_total": "Predictions that were picked for a review.",
    "unpicked_answers_total": "Answers that met no pick, and change no ratio.",
    "expired_total": "Halves whose horizon passed without the other half.",
    "defaulted_total": "Predictions that took the default answer.",
    "withheld_total": "Joined predictions whose answer was prevented by acting on them.",
    "unusable_total": "Predictions whose answer, or own class, the model's classes lack.",
    "repeated_total": "Halves that were sent again, and counted once.",
    "corrected_total": "Pairs whose answer was replaced.",
}

HISTOGRAMS = {"answer_delay_seconds": "Time from a prediction to its first answer."}

LEAN = frozenset(
    [
        *(prefix + name for name in _OBJECTIVES for prefix in ("", "segment_")),
        *[
            "samples",
            "accuracy",
            "macro_precision",
            "macro_recall",
            "macro_f1",
            "recall",
            "ratio_unknown",
            "pairs_total",
            "model_info",
            "recall_upper",
            "precision_upper",
            "f1_upper",
            "accuracy_upper",
            "macro_f1_upper",
            "estimated_recall",
            "estimated_samples",
            "prediction_drift",
            "score_drift",
            "judge_samples",
            "judge_accuracy_lower",
            "judge_accuracy_upper",
            "segment_gap_exceeded",
            "breach_explained_ratio",
            "page_info",
            "last_event_timestamp_seconds",
            "predictions_total",
            "answered_total",
            "defaulted_total",
            "pending",
            "reviews_open",
            "records_total",
            "rejected_total",
            "lost_offsets_total",
            "source_restarts_total",
            "source_gaps_total",
            "limit",
            "limit_used",
            "build_info",
            "ready",
            "problem",
            "consumer_lag_records",
            "config_file_broken",
            "config_last_reload_successful",
        ],
    ]
) - {
    f"{prefix}{name}"
    for name in ("objective_evidence", "difference")
    for prefix in ("", "segment_")
}
"""What the rules, the release gate and the overview need."""
