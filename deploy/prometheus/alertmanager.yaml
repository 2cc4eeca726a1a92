route:
  receiver: team
  group_by: [alertname, cluster, namespace, job, model]
  group_wait: 10s
receivers:
  # Add pagerduty_configs, slack_configs or webhook_configs here.
  - name: team
inhibit_rules:
  - source_matchers: [alertname="RecalldRecallDrop"]
    target_matchers: [alertname=~"RecalldEstimatedRecallLow|RecalldDrift"]
    equal: [cluster, namespace, job, model]
  - source_matchers: [alertname=~"RecalldDown|RecalldNotReady"]
    target_matchers: [alertname=~"RecalldEventsStopped|RecalldAnswersStopped"]
    equal: [cluster, namespace, job]
