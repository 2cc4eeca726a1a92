# Any number of replicas, on a secured cluster with Avro records.
listen: 0.0.0.0:9721
state: ${DATABASE_URL}
kafka:
  bootstrap_servers: [kafka-1:9093, kafka-2:9093]
  client: librdkafka
  topics:
    - {name: predictions, format: avro}
  dead_letter_topic: predictions-refused
  tls: true
  sasl:
    mechanism: SCRAM-SHA-512
    username: recalld
    password: ${KAFKA_PASSWORD}
  schema_registry: https://schema-registry:8081
log: {format: json}
