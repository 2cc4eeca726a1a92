"""A pandas, Polars or Arrow frame as records, a column at a time."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from recalld.config.values import Times
from recalld.errors import Failure
from recalld.ingest.records import Column, ColumnRows, Records
from recalld.sources.files.json_text import placer
from recalld.sources.source import BATCH_RECORDS

Frame = nw.DataFrame[Any]


def as_frame(name: str, given: Any) -> Frame:
    """A lazy frame is collected, and a named pandas index becomes a column."""
    if getattr(given, "index", None) is not None and any(getattr(given.index, "names", ())):
        given = given.reset_index(drop=any(n in given.columns for n in given.index.names))
    try:
        frame = nw.from_native(given)
    except TypeError:
        raise TypeError(
            f"{name} should be a data frame or a path, not {type(given).__name__}."
        ) from None
    except nw.exceptions.NarwhalsError as error:
        raise Failure(f"Cannot read {name}: {error}") from None
    collected: Frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return collected


def frame_records(name: str, frame: Frame, times: Times | None) -> Iterator[Records]:
    schema = frame.schema
    is_flat = not any(
        each.is_nested() or each in (nw.Object, nw.Unknown) for each in schema.values()
    )
    keys = {str(key): key for key in schema}
    for start in range(0, len(frame), BATCH_RECORDS):
        some = frame[start : start + BATCH_RECORDS]

        def column(key: str, some: Frame = some) -> Column:
            return _values(some.get_column(keys[key]), times)

        rows = ColumnRows(list(keys), len(some), column, is_flat)
        yield Records(rows, placer(f"{name} row", range(start, start + len(some))), stream=name)


def _values(series: nw.Series[Any], times: Times | None) -> Column:
    """A column's values as a JSON record would hold them. NaN, NaT and NA are all None."""
    kind = series.dtype
    if isinstance(kind, nw.Datetime) and not (times and (times.format or not kind.time_zone)):
        series = series.dt.timestamp("ms") / 1000  # far quicker than an object for each
    values: Column = series.to_list()
    if kind in (nw.Object, nw.Unknown) or kind.is_nested():
        values = [
            each.tolist() if isinstance(each, np.ndarray | np.generic) else each for each in values
        ]
    if series.null_count():
        for at in series.is_null().arg_true().to_list():
            values[at] = None
    return values
