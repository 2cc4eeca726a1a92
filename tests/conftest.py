import os
import re
from contextlib import ExitStack
from typing import NamedTuple

import pytest
import yaml
from hypothesis import HealthCheck, settings

from recalld.cli import main
from tests.support import tables
from tests.support.broker import shared_broker
from tests.support.daemon import Recalld
from tests.support.data import NoData
from tests.support.mariadb import MariaDb
from tests.support.metrics import Metrics
from tests.support.postgres import Postgres
from tests.support.programs import Unavailable
from tests.support.released import NoHistory

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_SERVERS = {"broker", "postgres", "mariadb", "run"}
_NAMES_A_SERVER = re.compile(r"\[.*(postgres|mariadb|psycopg|pg8000)")


def pytest_collection_modifyitems(items):
    for item in items:
        is_on_a_server = _SERVERS & {*item.fixturenames} or _NAMES_A_SERVER.search(item.name)
        if is_on_a_server or item.path.parent.name == "integration":
            item.add_marker("server")
    if os.environ.get("PYTEST_XDIST_WORKER"):
        items[:] = _in_parallel_order(items)


def _in_parallel_order(items):
    """Tests on servers mostly wait and slow ones compute, so together they keep the cores busy.

    The quick ones come last, so that the workers end together.
    """
    waiting = [item for item in items if item.get_closest_marker("server")]
    others = [item for item in items if not item.get_closest_marker("server")]
    computing = [item for item in others if item.get_closest_marker("slow")]
    progress = {
        item: at / len(kind) for kind in (waiting, computing) for at, item in enumerate(kind)
    }
    return sorted(items, key=lambda item: progress.get(item, 1))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Unavailable as missing:
        if os.environ.get("CI") and not isinstance(missing, NoData | NoHistory):
            raise
        pytest.skip(str(missing))


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    with shared_broker(base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) as started:
        yield started


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    with MariaDb(tmp_path_factory.mktemp("mariadb")) as started:
        yield started


@pytest.fixture
def table_url(request, tmp_path, monkeypatch):
    """An empty database of the kind that is its parameter, which is read a few rows at a time."""
    for module in ("reading", "scan"):
        monkeypatch.setattr(f"recalld.sources.sql.{module}.ROWS_AT_ONCE", 7)
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/labels.db"
    elif request.param == "mariadb":
        yield request.getfixturevalue("mariadb").database()
    else:
        url = request.getfixturevalue("postgres").database()
        yield url.replace("postgresql", f"postgresql+{request.param}", 1)
    while tables.closers:
        tables.closers.pop()()


@pytest.fixture(params=["kafka-python", "librdkafka"])
def client(request):
    return request.param


@pytest.fixture
def run(tmp_path):
    """Starts a daemon, which is killed after the test."""
    with ExitStack() as running:
        yield lambda *arguments, **options: running.enter_context(
            Recalld(tmp_path, *arguments, **options)
        )


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def metrics(self):
        assert self.status == 0, self.err
        return Metrics(self.out)


@pytest.fixture
def cli(tmp_path, capsys, monkeypatch):
    """Runs a command that ends, in this process and in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, config=None):
        if config is not None:
            text = config if isinstance(config, str) else yaml.safe_dump(config)
            (tmp_path / "config.yaml").write_text(text)
            arguments += ("-c", "config.yaml")
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Result(ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def report(cli, tmp_path):
    """Runs `report` on a file with this content."""

    def call(content, *flags, name="events.csv", config=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("report", name, "--format", "prometheus", *flags, config=config)

    return call
