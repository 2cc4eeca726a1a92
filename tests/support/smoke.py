"""`python tests/support/smoke.py`: the installed recalld scores a file, and serves what is posted.

It needs nothing but recalld, so it can run beside the lowest versions that recalld allows.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

RECALLD = [sys.executable, "-m", "recalld"]
EVENTS = [
    {"id": 1, "prediction": "a", "timestamp": "3 Mar 2025 09:05:00"},
    {"id": 1, "answer": "a", "timestamp": "2025-03-03T10:00:00Z"},
]
CONFIG = {"join": {}, "http": {"ingest": True}, "objectives": [{"at_least": 0.8}]}
WANTED = 'recalld_recall{class="a",model="default",window="all"} 1.0'


def main(folder):
    (folder / "c.yaml").write_text(json.dumps(CONFIG))
    # Side by side, and not in an array, they are read by the streaming parser.
    (folder / "e.json").write_text("\n".join(json.dumps(each, indent=1) for each in EVENTS))
    for form, wanted in (("prometheus", WANTED), ("table", "1 pair"), ("html", "<html")):
        command = [*RECALLD, "report", "e.json", "-c", "c.yaml", "--format", form]
        assert wanted in subprocess.check_output(command, cwd=folder, text=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    daemon = subprocess.Popen([*RECALLD, "run", "-c", "c.yaml", "--listen", address], cwd=folder)
    try:
        http = httpx.Client(base_url=f"http://{address}", trust_env=False)
        for _ in range(300):
            with suppress(httpx.TransportError):
                if http.get("/readyz").is_success:
                    break
            time.sleep(0.1)
        assert http.post("/v1/events", json=EVENTS).json()["accepted"] == 2
        assert WANTED in http.get("/metrics").text and http.get("/").is_success
    finally:
        daemon.terminate()
        daemon.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    print("recalld works with these versions.")
