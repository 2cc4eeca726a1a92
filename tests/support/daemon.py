"""recalld as its users run it: a process of its own."""

import signal
import sys
import time
import uuid

import httpx
import psutil
import psycopg
import yaml

from tests.support.metrics import Metrics
from tests.support.programs import Program, free_port, until

RECALLD = [sys.executable, "-m", "recalld"]


class Recalld(Program):
    def __init__(self, folder, config=None, *flags, command="run", host="127.0.0.1", **options):
        name, self.port = uuid.uuid4().hex[:6], free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.config_path = folder / f"{name}.yaml"
        arguments = [*RECALLD, command, "--listen", f"{host}:{self.port}", *flags]
        if config is not None:
            self.configure(config)
            arguments += ["-c", self.config_path]
        super().__init__(arguments, folder / f"{name}.log", cwd=folder, **options)

    def configure(self, config):
        self.config_path.write_text(yaml.safe_dump(config))

    def metrics(self):
        return Metrics(self.http.get("/metrics").raise_for_status().text)

    def until(self, condition, seconds=60):
        """The first scrape for which `condition` holds."""

        def check():
            metrics = self.metrics()
            return metrics if condition(metrics) else None

        return until(check, seconds, self.log)

    def counted(self, pairs, seconds=60):
        metrics = self.until(lambda m: m.sum("pairs_total") >= pairs, seconds)
        assert metrics.sum("pairs_total") == pairs
        return metrics

    def ready(self):
        until(lambda: self.http.get("/readyz").status_code == 200, 60, self.log)
        return self

    def says(self, words, seconds=60):
        until(lambda: words in self.log(), seconds, self.log)

    def unready_because(self, words, seconds=60):
        def check():
            reply = self.http.get("/readyz")
            return reply.status_code == 503 and words in reply.text

        until(check, seconds, self.log)

    def post(self, events, **headers):
        return self.http.post("/v1/events", json=events, headers=headers)


def kafka_config(broker, *topics, client="kafka-python", **more):
    """Its group is new, so that no test waits for another's members."""
    return {
        "bootstrap_servers": broker.address,
        "group": uuid.uuid4().hex,
        "topics": list(topics),
        "client": client,
        **more,
    }


def freeze_while_writing(daemon, url, seconds=15):
    """SIGSTOP a replica while it holds a write lock. Returns False if it was never caught so."""
    ports = [each.laddr.port for each in psutil.Process(daemon.process.pid).net_connections()]
    select = (
        "SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND "
        "wait_event_type = 'Client'"
        " AND client_port = ANY(%s)"
    )
    deadline = time.monotonic() + seconds
    with psycopg.connect(url, autocommit=True) as database:
        while time.monotonic() < deadline:
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(0.02)
            if database.execute(select, [ports]).rowcount:
                return True
            daemon.process.send_signal(signal.SIGCONT)
            time.sleep(0.003)
    return False
