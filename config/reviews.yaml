# A team that has only predictions. recalld picks 200 a day, and people answer them at /review.
http: {ingest: true}
windows: [24h, 7d, 28d]
classes: [ok, abuse]
positive: abuse
threshold: 0.5
join: {horizon: 3d}
review:
  per_day: 200
  show: {text: post.text}
  link: "https://admin.example/posts/{id}"
objectives:
  - {metric: recall, class: abuse, at_least: 0.7}
