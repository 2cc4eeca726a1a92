"""Prometheus and Alertmanager, and a small HTTP server for them to call."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import yaml

from tests.support.programs import ROOT, Program, find, free_port

RULES = ROOT / "deploy" / "prometheus" / "alerts.yaml"


class Prometheus(Program):
    def __init__(self, folder, daemons, alertmanager=None, seconds=2):
        self.address = f"127.0.0.1:{free_port()}"
        targets = [{"targets": [f"127.0.0.1:{daemon.port}" for daemon in daemons]}]
        config = {
            "global": {"scrape_interval": f"{seconds}s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "recalld", "static_configs": targets}],
            "rule_files": [str(RULES)],
        }
        if alertmanager:
            receivers = [{"static_configs": [{"targets": [alertmanager.address]}]}]
            config["alerting"] = {"alertmanagers": receivers}
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        command = [find("prometheus"), f"--config.file={folder}/prometheus.yaml"]
        command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={self.address}"]
        super().__init__(command, folder / "prometheus.log")

    def query(self, expression):
        """Pairs of labels and value."""
        url = f"http://{self.address}/api/v1/query"
        reply = httpx.post(url, data={"query": expression}, trust_env=False).json()
        assert reply["status"] == "success", (expression, reply)
        return [(each["metric"], float(each["value"][1])) for each in reply["data"]["result"]]


class Alertmanager(Program):
    def __init__(self, folder, webhook, teams=()):
        """Each team's alerts go to its own path."""
        self.address = f"127.0.0.1:{free_port()}"
        config = yaml.safe_load(RULES.with_name("alertmanager.yaml").read_text())
        config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        config["receivers"][0]["webhook_configs"] = [{"url": webhook, "send_resolved": True}]
        config["route"]["routes"] = [{"matchers": [f'team="{t}"'], "receiver": t} for t in teams]
        config["receivers"] += [
            {"name": t, "webhook_configs": [{"url": f"{webhook}/{t}"}]} for t in teams
        ]
        (folder / "alertmanager.yaml").write_text(yaml.safe_dump(config))
        command = [find("prometheus-alertmanager", "alertmanager"), "--cluster.listen-address="]
        command += [f"--config.file={folder}/alertmanager.yaml", f"--storage.path={folder}/alerts"]
        super().__init__([*command, f"--web.listen-address={self.address}"], folder / "alerts.log")


@contextmanager
def serving(answer, tls=None):
    """Yields a URL. `answer(method, path, headers, body)` gives a status, bytes, any headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply, *more = answer(self.command, self.path, self.headers, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            for name, value in dict(*more).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
