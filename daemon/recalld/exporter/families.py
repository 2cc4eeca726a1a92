"""The name and help text of each family of scores. All begin with `recalld_`."""

_RATIOS = {"precision": "precision", "recall": "recall", "f1": "F1", "fbeta": "F-beta"}
_BOUNDS = ("lower", "upper")

OVERALL = {
    "samples": "Pairs in the window.",
    "accuracy": "Share of pairs whose prediction is the answer.",
    **{f"accuracy_{b}": f"The {b} end of the 95% Wilson interval of accuracy." for b in _BOUNDS},
    "balanced_accuracy": "Mean recall of the classes that occur as answers.",
    "majority_accuracy": "Accuracy of always guessing the commonest answer.",
    "mcc": "Matthews correlation of answers and predictions.",
    "kappa": "Cohen's kappa.",
    **{f"macro_{key}": f"Mean {name} of the classes seen." for key, name in _RATIOS.items()},
    **{f"weighted_{key}": f"Mean {name}, weighed by support." for key, name in _RATIOS.items()},
    **{f"micro_{key}": f"The {name} of all classes pooled." for key, name in _RATIOS.items()},
    "cost": "Sum of each confusion cell times its configured cost.",
    "roc_auc": "Area under the ROC curve.",
    "average_precision": "Area under the precision-recall curve, by steps.",
    "log_loss": "Mean negative log of the probability given to the answer.",
    "brier": "Mean squared distance from score to answer.",
    "calibration_error": "Mean gap between score and share of positives, in ten buckets.",
    "estimated_samples": "Weight of the scored predictions behind the estimates.",
    "estimated_accuracy": "Estimate of accuracy from scores alone.",
    "estimated_precision": "Estimate of the positive class's precision from scores alone.",
    "estimated_recall": "Estimate of the positive class's recall from scores alone.",
    "estimated_f1": "Estimate of the positive class's F1 from scores alone.",
}

BY_CLASS = {
    "precision": "Share of the class's predictions that were right.",
    "recall": "Share of the class's members that the model found.",
    "f1": "Harmonic mean of precision and recall.",
    "fbeta": "F-beta, with the configured beta.",
    "specificity": "Share of all other pairs that the model kept out of the class.",
    "support": "Pairs whose answer is the class.",
    **{
        f"{ratio}_{bound}": f"The {bound} end of the 95% Wilson interval of {ratio}."
        for ratio in ("precision", "recall")
        for bound in _BOUNDS
    },
}

CELLS = {
    "outcomes": "True and false positives and negatives of the class against the rest.",
    "confusion": "The largest cells of the confusion matrix.",
}

OBJECTIVES = {
    "objective": "The ratio that the objective asks for.",
    "objective_breached": "1 while the sequential test finds the ratio below its objective.",
    "objective_evidence": "Evidence of a drop. A breach takes 1; the most is 2.",
    "objective_enough_data": "0 while there is too little data to judge the objective.",
}

_SEGMENTED = OVERALL | BY_CLASS | CELLS | OBJECTIVES
GAUGES = {
    **_SEGMENTED,
    **{f"segment_{name}": f"By segment: {text}" for name, text in _SEGMENTED.items()},
    "pending": "Halves that wait for their other half.",
    "answered_ratio": "Share of all joined predictions that got an answer.",
    "join_horizon_seconds": "How long a half waits.",
    "model_info": "The class that the model's scores and estimates are about.",
    "last_event_timestamp_seconds": "Time of the latest prediction or answer.",
    "limit": "A configured limit.",
    "limit_used": "How much of a limit is taken.",
    "build_info": "The version of recalld.",
    "ready": "1 if this replica is counting.",
    "problem": "1 while a part is failing. /readyz has the message.",
    "consumer_lag_records": "Offsets between the committed position and the partition's end.",
    "last_commit_timestamp_seconds": "When this replica last committed.",
    "config_last_reload_successful": "0 if the last SIGHUP met a bad config.",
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
    "ignored_scores_total": "Scores left out because they are no probability.",
    "lost_offsets_total": "Offsets that Kafka deleted before they were read.",
    "source_restarts_total": "Times that a partition or file was found replaced or cut short.",
    "predictions_total": "Predictions that entered the join.",
    "answered_total": "Joined predictions that got an answer.",
    "expired_total": "Halves whose horizon passed without the other half.",
    "defaulted_total": "Predictions that took the default answer.",
    "repeated_total": "Halves that were sent again, and counted once.",
    "corrected_total": "Pairs whose answer was replaced.",
}
