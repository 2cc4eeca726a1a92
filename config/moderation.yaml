# Moderation. Every flagged post is reviewed, and a random few of the rest.
#   posts:   {"post_id": "a1", "abuse_score": 0.93, "language": "de"}
#   reviews: {"post_id": "a1", "verdict": "abuse"}
kafka:
  bootstrap_servers: localhost:9092
  topics: [posts, reviews]
fields:
  id: post_id
  score: abuse_score
  answer: verdict
classes: [ok, abuse]
positive: abuse
threshold: 0.5
# If each review says how it was sampled, name that in `fields.weight`, and drop `sampled`.
join: {horizon: 3d, sampled: true}
windows: [24h, 7d]
segments: {language: language}
objectives:
  - {metric: recall, class: abuse, at_least: 0.8}
  - {metric: f1, class: abuse, max_drop: 0.05}
