# Replicas all serve the same global numbers, so these take a max over them, never a sum.
# A job is one deployment. Only RecalldDown needs its name to contain "recalld".
groups:
  - name: recalld-models
    rules:
      - alert: RecalldRecallDrop
        # A missed scrape or a restart must not resolve the alert and page again.
        expr: |
          max by (job, model, class, kind) (
            (recalld_objective{metric="recall"} and recalld_objective_breached == 1)
            or (
              last_over_time(recalld_objective{metric="recall"}[5m])
              and last_over_time(recalld_objective_breached[5m]) == 1
              unless on (job, model) recalld_objective_breached
            )
          )
        labels: {severity: critical}
        annotations:
          summary: Recall of {{ $labels.class }} has dropped in the model {{ $labels.model }}.
          description: It is under its {{ $labels.kind }} objective of {{ $value | printf "%.3f" }}, by more than noise explains.
          runbook: docs/alerts.md#recalldrecalldrop

      - alert: RecalldObjectiveBreached
        expr: |
          max by (job, model, metric, class, kind, segment, value) (
            (recalld_objective{metric!="recall"} and recalld_objective_breached == 1)
            or (recalld_segment_objective and recalld_segment_objective_breached == 1)
          )
        labels: {severity: warning}
        annotations:
          summary: An objective on {{ $labels.metric }} is breached in the model {{ $labels.model }}.
          description: >-
            The {{ $labels.metric }}{{ with $labels.class }} of {{ . }}{{ end }}{{ with $labels.segment }}
            where {{ . }} is {{ $labels.value }}{{ end }} is under {{ $value | printf "%.3f" }}.
          runbook: docs/alerts.md#recalldobjectivebreached

      - alert: RecalldEstimatedRecallLow
        # Against the positive class's objective or, with none, 0.1 under its long-run estimate.
        expr: |
          min by (job, model) (
            recalld_estimated_recall{window!="all"} and recalld_estimated_samples >= 1000
          )
          < on (job, model) (
            max by (job, model) (
              recalld_objective{metric="recall"}
              and on (job, model, class) label_replace(recalld_model_info, "class", "$1", "positive", "(.*)")
            )
            or max by (job, model) (recalld_estimated_recall{window="all"} - 0.1)
          )
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Recall is estimated to be low in the model {{ $labels.model }}.
          description: Its scores suggest {{ $value | printf "%.3f" }}. This is an estimate; the answers are not in yet.
          runbook: docs/alerts.md#recalldestimatedrecalllow

  - name: recalld-data
    rules:
      - alert: RecalldEventsStopped
        # A silence is unusual if it would have held 100 events at the last day's rate.
        expr: |
          (time() - max by (job, model) (recalld_last_event_timestamp_seconds{half="prediction"}) > 1800)
          and
          (time() - max by (job, model) (recalld_last_event_timestamp_seconds{half="prediction"}))
            * max by (job, model) (rate(recalld_predictions_total[1d]) or rate(recalld_pairs_total[1d]))
            > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Predictions of the model {{ $labels.model }} have stopped.
          description: The last one is {{ $value | humanizeDuration }} old.
          runbook: docs/alerts.md#recalldeventsstopped

      - alert: RecalldAnswersStopped
        # Predictions go on, and either the usual answers have ceased or none has ever matched.
        expr: |
          max by (job, model) (increase(recalld_predictions_total[6h])) > 0
          and max by (job, model) (increase(recalld_answered_total[6h])) == 0
          and (
            max by (job, model) (increase(recalld_answered_total[6h] offset 1d)) >= 10
            or max by (job, model) (increase(recalld_answered_total[6h] offset 6h)) >= 100
            or (
              max by (job, model) (recalld_answered_total) == 0
              and on (job) max by (job) (recalld_pending{half="answer"}) >= 100
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Answers for the model {{ $labels.model }} have stopped.
          description: In six hours it made {{ $value | printf "%.0f" }} predictions, and no answer matched one.
          runbook: docs/alerts.md#recalldanswersstopped

      - alert: RecalldRefusalsHigh
        expr: |
          sum by (job) (max by (job, reason) (rate(recalld_rejected_total[15m])))
          / max by (job) (rate(recalld_records_total[15m])) > 0.01
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: recalld refuses many records.
          description: It refuses {{ $value | humanizePercentage }} of them, so the scores may be biased.
          runbook: docs/alerts.md#recalldrefusalshigh

      - alert: RecalldLimitReached
        expr: max by (job, limit) (recalld_limit_used >= recalld_limit)
        labels: {severity: warning}
        annotations:
          summary: recalld has reached limits.{{ $labels.limit }}.
          description: It holds {{ $value }}, and takes no more.
          runbook: docs/alerts.md#recalldlimitreached

      - alert: RecalldRecordsLost
        # A loss is often found at start-up, so the rise is taken across instances.
        # A source that begins with / is a followed file, whose rotation is no loss.
        expr: |
          max by (job, topic, source) (recalld_lost_offsets_total or recalld_source_restarts_total{source!~"/.*"})
          - min by (job, topic, source) (
            min_over_time(recalld_lost_offsets_total[6h]) or min_over_time(recalld_source_restarts_total[6h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.topic }}{{ $labels.source }} may have been lost unread.
          description: '{{ $value }} {{ if $labels.topic }}offsets were deleted before they were read{{ else }}partitions were replaced or cut short{{ end }}.'
          runbook: docs/alerts.md#recalldrecordslost

  - name: recalld-daemon
    rules:
      - alert: RecalldLagGrowing
        expr: |
          sum by (job, topic) (max by (job, topic, partition) (recalld_consumer_lag_records)) > 10000
          and
          sum by (job, topic) (max by (job, topic, partition) (recalld_consumer_lag_records))
            > 1.1 * sum by (job, topic) (max by (job, topic, partition) (recalld_consumer_lag_records offset 10m))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: recalld is falling behind on the topic {{ $labels.topic }}.
          description: It is {{ $value | humanize }} records behind.
          runbook: docs/alerts.md#recalldlaggrowing

      - alert: RecalldNotReady
        expr: count by (job, part) (recalld_problem == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: recalld has a problem with {{ $labels.part }}.
          description: Replicas affected, {{ $value }}. /readyz says what is wrong.
          runbook: docs/alerts.md#recalldnotready

      - alert: RecalldDown
        expr: |
          max by (job) (up{job=~".*recalld.*"}) == 0
          or (absent(up{job=~".*recalld.*"}) and absent(recalld_build_info))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: recalld is down.
          description: No replica has answered a scrape for three minutes, so a recall drop would page nobody.
          runbook: docs/alerts.md#recallddown
