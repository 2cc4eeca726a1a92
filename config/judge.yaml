# A language model judges every prediction, and recalld picks 100 a day for people to check.
#   {"id": "m1", "prediction": "unsafe", "text": "..."}
#   {"id": "m1", "answer": "safe", "by": "llm-v1"}
http: {ingest: true}
windows: [24h, 7d, 28d]
classes: [safe, unsafe]
positive: unsafe
fields: {reviewer: by}
judges: ["llm-*"]
join: {horizon: 7d}
review: {per_day: 100, show: {text: text}}
objectives:
  - {metric: recall, class: unsafe, at_least: 0.8}
