"""From Kafka through recalld to Prometheus and Alertmanager, all real."""

import json
import random
import subprocess
import time
from datetime import datetime

from prometheus_client.samples import Sample

from tests.support.daemon import kafka_config
from tests.support.data import NoData, census_by_period, rows_of
from tests.support.engine import pair
from tests.support.metrics import Metrics
from tests.support.monitoring import Alertmanager, Prometheus, serving
from tests.support.oracle import assert_as_scikit_learn
from tests.support.programs import find, until


def real_or_generated(name, classes):
    try:
        return rows_of(f"{name}.csv.gz")
    except NoData:
        rng = random.Random(name)
        answers = [str(rng.randrange(classes)) for _ in range(20_000)]
        return [pair(a, a if rng.random() < 0.8 else str(rng.randrange(classes))) for a in answers]


def test_promql_gives_scikit_learns_values_for_real_predictions(broker, run, tmp_path):
    topic = broker.topic(3)
    sets = {"imdb": real_or_generated("imdb", 2), "imagenet": real_or_generated("imagenet", 1000)}
    for model, rows in sets.items():
        broker.send(topic, [row | {"model": model} for row in rows])
    daemon = run({"kafka": kafka_config(broker, topic), "windows": ["1h"]})
    text = daemon.counted(sum(map(len, sets.values()))).text
    linted = subprocess.run(
        [find("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")

    with Prometheus(tmp_path, [daemon], seconds=10) as prometheus:
        scraped = Metrics("")
        for labels, value in until(lambda: prometheus.query('{window="1h"}'), what=prometheus.log):
            name = labels["__name__"].removeprefix("recalld_")
            scraped.by_name.setdefault(name, []).append(Sample(name, labels, value))
        found, missed = "recalld_true_positives_total", "recalld_false_negatives_total"
        from_counters = f"{found} / ({found} + {missed})"
        assert not prometheus.query(
            f'{from_counters} != ignoring (window) recalld_recall{{window="all"}}'
        )
        assert len(prometheus.query(from_counters)) == 1002
    for model, rows in sets.items():
        columns = ([row[half] for row in rows] for half in ("answer", "prediction"))
        assert_as_scikit_learn(scraped, *columns, model=model, window="1h")


def test_a_recall_drop_reaches_a_webhook_by_name_and_then_resolves(broker, run, tmp_path):
    topic, received = broker.topic(2), []
    goal = {"metric": "recall", "class": "fraud", "at_least": 0.8, "step": "1s"}
    daemon = run({"kafka": kafka_config(broker, topic), "objectives": [goal]})

    def receive(method, path, headers, body):
        received.extend(json.loads(body)["alerts"])
        return 200, b""

    def send(recall):
        events = [
            pair("fraud", "fraud" if n < 100 * recall else "legit", model="cards")
            for n in range(100)
        ]
        broker.send(topic, events)
        time.sleep(0.3)

    with (
        serving(receive) as webhook,
        Alertmanager(tmp_path, webhook) as alertmanager,
        Prometheus(tmp_path, [daemon], alertmanager) as prometheus,
    ):
        until(
            lambda: send(0.9) or prometheus.query("recalld_pairs_total > 2000"), what=prometheus.log
        )
        assert not received
        until(lambda: send(0.5) or received, what=alertmanager.log)
        until(lambda: send(0.9) or received[-1]["status"] == "resolved", what=alertmanager.log)
    assert [alert["status"] for alert in received] == ["firing", "resolved"]
    for words in ("and is 0.", "The drop began about 20", f"{daemon.url}/#model=cards&class=fraud"):
        assert words in received[0]["annotations"]["description"]
    labels = received[0]["labels"]
    assert (labels["alertname"], labels["model"], labels["class"]) == (
        "RecalldRecallDrop",
        "cards",
        "fraud",
    )
    assert (
        received[0]["annotations"]["summary"] == "Recall of fraud has dropped in the model cards."
    )


def census(first_day, days):
    """Some days' predictions, and their answers. `backtest` and `report` are tested on them all."""
    predictions = rows_of("census-predictions.csv.gz")[2880 * first_day :][: 2880 * days]
    ids = {row["id"] for row in predictions}
    return predictions, [row for row in rows_of("census-answers.csv.gz") if row["id"] in ids]


def test_the_census_joins_across_two_topics_through_a_kill(broker, run):
    predictions, answers = census(0, 45)
    topics = broker.topic(3), broker.topic(5)
    broker.send(topics[0], predictions)
    broker.send(topics[1], answers)
    config = {"join": {"horizon": "1d", "default_answer": 0}, "history": {"keep": "3650d"}}
    daemon = run(config | {"kafka": kafka_config(broker, *topics, client="librdkafka")})
    assert daemon.until(lambda m: m("records_total") > 20_000, 120)("records_total") < 259_200
    daemon.kill()
    daemon = run(config | {"kafka": kafka_config(broker, *topics)})
    metrics = daemon.counted(len(predictions), 240)
    rows = daemon.http.get("/v1/history?model=default&by=day&class=1").json()
    assert {r["period"][:10]: (r["tp"], r["fp"], r["fn"], r["tn"]) for r in rows} == dict(
        list(census_by_period().items())[:45]
    )
    answer = {row["id"]: row["answer"] for row in answers}
    merged = [answer[row["id"]] for row in predictions], [row["prediction"] for row in predictions]
    assert_as_scikit_learn(metrics, *merged, window="all")
    assert (
        metrics.sum("pending") == metrics("defaulted_total") == metrics.sum("repeated_total") == 0
    )


def test_the_census_under_the_plainest_config_pages_for_its_real_drop_and_nothing_else(broker, run):
    predictions, answers = census(55, 30)
    topics = broker.topic(3), broker.topic(2)
    broker.send(topics[0], predictions)
    broker.send(topics[1], answers)
    config = {"join": {}, "objectives": [{"metric": "recall", "class": 1, "at_least": 0.8}]}
    daemon = run(config | {"kafka": kafka_config(broker, *topics, client="librdkafka")})
    metrics = daemon.counted(len(predictions), 240)
    assert not metrics.matching("ratio_unknown") + metrics.matching("objective_unknown")
    assert not metrics.matching("observed_recall")
    [breach] = daemon.http.get("/v1/breaches").json()
    began, ended = (
        int(row["timestamp"]) for row in predictions if row["id"] in ("202500", "212400")
    )
    start, end = (datetime.fromisoformat(breach[key]).timestamp() for key in ("start", "end"))
    assert began < start < began + 12 * 3600 and ended < end < ended + 12 * 3600


def test_nothing_expires_while_an_answer_waits_unread_in_kafka(broker, run, client):
    predictions, answers = broker.topic(), broker.topic()
    sent = time.time()
    broker.send(predictions, [{"id": n, "prediction": "fraud", "timestamp": sent} for n in (1, 2)])
    config = {"kafka": kafka_config(broker, predictions, answers, client=client)}
    with broker.producer(transactional_id=answers) as producer:
        # An open transaction keeps the answer in Kafka and out of reach.
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(answers, json.dumps({"id": 1, "answer": "fraud", "timestamp": sent}).encode())
        producer.flush()
        daemon = run(config | {"join": {"horizon": "1s", "default_answer": "legit"}})
        daemon.until(lambda m: m("pending", half="prediction") == 2)
        time.sleep(5)
        assert daemon.metrics()("defaulted_total") == 0
        producer.commit_transaction()
    assert daemon.counted(2).cells() == {("fraud", "fraud"): 1, ("legit", "fraud"): 1}
