"""The stored format. A change to a table, or to a shape that is packed, is a new migration."""

TABLES = {
    "head": ("format", "sequence"),
    "snapshot": ("sequence", "part", "body"),
    "journal": ("sequence", "body"),
    "positions": ("place", "next", "mark"),
    "halves": ("key", "due", "body"),
    "receipts": ("key", "time", "body"),
}
"""Each table's columns. Its name in the database begins with `recalld_`."""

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
)
"""The statements that take each format version to the next, from an empty database."""

FORMAT = len(MIGRATIONS)
