"""The stored format. A change to a table, or to a shape that is packed, is a new migration."""

TABLES = {
    "head": ("format", "sequence", "fence"),
    "snapshot": ("sequence", "part", "body"),
    "models": ("name", "part", "sequence", "barrier", "body"),
    "shards": ("of_segments", "model", "value", "sequence", "body"),
    "history": ("model", "start", "finish", "hourly", "body"),
    "totals": ("model", "start", "grows_at", "body"),
    "journal": ("sequence", "body"),
    "positions": ("place", "next", "mark"),
    "entries": ("key", "body"),
    "timers": ("tag", "due", "body"),
    "picks": ("model", "key", "time", "sent", "body", "answered"),
    "receipts": ("key", "time", "body"),
    "files": ("path", "body"),
    "outbox": ("only_row", "body"),
}
"""Each table's columns. Its name in the database begins with `recalld_`."""

_EARLIER = TABLES | {
    "head": ("format", "sequence"),
    "models": ("name", "part", "sequence", "touched", "body"),
    "additions": ("name", "sequence", "body"),
    "halves": ("key", "due", "body"),
    "visits": TABLES["timers"],
    "picks": ("model", "key", "time", "sent", "body"),
}
_FIRST = ("head", "snapshot", "journal", "positions", "receipts")
_SECOND = (*_FIRST, "models", "history", "entries", "visits")
_NAMES = {1: (*_FIRST, "halves"), 2: _SECOND, 3: (*_SECOND, "additions", "picks", "files")}


def tables_of(version: int) -> dict[str, tuple[str, ...]]:
    return {name: _EARLIER[name] for name in _NAMES[version]} if version in _NAMES else TABLES


KEY_COLUMNS = {
    "models": 2,
    "additions": 2,
    "picks": 2,
    "history": 2,
    "totals": 2,
    "snapshot": 2,
    "shards": 4,
}
"""How many of a table's first columns are its key, if more than one."""

NOT_YET = 2**62
"""As the time at which a pick was answered. A row that grew would move, and leave a copy behind."""

CONVERT = "convert"
"""Stands where a migration's packed shapes are rewritten."""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE recalld_head (format BIGINT NOT NULL, sequence BIGINT NOT NULL)",
        "INSERT INTO recalld_head VALUES (0, 0)",
        "CREATE TABLE recalld_snapshot (sequence BIGINT NOT NULL, part BIGINT NOT NULL,"
        " body {bytes} NOT NULL, PRIMARY KEY (sequence, part))",
        "CREATE TABLE recalld_journal (sequence BIGINT PRIMARY KEY, body {bytes} NOT NULL)",
        "CREATE TABLE recalld_positions"
        " (place TEXT PRIMARY KEY, next BIGINT NOT NULL, mark TEXT NOT NULL)",
        "CREATE TABLE recalld_halves"
        " (key {bytes} PRIMARY KEY, due BIGINT NOT NULL, body {bytes} NOT NULL) {clustered}",
        "CREATE INDEX recalld_halves_due ON recalld_halves (due)",
        "CREATE TABLE recalld_receipts"
        " (key {bytes} PRIMARY KEY, time BIGINT NOT NULL, body {bytes} NOT NULL)",
        "CREATE INDEX recalld_receipts_time ON recalld_receipts (time)",
    ),
    (
        # A name is bytes, since PostgreSQL's text cannot hold NUL and a model's name may.
        "CREATE TABLE recalld_models (name {bytes} NOT NULL, part BIGINT NOT NULL,"
        " sequence BIGINT NOT NULL, touched BIGINT NOT NULL, body {bytes} NOT NULL,"
        " PRIMARY KEY (name, part))",
        "CREATE TABLE recalld_history (model {bytes} NOT NULL, start BIGINT NOT NULL,"
        " finish BIGINT NOT NULL, hourly BIGINT NOT NULL, body {bytes} NOT NULL,"
        " PRIMARY KEY (model, start))",
        "CREATE INDEX recalld_history_age ON recalld_history (hourly, finish)",
        "CREATE TABLE recalld_entries (key {bytes} PRIMARY KEY, body {bytes} NOT NULL) {clustered}",
        "CREATE TABLE recalld_visits"
        " (tag BIGINT PRIMARY KEY, due BIGINT NOT NULL, body {bytes} NOT NULL)",
        "CREATE INDEX recalld_visits_due ON recalld_visits (due)",
        "INSERT INTO recalld_entries SELECT key, body FROM recalld_halves ORDER BY key",
        CONVERT,
        "DROP TABLE recalld_halves",
    ),
    (
        "CREATE TABLE recalld_additions (name {bytes} NOT NULL, sequence BIGINT NOT NULL,"
        " body {bytes} NOT NULL, PRIMARY KEY (name, sequence))",
        "CREATE TABLE recalld_picks (model {bytes} NOT NULL, key {bytes} NOT NULL,"
        " time BIGINT NOT NULL, sent BIGINT NOT NULL, body {bytes} NOT NULL,"
        " PRIMARY KEY (model, key))",
        "CREATE INDEX recalld_picks_unsent ON recalld_picks (sent)",
        "CREATE TABLE recalld_files (path {bytes} PRIMARY KEY, body {bytes} NOT NULL)",
        CONVERT,
    ),
    (
        "ALTER TABLE recalld_head ADD COLUMN fence BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE recalld_models RENAME COLUMN touched TO barrier",
        "ALTER TABLE recalld_visits RENAME TO recalld_timers",
        "DROP INDEX recalld_visits_due",
        "CREATE INDEX recalld_timers_due ON recalld_timers (due)",
        "CREATE TABLE recalld_shards (of_segments BIGINT NOT NULL, model {bytes} NOT NULL,"
        " value BIGINT NOT NULL, sequence BIGINT NOT NULL, body {bytes} NOT NULL,"
        " PRIMARY KEY (of_segments, model, value, sequence))",
        "CREATE TABLE recalld_totals (model {bytes} NOT NULL, start BIGINT NOT NULL,"
        " grows_at BIGINT NOT NULL, body {bytes} NOT NULL, PRIMARY KEY (model, start))",
        "CREATE INDEX recalld_totals_age ON recalld_totals (grows_at)",
        f"ALTER TABLE recalld_picks ADD COLUMN answered BIGINT NOT NULL DEFAULT {NOT_YET}",
        "CREATE TABLE recalld_outbox (only_row BIGINT PRIMARY KEY, body {bytes} NOT NULL)",
        CONVERT,
        "DROP TABLE recalld_additions",
    ),
)
"""The statements that take each format version to the next, from an empty database."""

FORMAT = len(MIGRATIONS)
