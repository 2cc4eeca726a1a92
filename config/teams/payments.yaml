models:
  "pay-*":
    labels: {team: payments}
    objectives:
      - {metric: recall, max_drop: 0.05}
  pay-fraud:
    classes: [legit, fraud]
    positive: fraud
    objectives:
      - {metric: recall, class: fraud, at_least: 0.8}
      - {metric: precision, class: fraud, at_least: 0.5, labels: {severity: info}}
