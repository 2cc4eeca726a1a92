# One recalld for many teams. Each has a file in teams/, and a token for its own models.
listen: 0.0.0.0:9721
include: [{path: teams/payments.yaml, models: ["pay-*"]}]
http:
  ingest: true
  tokens:
    - {name: prometheus, token: "${SCRAPE_TOKEN}", models: ["*"], may: [read]}
    - {name: payments, token: "${PAYMENTS_TOKEN}", models: ["pay-*"], may: [read, post, review, manage]}
