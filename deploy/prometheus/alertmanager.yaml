route:
  receiver: team
  group_by: [alertname, cluster, namespace, job, model]
  group_wait: 10s
  # To route by a model's `labels`, add `routes` such as:
  #   - {matchers: [team="payments", severity="critical"], receiver: payments-pager}
receivers:
  # Add pagerduty_configs, slack_configs or webhook_configs here.
  - name: team
inhibit_rules:
  - source_matchers: [alertname=~"RecalldDown|RecalldNotReady"]
    target_matchers: [alertname=~"RecalldEventsStopped|RecalldAnswersStopped"]
    equal: [cluster, namespace, job]
