# KServe's inference log on one topic, and answers like {"id": "...", "answer": [2, 0]} on another.
kafka:
  bootstrap_servers: localhost:9092
  topics:
    - {name: inference-log, preset: kserve}
    - ground-truth
join: {horizon: 7d}
