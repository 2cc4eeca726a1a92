# The settings of the simulated models. `step` is short so that a drop shows in seconds.
windows: [1m, 5m, 1h]
fields: {reviewer: by}
http: {public_details: true}  # nobody in it is real
models:
  fraud:
    classes: [legit, fraud]
    positive: fraud
    segments: {version: version, country: country}
    features: [amount, device, account_days]
    baseline: {segment: version, value: v1}
    labels: {team: payments}
    gaps: {of: [country]}
    examples: true
    costs: {fraud: {legit: 80}, legit: {fraud: 3}}
    objectives:
      - {metric: recall, class: fraud, at_least: 0.8, step: 2s}
      - {metric: f1, class: fraud, at_least: 0.5, step: 2s}
  support-topic:
    top_k: [2]
    abstain: [unsure]
    objectives:
      - {metric: accuracy, max_drop: 0.1, step: 2s}
  churn: &churn
    classes: [stays, leaves]
    positive: leaves
    join: {horizon: 40s}
    objectives:
      - {metric: precision, class: leaves, at_least: 0.7, step: 2s}
  churn-next:
    <<: *churn
    baseline: churn
  moderation:
    classes: [ok, spam]
    positive: spam
    join: {horizon: 1h}
    review: {per_day: 80000, show: {text: text}}
  guardrail:
    classes: [safe, unsafe]
    positive: unsafe
    join: {horizon: 10m, vote: true}
    judges: ["llm-*"]
    examples: true
