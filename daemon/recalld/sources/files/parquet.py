"""Parquet, a few thousand rows at a time."""

from collections.abc import Iterator
from typing import IO

import pyarrow
import pyarrow.parquet

from recalld.errors import Failure
from recalld.events.records import Records
from recalld.sources.files.json_text import placer


def parquet_records(name: str, file: IO[bytes]) -> Iterator[Records]:
    try:
        table, first = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False), 1
        # Python's datetime cannot hold nanoseconds.
        schema = pyarrow.schema(
            field.with_type(pyarrow.timestamp("us"))
            if pyarrow.types.is_timestamp(field.type)
            else field
            for field in table.schema_arrow
        )
        for batch in table.iter_batches(2000, use_threads=False):
            rows = batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy")
            yield Records(rows, placer(f"{name} row", range(first, first + len(rows))))
            first += len(rows)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise Failure(f"Cannot read {name} as Parquet: {error}") from None
