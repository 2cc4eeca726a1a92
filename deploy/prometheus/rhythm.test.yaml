# promtool test rules rhythm.test.yaml. It takes days, so it is evaluated by the hour.
rule_files: [alerts.yaml]
evaluation_interval: 1h
tests:
  - name: a queue warns after three days with no answer, but not after a weekend
    interval: 5m
    input_series:
      - {series: 'recalld_reviews_open{job="recalld",model="left"}', values: 50x900}
      - {series: 'recalld_answered_total{job="recalld",model="left"}', values: 7x900}
      - {series: 'recalld_reviews_open{job="recalld",model="kept"}', values: 50x900}
      - {series: 'recalld_answered_total{job="recalld",model="kept"}', values: 7x780 90x120}
    alert_rule_test:
      - {eval_time: 64h, alertname: RecalldReviewsUnanswered}
      - eval_time: 73h
        alertname: RecalldReviewsUnanswered
        exp_alerts:
          - exp_labels: {job: recalld, model: left, severity: warning}
            exp_annotations:
              summary: Nobody reviews the picks of the model left.
              description: 50 are open, and none was answered in three days.
              runbook: docs/runbook.md#recalldreviewsunanswered
