import signal
import time
from contextlib import closing

from recalld.state.store.opening import open_store
from tests.support.daemon import kafka_config
from tests.support.engine import pair
from tests.support.programs import free_port, until


def owned(daemon):
    return {each.labels["partition"] for each in daemon.metrics().matching("consumer_lag_records")}


def test_replicas_share_partitions_serve_the_same_verdict_and_hand_over(
    broker, postgres, run, client
):
    topic = broker.topic(4)
    config = {"kafka": kafka_config(broker, topic, client=client), "state": postgres.database()}
    config["objectives"] = [{"class": 1, "at_least": 0.8}]
    one, other = run(config), run(config)
    until(lambda: len(owned(one)) == len(owned(other)) == 2, what=one.log)
    broker.send(topic, [pair(1, n % 2, timestamp=time.time() - 600) for n in range(400)])
    for replica in (one, other):
        metrics = replica.counted(400)
        assert (metrics("recall", class_="1"), metrics("objective_breached")) == (0.5, 1)
    assert one.stop() == 0
    for partition in range(4):
        broker.send(topic, [pair(0, 0)], partition=partition)
    other.counted(404)


def test_a_replica_frozen_with_records_in_hand_cannot_commit_them(broker, postgres, run, client):
    topic = broker.topic(2)
    options = {"session.timeout.ms": 6000}
    config = {
        "kafka": kafka_config(broker, topic, client=client, options=options),
        "state": postgres.database(),
    }
    broker.send(topic, [pair(1, 1)] * 200_000)
    frozen = run(config)
    frozen.until(lambda m: m("pairs_total"))
    frozen.process.send_signal(signal.SIGSTOP)
    run(config).counted(200_000)
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: len(owned(frozen)) == 1, what=frozen.log)
    broker.send(topic, [pair(0, 0)] * 50)
    assert frozen.until(lambda m: m("support", class_="0") == 50)("pairs_total") == 200_050


def test_with_postgres_absent_at_start_no_counter_is_shown_as_zero(run):
    daemon = run(
        {"http": {"ingest": True}, "state": f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db"}
    )
    daemon.unready_because("Cannot use PostgreSQL")
    assert (daemon.metrics()("records_total"), daemon.metrics()("ready")) == (None, 0)
    assert daemon.post(pair(1, 1)).status_code == 503
    assert daemon.stop(seconds=5) == 0 and "hunter2" not in daemon.log()


def test_a_replica_frozen_in_the_middle_of_a_statement_is_cut_off_within_20_seconds(postgres, run):
    config = {"http": {"ingest": True}, "state": postgres.database()}
    daemon = run(config).ready()
    with closing(open_store(config["state"])) as frozen:
        # A statement that is sent but never finished leaves the session active, and not idle.
        connection = frozen._connection().pgconn
        connection.enter_pipeline_mode()
        connection.send_query_params(b"UPDATE recalld_head SET sequence = sequence", None)
        connection.send_flush_request()
        connection.flush()
        began = time.monotonic()
        assert daemon.post(pair(1, 1), **{"Idempotency-Key": "k"}).status_code == 503
        daemon.unready_because("holds a lock", seconds=2)
        while daemon.http.get("/readyz").status_code == 503:
            assert time.monotonic() - began < 20, daemon.log()
            time.sleep(0.1)
        assert "Ending its session" in daemon.log()
        assert daemon.post(pair(1, 1), **{"Idempotency-Key": "k"}).status_code == 200
    daemon.counted(1)
