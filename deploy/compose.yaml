# The whole chain on a simulated stream: docker compose -f deploy/compose.yaml up --build
x-recalld: &recalld
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      # Healthy means that the topic is there too.
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic predictions --partitions 3
      interval: 15s
      timeout: 30s
      retries: 10

  recalld:
    <<: *recalld
    command: >-
      run -c /etc/recalld.yaml --listen 0.0.0.0:9721 --brokers kafka:19092 --topic predictions
    volumes:
      - ../daemon/recalld/sources/demo.yaml:/etc/recalld.yaml:ro
      - recalld:/var/lib/recalld
    ports: ["127.0.0.1:9721:9721"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9721/readyz')"]
      interval: 5s
      retries: 12
    depends_on:
      kafka: {condition: service_healthy}

  producer:
    <<: *recalld
    command: demo --brokers kafka:19092 --topic predictions
    stop_signal: SIGINT
    healthcheck: {disable: true}
    depends_on:
      recalld: {condition: service_healthy}

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: ["./prometheus/alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro"]
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9093/-/ready"]
      interval: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
    depends_on:
      recalld: {condition: service_healthy}
      alertmanager: {condition: service_healthy}

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/recalld/dashboards/overview.json
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/recalld/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      retries: 12
    depends_on:
      prometheus: {condition: service_healthy}

volumes:
  recalld:
