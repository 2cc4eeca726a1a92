"""Seeded faults under live traffic. `FAULTS` is their number over all runs; `SEED` picks them."""

import os
import random
import resource
import signal
import time
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest

from tests.support.broker import Broker
from tests.support.daemon import freeze_while_writing, kafka_config
from tests.support.postgres import Postgres
from tests.support.programs import until
from tests.support.traffic import Rows, Traffic

SEED = int(os.environ.get("SEED", 1))
FAULTS_EACH = -(-int(os.environ.get("FAULTS", 0)) // 4)
SESSION_SECONDS = 3


class Faults:
    def __init__(self, rng, broker, topics, postgres, daemons, config):
        self.config = config
        self.rng, self.broker, self.topics = rng, broker, topics
        self.postgres, self.daemons, self.highest = postgres, daemons, Counter()
        self.went_back = False
        self.names = ["kill", "stop", "freeze", "restart_broker", "add_partitions", "change_config"]
        self.names.append("kill_in_a_save")
        self.names += (
            ["restart_postgres", "join_or_leave", "freeze_in_a_write"]
            if postgres
            else ["fill_disk"]
        )

    def running(self):
        return [daemon for daemon in self.daemons if daemon.process.poll() is None]

    def records(self, daemon):
        count = daemon.metrics()("records_total")
        assert count is not None
        self.went_back |= count < self.highest[daemon]
        self.highest[daemon] = count
        return count

    def wait_for_progress(self):
        """So that the next fault meets a daemon that is at work."""
        for daemon in self.running():
            before = until(lambda d=daemon: self.records(d) + 1, 90, daemon.log)
            until(lambda d=daemon, b=before: self.records(d) > b, 90, daemon.log)
        time.sleep(self.rng.random())

    def kill(self):
        daemon = self.rng.choice(self.running())
        daemon.kill()
        daemon.start()

    def kill_in_a_save(self):
        """A reload begins with a save, which takes some milliseconds."""
        daemon = self.rng.choice(self.running())
        daemon.process.send_signal(signal.SIGHUP)
        time.sleep(self.rng.random() * 0.05)
        daemon.kill()
        daemon.start()

    def stop(self):
        daemon = self.rng.choice(self.running())
        assert daemon.stop(seconds=10) == 0
        daemon.start()

    def freeze(self):
        process = self.rng.choice(self.running()).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 3)
        process.send_signal(signal.SIGCONT)

    def change_config(self):
        """For one replica only, and without the window that is checked at the end."""
        daemon, windows = (
            self.rng.choice(self.running()),
            [f"{self.rng.randrange(2, 9)}h", "last50"],
        )
        for config in (self.config | {"windows": windows, "join": {"horizon": "7d"}}, self.config):
            reloads = daemon.log().count("Reloaded")
            daemon.configure(config)
            daemon.process.send_signal(signal.SIGHUP)
            until(lambda before=reloads: daemon.log().count("Reloaded") > before, 60, daemon.log)
            self.wait_for_progress()

    def freeze_in_a_write(self):
        """The others must go on while it is still frozen."""
        frozen, other = self.rng.sample(self.running(), 2)
        if freeze_while_writing(frozen, self.config["state"]):
            before = self.records(other)
            until(lambda: self.records(other) > before + 1000, 40, other.log)
            frozen.process.send_signal(signal.SIGCONT)

    def join_or_leave(self):
        spare = self.daemons[-1]
        if spare in self.running():
            assert spare.stop(seconds=10) == 0
        else:
            spare.start()

    def restart_broker(self):
        self.broker.stop()
        self.kill()  # so that one starts with the broker absent
        self.running()[0].unready_because("Cannot reach Kafka")
        self.broker.start()

    def restart_postgres(self):
        self.postgres.stop()
        daemon = self.running()[0]
        daemon.unready_because("Cannot use PostgreSQL")
        assert daemon.metrics()("problem", part="store") == 1
        self.postgres.start()

    def add_partitions(self):
        topic = self.rng.choice(self.topics)
        with self.broker.admin() as admin:
            admin.create_partitions({topic: until(lambda: len(self.broker.ends(topic))) + 1})

    def fill_disk(self):
        """Writes fail from here on, as they do on a full disk."""
        [daemon], unlimited = self.running(), resource.RLIM_INFINITY
        process = psutil.Process(daemon.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (daemon.log_path.stat().st_size + 2000, unlimited))
        until(lambda: daemon.metrics()("problem", part="store") == 1, 30, daemon.log)
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))


@pytest.mark.parametrize("store", ["postgres", "sqlite"])
def test_the_final_counts_are_exactly_what_was_produced(run, tmp_path, client, store):
    if "FAULTS" not in os.environ and (client == "librdkafka") != (store == "postgres"):
        pytest.skip("`make chaos` runs each client on each store")
    rng = random.Random(f"{SEED} {client} {store}")
    with ExitStack() as parts:
        broker = parts.enter_context(
            Broker(tmp_path, settings={"group.min.session.timeout.ms": 1000})
        )
        postgres = parts.enter_context(Postgres()) if store == "postgres" else None
        topics = broker.topic(3), broker.topic(2)
        options = {"session.timeout.ms": SESSION_SECONDS * 1000, "heartbeat.interval.ms": 500}
        config = {
            "kafka": kafka_config(broker, *topics, client=client, options=options),
            "join": {},
            # So that saves are always under way.
            "limits": {"memory": 200_000},
        }
        if postgres:
            rows = Rows(postgres.database(), SEED)
            table = {"url": rows.url, "table": "pairs", "cursor": "n", "every": "1s", "late": "10s"}
            table["fields"] = {"model": "'table'"}
            config |= {"state": postgres.database(), "sql": table}
        faults = Faults(
            rng,
            broker,
            topics,
            postgres,
            [run(config) for _ in range(3 if postgres else 1)],
            config,
        )
        (traffic := Traffic(broker, topics, SEED)).start()

        # Each kind once, and then mostly kills: they are the likeliest to land inside a commit.
        script = rng.sample(faults.names, len(faults.names))
        script += rng.choices(faults.names + ["kill"] * 8, k=max(0, FAULTS_EACH - len(script)))
        for name in script:
            faults.wait_for_progress()
            if postgres:
                rows.add()
            getattr(faults, name)()
        faults.wait_for_progress()

        cells, records, bad = traffic.finish()
        in_table = rows.cells if postgres else Counter()
        records += in_table.total()
        for daemon in faults.running():
            daemon.until(lambda m: m("records_total") >= records, 120)
            metrics = daemon.ready().until(lambda m: m.sum("consumer_lag_records") == 0)
            for window in ("all", "24h"):
                assert metrics.cells(window, model="default") == cells
                assert metrics.cells(window, model="table") == in_table
            assert (metrics("records_total"), metrics.refused()) == (
                records,
                {"missing_field": bad},
            )
            assert metrics.sum("lost_offsets_total") == metrics.sum("source_restarts_total") == 0
        assert not faults.went_back
        assert not any("Traceback" in daemon.log() for daemon in faults.daemons)
        print(f"{client} on {store}: {records:,} records exact after {dict(Counter(script))}")
