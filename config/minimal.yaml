# Records like {"answer": "spam", "prediction": "ham"}, and one alert.
kafka:
  bootstrap_servers: localhost:9092
  topics: [predictions]
objectives:
  - {metric: recall, max_drop: 0.05}
