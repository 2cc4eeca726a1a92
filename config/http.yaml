# No Kafka: events are posted to /v1/events.
listen: 0.0.0.0:9721
http:
  ingest: true
  token: ${RECALLD_TOKEN}
