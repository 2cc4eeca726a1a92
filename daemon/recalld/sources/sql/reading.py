"""The few questions that are asked of a table, on one connection."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from recalld.ingest.records import Row
from recalld.sources.sql.drivers import Driver

ROWS_AT_ONCE = 10_000


class TableReader:
    def __init__(
        self, connection: sa.Connection, driver: Driver, source: sa.FromClause, in_utc: bool
    ) -> None:
        self._connection = connection
        self._driver = driver
        self._from = source
        self.offset = driver.begin(connection, in_utc)
        with self._run(sa.select(sa.text("*")).select_from(source).where(sa.false())) as none:
            self.columns = list(none.keys())
            codes = [each[1] for each in none.cursor.description]
        self._types = dict(zip(self.columns, codes, strict=True))
        self.cursor: str | None = None
        self.used = self.columns
        self.key: list[str] = []

    def nulls(self) -> int:
        """How many rows have no cursor."""
        return int(self._one(sa.func.count(), self._cursor.is_(None)))

    def count(self, since: object, before: object = None) -> int:
        under = sa.true() if before is None else self._cursor < before
        return int(self._one(sa.func.count(), self._since(since) & under))

    def greatest(self, up_to: object = None) -> Any:
        found = self._one(
            sa.func.max(self._cursor), sa.true() if up_to is None else self._cursor <= up_to
        )
        return self._cleaned(self.cursor or "", [found])[0]

    def rows_from(self, since: object, columns: Sequence[str]) -> Iterator[list[Row]]:
        """The rows from a cursor on, in its order, and as the driver gives them."""
        return self._rows(self._select(columns).where(self._since(since)).order_by(self._cursor))

    def every_row(self) -> Iterator[list[Row]]:
        select = self._select(self.used).order_by(self._cursor if self.cursor else None)
        return map(self.clean, self._rows(select))

    def newest(self, most: int) -> list[Row]:
        select = self._select(self.used).limit(most)
        if self.cursor:
            select = select.where(self._since(None)).order_by(self._cursor.desc())
        return [row for rows in self._rows(select) for row in self.clean(rows)]

    def clean(self, rows: list[Row]) -> list[Row]:
        """Give each value one form whatever the driver, in place."""
        for name in rows[0] if rows else ():
            given = [row[name] for row in rows]
            if (values := self._cleaned(name, given)) is not given:
                for row, value in zip(rows, values, strict=True):
                    row[name] = value
        return rows

    def _cleaned(self, name: str, values: list[Any]) -> list[Any]:
        values = self._driver.mended(self._types[name], values)
        first = next((each for each in values if each is not None), None)
        if isinstance(first, memoryview):
            return [None if each is None else bytes(each) for each in values]
        if isinstance(first, date) and name != self.cursor:
            values = [each if each and 1 < each.year < 9999 else None for each in values]
        if isinstance(first, datetime) and first.tzinfo:
            return [each and _in_utc(each) for each in values]
        return values

    @property
    def _cursor(self) -> Any:
        return sa.column(self.cursor or "")

    def _since(self, since: object) -> Any:
        return self._cursor.is_not(None) if since is None else self._cursor >= since

    def _select(self, columns: Sequence[str]) -> Any:
        every = list(columns) == self.columns  # a query may give two columns one name
        what: list[Any] = [sa.text("*")] if every else list(map(sa.column, columns))
        return sa.select(*what).select_from(self._from)

    def _run(self, select: Any) -> sa.CursorResult[Any]:
        self._driver.answered(self._connection)
        return self._connection.execute(select)

    def _one(self, what: Any, where: Any) -> Any:
        return self._run(sa.select(what).select_from(self._from).where(where)).scalar()

    def _rows(self, select: Any) -> Iterator[list[Row]]:
        with self._run(select.execution_options(yield_per=ROWS_AT_ONCE)) as result:
            names = list(result.keys())
            for rows in result.partitions(ROWS_AT_ONCE):
                self._driver.answered(self._connection)
                yield [dict(zip(names, row, strict=False)) for row in rows]
                self._driver.answered(self._connection)


def _in_utc(moment: datetime) -> datetime:
    """Python compares two times of one zone by their clocks, which summer time sets back."""
    return moment.astimezone(UTC) if 1 < moment.year < 9999 else moment.replace(tzinfo=UTC)
