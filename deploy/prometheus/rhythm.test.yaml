# promtool test rules rhythm.test.yaml. Loads of 1,000 come each night or week, and then stop.
rule_files: [alerts.yaml]
evaluation_interval: 1h
tests:
  - name: a nightly load is no silence, even a late one, and a missed one is
    interval: 5m
    input_series:
      - {series: 'recalld_predictions_total{job="recalld",model="m"}', values: 0+10x2100}
      - {series: 'recalld_answered_total{job="recalld",model="m"}', values: 0x23 1000x287 2000x287 3000x287 4000x335 5000x900}
      - {series: 'recalld_pairs_total{job="recalld",model="batch"}', values: _x24 1000x287 2000x287 3000x287 4000x335 5000x900}
      - {series: 'recalld_last_event_timestamp_seconds{job="recalld",model="batch",half="prediction"}', values: _x24 7200x287 93600x287 180000x287 266400x335 367200x900}
    alert_rule_test:
      - {eval_time: 25h, alertname: RecalldAnswersStopped}
      - {eval_time: 25h, alertname: RecalldEventsStopped}
      - {eval_time: 49h, alertname: RecalldAnswersStopped}
      - {eval_time: 49h, alertname: RecalldEventsStopped}
      - {eval_time: 73h, alertname: RecalldAnswersStopped}
      - {eval_time: 101h, alertname: RecalldAnswersStopped}
      - {eval_time: 101h, alertname: RecalldEventsStopped}
      - eval_time: 150h
        alertname: RecalldAnswersStopped
        exp_alerts:
          - exp_labels: &m {job: recalld, model: m, severity: warning}
            exp_annotations:
              summary: Answers for the model m have stopped.
              description: It goes on predicting, and no answer has matched for about 49 hours or more.
              runbook: docs/alerts.md#recalldanswersstopped
      - eval_time: 150h
        alertname: RecalldEventsStopped
        exp_alerts:
          - exp_labels: &batch {job: recalld, model: batch, severity: warning}
            exp_annotations:
              summary: Predictions of the model batch have stopped.
              description: The last one is 2d 0h 0m 0s old.
              runbook: docs/alerts.md#recalldeventsstopped

  - name: so is a weekly one
    interval: 1h
    input_series:
      - {series: 'recalld_predictions_total{job="recalld",model="m"}', values: 0+10x650}
      - {series: 'recalld_answered_total{job="recalld",model="m"}', values: 0x23 1000x167 2000x167 3000x300}
    alert_rule_test:
      - {eval_time: 191h, alertname: RecalldAnswersStopped}
      - {eval_time: 359h, alertname: RecalldAnswersStopped}
      - {eval_time: 530h, alertname: RecalldAnswersStopped}
      - eval_time: 590h
        alertname: RecalldAnswersStopped
        exp_alerts:
          - exp_labels: *m
            exp_annotations:
              summary: Answers for the model m have stopped.
              description: It goes on predicting, and no answer has matched for about 231 hours or more.
              runbook: docs/alerts.md#recalldanswersstopped

  - name: and so are weekly predictions
    interval: 5m
    input_series:
      - {series: 'recalld_pairs_total{job="recalld",model="batch"}', values: 1000x2015 2000x2015 3000x3300}
      - {series: 'recalld_last_event_timestamp_seconds{job="recalld",model="batch",half="prediction"}', values: 0x2015 604800x2015 1209600x3300}
    alert_rule_test:
      - {eval_time: 167h, alertname: RecalldEventsStopped}
      - {eval_time: 335h, alertname: RecalldEventsStopped}
      - {eval_time: 510h, alertname: RecalldEventsStopped}
      - eval_time: 24d20h
        alertname: RecalldEventsStopped
        exp_alerts:
          - exp_labels: *batch
            exp_annotations:
              summary: Predictions of the model batch have stopped.
              description: The last one is 10d 20h 0m 0s old.
              runbook: docs/alerts.md#recalldeventsstopped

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
              runbook: docs/alerts.md#recalldreviewsunanswered
