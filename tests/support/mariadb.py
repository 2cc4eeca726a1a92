"""A throwaway MariaDB."""

import getpass
import secrets
import subprocess
import uuid

import pymysql

from tests.support.programs import Program, find, free_port, has_docker, on_loopback, until


class MariaDb:
    """Its own time zone is two hours ahead of UTC."""

    def __init__(self, folder):
        self.port, self.password, self._folder = free_port(), secrets.token_hex(12), folder
        self._program = self._container = None

    def __enter__(self):
        zone = "--default-time-zone=+02:00"
        if has_docker():
            from testcontainers.core.container import DockerContainer

            container = on_loopback(DockerContainer("mariadb:11"), 3306, self.port)
            container = container.with_env("MARIADB_ROOT_PASSWORD", self.password)
            self._container = container.with_command(zone).start()
        else:
            common = [
                "--no-defaults",
                f"--datadir={self._folder}/data",
                # A server that starts deletes every temporary table here, even another server's.
                f"--tmpdir={self._folder}",
                f"--user={getpass.getuser()}",
            ]
            install = [find("mariadb-install-db"), *common, "--skip-test-db"]
            subprocess.run(install, check=True, capture_output=True)
            (first := self._folder / "first.sql").write_text(
                f"ALTER USER root@localhost IDENTIFIED BY '{self.password}';"
            )
            server = [find("mariadbd", "/usr/sbin/mariadbd"), *common, zone, f"--init-file={first}"]
            server += ["--bind-address=127.0.0.1", f"--port={self.port}"]
            server += ["--socket=socket", "--innodb-flush-log-at-trx-commit=0"]
            self._program = Program(server, self._folder / "log").start()
        until(lambda: self.connect().close() is None, what=self._program and self._program.log)
        return self

    def __exit__(self, *_):
        if self._container:
            self._container.stop()
        else:
            self._program.kill()

    def connect(self, database=None):
        login = {"user": "root", "password": self.password, "database": database}
        return pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **login)

    def database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex[:8]}"
        with self.connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return f"mysql+pymysql://root:{self.password}@127.0.0.1:{self.port}/{name}"
