# A new model in the shadow of the live one, and a canary that takes a share of another's traffic.
#   {"id": "p1", "model": "fraud-v8", "prediction": "fraud"}
#   {"id": "p1", "answer": "legit"}
#   {"model": "spam", "version": "v2", "answer": "spam", "prediction": "ham"}
kafka:
  topics: [predictions, answers]
join: {horizon: 14d}
examples: true
models:
  fraud-v8: {baseline: fraud-v7}
  spam:
    join: false
    segments: {version: version}
    baseline: {segment: version, value: v1}
