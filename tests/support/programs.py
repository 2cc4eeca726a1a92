"""Finding, starting and waiting for other programs."""

import fcntl
import functools
import hashlib
import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "recalld"


class Unavailable(Exception):
    """A program that a test needs is not installed."""


def find(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    raise Unavailable(f"{names[0]} is not installed")


@functools.cache
def has_docker():
    docker = shutil.which("docker")
    return bool(docker) and subprocess.run([docker, "info"], capture_output=True).returncode == 0


def free_port():
    """Below the ports that the kernel hands out, and in a range of this test worker's own."""
    first = 12000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw15")[2:]) % 16)
    while True:
        port = random.SystemRandom().randrange(first, first + 1000)
        if port not in _given:
            with socket.socket() as probe:
                try:
                    probe.bind(("127.0.0.1", port))
                except OSError:
                    continue
            _given.add(port)
            return port


_given = set()


def until(condition, seconds=60, what=None, pause=0.1):
    """The first true value of `condition`. An exception counts as not yet.

    The longer it waits the less often it asks, since asking takes the CPU from what it waits for.
    """
    began, last = time.monotonic(), None
    while (waited := time.monotonic() - began) < seconds:
        try:
            if last := condition():
                return last
        except Exception as error:
            last = error
        time.sleep(pause * min(1 + waited / 3, 10))
    raise AssertionError(f"still {last!r} after {seconds} s\n{what() if what else ''}")


def _fetched(manifest, *command):
    """The folder in which a command has fetched what a manifest lists, once."""
    folder = CACHE / f"{command[0]}-{hashlib.sha256(manifest.read_bytes()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.copy(manifest, folder)
            subprocess.run([find(command[0]), *command[1:]], cwd=folder, check=True)
            (folder / "done").touch()
    return folder


def jars(pom):
    """The class path of a pom's dependencies, from Maven Central."""
    goal = "dependency:copy-dependencies"
    return f"{_fetched(pom, 'mvn', '-q', '-B', goal, '-DoutputDirectory=.')}/*"


def node_modules(package):
    return _fetched(package, "npm", "install", "--ignore-scripts", "--no-audit") / "node_modules"


class Program:
    """A child process whose output goes to a file. It can be started again."""

    def __init__(self, command, log, **options):
        self.command, self.log_path, self.options = list(map(str, command)), log, options
        self.process = None

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self, seconds=30):
        self.process.terminate()
        return self.process.wait(seconds)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def on_loopback(container, inside, outside):
    """`with_bind_ports` would listen on every interface."""
    container.ports[str(inside)] = ("127.0.0.1", outside)
    return container
