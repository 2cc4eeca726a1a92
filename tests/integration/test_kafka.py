"""The daemon on a real broker, through both clients."""

import json
import time
from contextlib import closing

import kafka
import pytest

from recalld.config.kafka import Kafka
from recalld.sources.kafka.cluster import client_for
from tests.support.daemon import kafka_config
from tests.support.engine import pair
from tests.support.programs import free_port, until

HIT, MISS = pair(1, 1), pair(1, 0)


def test_the_flags_alone_are_enough_and_sigterm_ends_it_cleanly(broker, run):
    topic = broker.topic(3)
    broker.send(topic, [HIT] * 30 + [MISS] * 10)
    daemon = run(None, "--brokers", broker.address, "--topic", topic)
    metrics = daemon.counted(40)
    assert metrics("recall", class_="1", window="5m") == 0.75
    daemon.ready()
    daemon.until(lambda m: [s.value for s in m.matching("consumer_lag_records")] == [0, 0, 0])
    assert daemon.stop(seconds=5) == 0
    assert "Stopped." in daemon.log()


def test_every_codec_on_several_topics_is_read(broker, run, client):
    topics = broker.topic(2), broker.topic(3)
    for codec in (None, "gzip", "snappy", "lz4", "zstd"):
        with broker.producer(compression_type=codec) as producer:
            for number in range(100):
                event = pair(1, 1, model=str(codec))
                producer.send(topics[number % 2], json.dumps(event).encode())
    metrics = run({"kafka": kafka_config(broker, *topics, client=client)}).counted(500)
    assert [each.value for each in metrics.matching("pairs_total")] == [100] * 5


def test_only_committed_transactions_count_and_lag_tools_see_the_end(broker, run, client):
    topic = broker.topic()
    settings = kafka_config(broker, topic, client=client)
    daemon = run({"kafka": settings})
    with broker.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        for event, keep in ((MISS, False), (HIT, True), (MISS, False)):
            producer.begin_transaction()
            for _ in range(10):
                producer.send(topic, json.dumps(event).encode())
            producer.flush()
            (producer.commit_transaction if keep else producer.abort_transaction)()

    def published():
        with broker.admin() as admin:
            offsets = admin.list_group_offsets(settings["group"])[settings["group"]]
            return [each.offset for each in offsets.values()] == [33]

    until(published, what=daemon.log)
    assert daemon.counted(10).cells() == {("1", "1"): 10}


def test_a_restart_goes_on_with_full_windows_and_counts_nothing_twice(broker, run, client):
    topic = broker.topic(2)
    broker.send(topic, [HIT] * 100)
    config = {"kafka": kafka_config(broker, topic, client=client), "windows": ["1h", "last120"]}
    first = run(config)
    first.counted(100)
    first.kill()
    broker.send(topic, [MISS] * 50)
    # A new group has no offsets, so only the store can say where to go on.
    metrics = run(config | {"kafka": kafka_config(broker, topic, client=client)}).counted(150)
    assert metrics.cells("1h") == {("1", "1"): 100, ("1", "0"): 50}
    assert metrics.cells("last120") == {("1", "1"): 70, ("1", "0"): 50}


def test_start_latest_skips_the_past_but_not_a_partition_added_later(broker, run, client):
    topic = broker.topic()
    broker.send(topic, [MISS] * 5)
    daemon = run({"kafka": kafka_config(broker, topic, client=client, start="latest")})
    daemon.says("Reading 1 of 1")
    with broker.admin() as admin:
        admin.create_partitions({topic: 2})
    until(lambda: len(broker.ends(topic)) == 2)
    broker.send(topic, [HIT] * 3, partition=1)
    broker.send(topic, [HIT] * 4, partition=0)
    assert daemon.counted(7).cells() == {("1", "1"): 7}


def test_bad_records_are_logged_with_their_place_and_sent_to_dead_letters(broker, run, client):
    topic, letters = broker.topic(), broker.topic()
    broker.send(
        topic, [HIT, b"\xff{oops", None, pair(1, 0.73), HIT], key=b"k", headers=[("h", b"v")]
    )
    daemon = run({"kafka": kafka_config(broker, topic, client=client, dead_letter_topic=letters)})
    metrics = daemon.counted(2)
    assert metrics.refused() == {"malformed": 1, "looks_like_score": 1}
    assert (metrics("records_total"), metrics("passed_over_total")) == (5, 1)
    daemon.says(f"{topic}[0] offset 3: prediction 0.73 looks like a score")
    assert broker.ends(letters) == {0: 2}
    reader = kafka.KafkaConsumer(
        letters, bootstrap_servers=broker.address, auto_offset_reset="earliest"
    )
    letter = next(reader)
    reader.close()
    assert (letter.key, letter.value) == (b"k", b"\xff{oops")
    headers = dict(letter.headers)
    assert (headers["h"], headers["recalld.offset"]) == (b"v", b"1")
    assert (headers["recalld.topic"], headers["recalld.reason"]) == (topic.encode(), b"malformed")


def test_a_header_whose_name_is_not_text_stops_no_partition(broker, run, client):
    class Binary(str):
        def encode(self, *_):
            return b"\xff\xfe"

    topic, letters = broker.topic(), broker.topic()
    with closing(kafka.KafkaProducer(bootstrap_servers=broker.address, linger_ms=200)) as producer:
        for name in ("ok", Binary("no"), Binary("no"), "ok"):
            producer.send(topic, json.dumps(HIT).encode(), headers=[(name, b"v")])
        producer.flush()
    daemon = run({"kafka": kafka_config(broker, topic, client=client, dead_letter_topic=letters)})
    assert daemon.counted(2).refused() == {"malformed": 2}
    daemon.says(f"{topic}[0] offset 1: the name of one of its headers is not UTF-8")
    assert broker.ends(letters) == {0: 2}


def test_no_offset_passes_a_refused_record_until_its_dead_letter_is_written(broker, run, client):
    topic = broker.topic()
    broker.send(topic, [b"x" * 5000, HIT])
    letters = f"{topic}-refused"
    daemon = run({"kafka": kafka_config(broker, topic, client=client, dead_letter_topic=letters)})
    daemon.unready_because(f"dead-letter topic {letters}")
    assert daemon.metrics()("records_total") == 0
    broker.topic(name=letters, configs={"max.message.bytes": "2000"})
    assert daemon.counted(1).refused() == {"malformed": 1}
    assert broker.ends(letters) == {0: 1}
    daemon.ready()


def test_fields_come_from_the_key_headers_topic_and_record_time(broker, run, client):
    topic = broker.topic()
    hour_ago = int(time.time() - 3000) * 1000
    broker.send(
        topic, [{"said": "cat"}], key=b"cat", headers=[("x-site", b"eu")], timestamp=hour_ago
    )
    own = {"name": topic, "fields": {"answer": "_key", "prediction": "said", "model": "_topic"}}
    config = {
        "kafka": kafka_config(broker, own, client=client),
        "segments": {"site": "_headers.x-site"},
    }
    metrics = run(config).counted(1)
    assert metrics("segment_accuracy", model=topic, value="eu", window="1h") == 1
    assert metrics("samples", window="5m") == 0


def test_a_missing_topic_is_named_once_and_read_when_it_appears(broker, run, client):
    name = f"not-yet-{client}"
    daemon = run({"kafka": kafka_config(broker, name, client=client)})
    daemon.unready_because(f"The topic {name} does not exist")
    broker.send(broker.topic(name=name), [HIT])
    daemon.counted(1)
    assert daemon.ready().log().count("does not exist") == 1


def test_an_unreachable_broker_gets_one_message_and_metrics_keep_answering(run, client):
    address = f"127.0.0.1:{free_port()}"
    config = {"kafka": {"bootstrap_servers": address, "topics": "t", "client": client}}
    daemon = run(config | {"log": {"format": "json"}})
    daemon.unready_because(f"Cannot reach Kafka at {address}")
    assert daemon.metrics()("problem", part="kafka") == 1
    assert daemon.http.get("/healthz").status_code == 200
    assert daemon.stop(seconds=5) == 0
    levels = [json.loads(line)["level"] for line in daemon.log().splitlines()]
    assert levels.count("error") == 1


def test_a_group_that_refuses_recalld_is_a_steady_problem(broker, run, client):
    options = {"session.timeout.ms": 2000}  # under the broker's least
    daemon = run({"kafka": kafka_config(broker, broker.topic(), client=client, options=options)})
    daemon.unready_because("Cannot read from Kafka")
    time.sleep(3)
    assert daemon.metrics()("problem", part="consumer") == 1
    assert "session" in daemon.log().lower() and "working again" not in daemon.log()


def test_offsets_lost_to_retention_and_a_topic_made_again_are_reported(broker, run, client):
    topic = broker.topic()
    broker.send(topic, [HIT] * 10)
    daemon = run({"kafka": kafka_config(broker, topic, client=client)})
    daemon.counted(10)
    daemon.stop()
    broker.send(topic, [HIT] * 10)
    with broker.admin() as admin:
        admin.delete_records({kafka.TopicPartition(topic, 0): 14})
    assert daemon.start().counted(16)("lost_offsets_total", topic=topic) == 4
    daemon.says("offsets 10 to 13 were deleted")

    with broker.admin() as admin:
        admin.delete_topics([topic])
    until(lambda: broker.topic(name=topic))
    broker.send(topic, [MISS] * 50)
    metrics = daemon.counted(66)
    assert metrics.cells() == {("1", "1"): 16, ("1", "0"): 50}
    assert metrics("source_restarts_total", source=topic) == 1
    daemon.says("deleted and made again")


def test_a_compacted_topic_is_read_across_its_gaps(broker, run, client):
    eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = broker.topic(configs=eager)
    broker.send(topic, [HIT], key=b"kept")
    broker.send(topic, [MISS] * 50, key=b"replaced")

    def left():
        reader = kafka.KafkaConsumer(
            topic,
            bootstrap_servers=broker.address,
            auto_offset_reset="earliest",
            consumer_timeout_ms=1000,
        )
        keys = [record.key for record in reader]
        reader.close()
        return keys

    time.sleep(0.3)
    broker.send(topic, [HIT], key=b"rolls the segment")
    until(lambda: len(left()) == 3)
    metrics = run({"kafka": kafka_config(broker, topic, client=client)}).counted(3)
    assert metrics.cells() == {("1", "1"): 2, ("1", "0"): 1}
    assert metrics("lost_offsets_total") == 0


def test_two_sqlite_daemons_in_one_group_say_that_their_counts_are_partial(broker, run):
    settings = kafka_config(broker, broker.topic(2))
    daemons = [run({"kafka": settings, "state": name}) for name in ("a.db", "b.db")]
    for daemon in daemons:
        daemon.unready_because("these counts are partial")
    daemons[0].stop()
    assert daemons[1].ready().metrics()("problem", part="group") == 0


def test_peek_and_check_reach_the_broker_and_change_nothing(broker, cli, client, tmp_path):
    topic = broker.topic(2)
    broker.send(topic, [{"review": {"verdict": "spam"}, "model_output": "ham"}])
    config = {"kafka": kafka_config(broker, topic, client=client)}
    lost = cli("peek", config=config)
    assert lost.status == 1 and 'answer: "review.verdict"' in lost.out
    config["fields"] = {"answer": "review.verdict", "prediction": "model_output"}
    assert "answer 'spam', prediction 'ham'" in cli("peek", config=config).out
    checked = cli("check", config=config)
    assert checked.status == 0 and f"{topic} (2 partitions)" in checked.out
    missing = cli("check", "--topic", "misspelt", config=config)
    assert missing.status == 1 and "misspelt does not exist" in missing.err
    with broker.admin() as admin:
        assert config["kafka"]["group"] not in str(admin.list_groups())
    assert not list(tmp_path.glob("*.db"))


@pytest.mark.parametrize(("target", "pairs"), [("earliest", 30), ("time", 20), ("offset", 5)])
def test_rewinding_counts_nothing_twice(broker, run, cli, target, pairs):
    topic, now = broker.topic(), int(time.time())
    broker.send(topic, [MISS] * 10, timestamp=(now - 600) * 1000)
    broker.send(topic, [HIT] * 20, timestamp=now * 1000)
    config = {
        "kafka": kafka_config(broker, topic, client="librdkafka" if pairs == 20 else "kafka-python")
    }
    daemon = run(config)
    daemon.counted(30)
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - 60))
    target = {"time": moment, "offset": f"{topic}:0:25"}.get(target, target)
    assert "Another recalld" in cli("state", "rewind", target, "--yes", config=config).err
    daemon.stop()
    assert "Nothing was changed" in cli("state", "rewind", target, config=config).err
    assert cli("state", "rewind", target, "--yes", config=config).status == 0
    # The lag is read after the scores, so it may be the newer of the two.
    daemon.start().until(lambda m: m("consumer_lag_records") == 0)
    daemon.counted(pairs)


def test_a_join_that_ends_between_two_polls_is_not_lost(broker, client):
    topic = broker.topic()
    settings = Kafka.model_validate(kafka_config(broker, topic, client=client))

    def joined(consumer):
        consumer.poll(0.001)
        time.sleep(0.2)
        return consumer.assignment()

    with closing(client_for(settings).consumer(settings, True)) as consumer:
        assert until(lambda: joined(consumer), 20) == {(topic, 0)}
