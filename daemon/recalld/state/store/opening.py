"""Chooses the back end that `state` names."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from recalld.config.settings import Config
from recalld.errors import ConfigError, Failure, require_extra
from recalld.state.store import schema
from recalld.state.store.migration import copy
from recalld.state.store.sqlite import SqliteStore
from recalld.state.store.store import Access, Store


def is_postgres(state: str) -> bool:
    return state.startswith(("postgresql://", "postgres://"))


def open_store(state: str, access: Access = "write") -> Store:
    if is_postgres(state):
        require_extra("postgres", "psycopg", "A PostgreSQL store")
        from recalld.state.store.postgres import PostgresStore

        return PostgresStore(state, access)
    if "://" in state or "password=" in state:
        raise ConfigError("state: give a SQLite file's path, or a postgresql:// URL.")
    return SqliteStore(Path(state), access)


def open_existing(config: Config, access: Access) -> Store:
    """Raises Failure, and makes nothing, if no daemon has stored anything there."""
    state = config.state.get_secret_value()
    with closing(open_store(state, "read")) as store:
        if not store.format():
            raise Failure(f"{store.name} holds no state yet.")
    return open_store(state, access)


@contextmanager
def readable(store: Store) -> Iterator[Store]:
    """The store itself; or, if it has an earlier format, a scratch copy of its counts."""
    if store.format() == schema.FORMAT:
        yield store
        return
    with closing(SqliteStore(None)) as scratch:
        copy(store, scratch, halves=False)
        yield scratch
