"""A first read of a PostgreSQL table, by how its cursor values are shared."""

import os

import psycopg

from tests.benchmarks.measure import Watched, table, watch
from tests.support.postgres import Postgres

ROWS = int(os.environ.get("ROWS", 10_000_000))
LOADS = {
    "a rising time": ("now() - (%(rows)s - n) * interval '1 s'", (ROWS // 10, ROWS)),
    "a rising number": ("n", (ROWS // 10,)),
    "one value for all": ("1", (ROWS // 10, ROWS // 4)),
}


def main(folder):
    rows = []
    with Postgres() as postgres:
        for name, (cursor, sizes) in LOADS.items():
            for size in sizes:
                with psycopg.connect(url := postgres.database(), autocommit=True) as database:
                    select = (
                        f"SELECT n AS id, n % 2 AS answer, n % 3 % 2 AS prediction, {cursor} AS c"
                    )
                    select = select.replace("%(rows)s", str(size))
                    database.execute(
                        f"CREATE TABLE t AS {select} FROM generate_series(1, {size}) n"
                    )
                    database.execute("CREATE INDEX ON t (c); ANALYZE t")
                    with Watched(
                        folder, {"sql": {"url": url, "table": "t", "cursor": "c"}}
                    ) as daemon:
                        speed = watch(daemon, daemon.progress, 1, size)
                        daemon.counted(size)
                        disk = daemon.state.stat().st_size / 1e6
                    daemon.state.unlink()
                    database.execute("DROP TABLE t")
                rows.append(
                    (
                        name,
                        f"{size:,}",
                        f"{speed.per_second:,.0f}",
                        f"{speed.megabytes:.0f}",
                        f"{disk:,.0f}",
                    )
                )
    table(("cursor", "rows", "rows a second", "peak MB", "MB of state"), rows)
