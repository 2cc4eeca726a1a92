"""Scores and weights."""

import re
import unicodedata
from math import inf, nan

import numpy as np
from numpy.typing import NDArray

from recalld.errors import Refusal
from recalld.ingest.records import Column, Uncounted
from recalld.names import LONGEST_NORMALISED, show
from recalld.wrappers import unprinted, untagged

_HEAVIEST = 1e15
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


def weights(column: Column, uncounted: Uncounted) -> NDArray[np.float64]:
    """A column as weights. NaN where one is missing, or is refused in `uncounted`."""
    values = floats(column)
    for at, value in enumerate(column):
        if type(value) is str and _THOUSANDS_OR_DECIMALS.fullmatch(value.strip()):
            values[at] = nan
    for at in np.flatnonzero(~((values >= 0) & (values <= _HEAVIEST))).tolist():
        values[at] = nan
        if untagged(column[at]) is not None and str(column[at]).strip():
            problem = f"weight {show(column[at])} is not a plain number from 0 to {_HEAVIEST:g}."
            uncounted.setdefault(at, Refusal("bad_weight", problem))
    return values


def floats(column: Column) -> NDArray[np.float64]:
    """A column as numbers. NaN where a value is missing, and infinity where it is no number.

    >>> floats(["0,25", "tensor(1.5)", None, "high"]).tolist()
    [0.25, 1.5, nan, inf]
    """
    try:
        return np.fromiter(column, np.float64, len(column))
    except (ValueError, TypeError, OverflowError):
        return np.array([number(value) for value in column])


def number(value: object) -> float:
    value = untagged(value)
    try:
        if not isinstance(value, str):
            return nan if value is None else float(value)
        if len(value) > LONGEST_NORMALISED:
            return inf
        text = unprinted(unicodedata.normalize("NFKC", value).strip())
        if text in ("", "NA"):
            return nan
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text[-1] == "%" else 1)
    except (ValueError, TypeError, OverflowError):
        return inf
