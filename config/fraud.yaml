# A fraud model. Only chargebacks are ever reported, and they come up to two weeks later.
# Most flagged payments are blocked, and can never be charged back. A random few are let through.
#   payments:    {"payment": {"id": "p1"}, "risk": 0.91, "action": "block",
#                 "model_version": "v2", "user": {"country": "DE"}}
#   chargebacks: {"payment_id": "p1", "outcome": "fraud"}
kafka:
  bootstrap_servers: localhost:9092
  topics: [payments, chargebacks]
fields:
  id: [payment.id, payment_id]
  score: risk
  answer: outcome
  withheld: "action == 'block'"
classes: [legit, fraud]
positive: fraud
threshold: 0.7
join: {horizon: 14d, default_answer: legit}
windows: [1h, 24h, 30d]
segments: {version: model_version, country: user.country}
costs:
  fraud: {legit: 80}  # answer: {prediction: cost}
  legit: {fraud: 3}
objectives:
  - {metric: recall, class: fraud, at_least: 0.8}
  - {metric: recall, class: fraud, max_drop: 0.05}
