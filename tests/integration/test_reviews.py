"""The queue of picks over HTTP and Kafka."""

import csv
import io
import json

from kafka import KafkaConsumer

from tests.support.engine import said
from tests.support.programs import until

CONFIG = {
    "http": {"ingest": True},
    "fields": {"answer": "verdict"},
    "join": {},
    "review": {"per_day": 200, "show": {"text": "text"}},
}
POSTS = [said(f"-p{n}", n % 2, text=f"=cmd({n})") for n in range(6)]


def test_picks_last_through_a_kill_and_come_back_in_each_format(run):
    daemon = run(CONFIG).ready()
    daemon.post(POSTS)

    def queue(**asked):
        return daemon.http.get("/v1/reviews", params={"model": "default"} | asked)

    picks = queue().json()
    assert {pick["id"]: pick["show"]["text"] for pick in picks} == {
        p["id"]: p["text"] for p in POSTS
    }
    daemon.kill()
    assert daemon.start().ready() and queue().json() == picks and queue(limit=2).json() == picks[:2]
    sheet = queue(format="csv", limit=2).text
    assert next(csv.DictReader(io.StringIO(sheet)))["text"].startswith("'=")
    filled = sheet.replace(",\r\n", ",1\r\n")
    daemon.http.post(
        "/v1/reviews", content=filled, headers={"Content-Type": "text/csv"}
    ).raise_for_status()
    [task] = queue(format="label-studio", limit=1).json()
    annotation = {"result": [{"value": {"choices": ["0"]}}]}
    daemon.http.post(
        "/v1/reviews", json={"action": "ANNOTATION_CREATED", "task": task, "annotation": annotation}
    )
    assert queue().json() == picks[3:] and daemon.metrics()("samples") == 3
    assert [
        queue(**wrong).status_code for wrong in ({"model": "x"}, {"limit": "0"}, {"format": "x"})
    ] == [404, 400, 400]
    assert "cmd" not in daemon.log()


def test_picks_are_behind_any_token_and_answers_behind_the_one_for_posting(run):
    for tokens in ({"token": "post"}, {"token": "post", "read_token": "read"}):
        daemon = run(CONFIG | {"http": {"ingest": True} | tokens}).ready()
        reader = {"Authorization": f"Bearer {list(tokens.values())[-1]}"}
        assert daemon.http.get("/v1/reviews").status_code == 401
        assert daemon.http.get("/v1/reviews", headers=reader).json() == []
        posted = daemon.http.post("/v1/reviews", json={}, headers={"Authorization": "Bearer read"})
        assert posted.status_code == 401
        daemon.stop()


def test_each_pick_reaches_the_review_topic_even_if_that_comes_late(run, broker, client):
    topic = f"picks-{client}"
    kafka = {"bootstrap_servers": broker.address, "client": client, "review_topic": topic}
    daemon = run(CONFIG | {"kafka": kafka}).ready()
    daemon.post(POSTS)
    daemon.kill()
    with broker.admin() as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
    daemon.start()
    until(lambda: broker.ends(topic)[0] >= 6, what=daemon.log)
    consumer = KafkaConsumer(topic, bootstrap_servers=broker.address, auto_offset_reset="earliest")
    sent = [json.loads(next(consumer).value) for _ in POSTS]
    consumer.close()
    assert sorted(sent, key=str) == sorted(daemon.http.get("/v1/reviews").json(), key=str)
