# A web service posts its predictions, and reviewers' answers are rows of a table.
http: {ingest: true}
join: {horizon: 14d}
sql:
  - url: sqlite:///reviews.db   # or postgresql://recalld:PASSWORD@host/app
    table: reviews
    cursor: updated_at
    fields: {id: request_id, answer: verdict}
objectives:
  - {metric: recall, max_drop: 0.05}
