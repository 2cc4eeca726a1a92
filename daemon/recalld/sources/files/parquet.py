"""Parquet, a few thousand rows at a time."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from recalld.config.settings import Limits
from recalld.errors import Failure
from recalld.ingest.decoding.json_rows import too_many_rows
from recalld.ingest.records import Records
from recalld.sources.files.json_text import placer

_VALUES_AT_ONCE = 200_000


def _values_a_row(metadata: Any) -> int:
    """The most values a row in any column. A few bytes can stand for millions of equal ones."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    each = (
        g.column(at).num_values // (g.num_rows or 1) for g in groups for at in range(g.num_columns)
    )
    return max([1, *each])


def parquet_records(name: str, file: IO[bytes], limits: Limits) -> Iterator[Records]:
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        first = 1
        # Python's datetime cannot hold nanoseconds.
        schema = pyarrow.schema(
            field.with_type(pyarrow.timestamp("us", field.type.tz))
            if pyarrow.types.is_timestamp(field.type)
            else field
            for field in table.schema_arrow
        )
        widest = _values_a_row(table.metadata)
        if widest > limits.rows:
            raise Failure(f"{name}: {too_many_rows('a list in it', limits)}")
        for batch in table.iter_batches(
            min(2000, 1 + _VALUES_AT_ONCE // widest), use_threads=False
        ):
            rows = batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy")
            yield Records(rows, placer(f"{name} row", range(first, first + len(rows))))
            first += len(rows)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise Failure(f"Cannot read {name} as Parquet: {error}") from None
