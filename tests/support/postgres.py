"""A throwaway PostgreSQL."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.programs import Program, find, free_port, has_docker, on_loopback, until


class Postgres:
    def __init__(self):
        self.port, self.password = free_port(), secrets.token_hex(12)
        self._program = self._container = None

    def __enter__(self):
        if has_docker():
            from testcontainers.core.container import DockerContainer

            container = on_loopback(DockerContainer("postgres:17"), 5432, self.port)
            self._container = container.with_env("POSTGRES_PASSWORD", self.password).start()
        else:
            initdb = find("initdb", *map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")))
            self._folder, owner = Path(tempfile.mkdtemp()), {}
            if os.geteuid() == 0:  # PostgreSQL will not run as root
                user = pwd.getpwnam("nobody")
                os.chown(self._folder, user.pw_uid, user.pw_gid)
                owner = {"user": user.pw_uid, "group": user.pw_gid}
            data = self._folder / "data"
            (secret := self._folder / "password").write_text(self.password)
            options = ["-D", data, "-U", "postgres", "-E", "UTF8", "--no-sync"]
            options += ["-A", "scram-sha-256", f"--pwfile={secret}"]
            subprocess.run([initdb, *options], check=True, capture_output=True, cwd="/", **owner)
            server = [Path(initdb).resolve().with_name("postgres"), "-D", data, "-p", self.port]
            server += ["-h", "127.0.0.1", "-k", self._folder]
            self._program = Program(server, self._folder / "log", cwd="/", **owner).start()
        self._wait()
        return self

    def __exit__(self, *_):
        if self._container:
            self._container.stop()
        else:
            self.stop()
            shutil.rmtree(self._folder)

    def stop(self):
        """As a crash would: with no checkpoint, and without waiting for clients."""
        if self._container:
            self._container.get_wrapped_container().kill()
        else:
            self._program.process.send_signal(signal.SIGQUIT)
            self._program.process.wait()

    def start(self):
        (self._container.get_wrapped_container() if self._container else self._program).start()
        self._wait()

    def _wait(self):
        until(lambda: psycopg.connect(self._url("postgres")).close() is None)

    def database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex[:8]}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{name}"
