"""Public predictions, which are not part of the repository."""

import csv
import gzip
import os
from datetime import UTC, datetime
from pathlib import Path

from tests.support.programs import ROOT, Unavailable

FOLDER = Path(os.environ.get("RECALLD_DATA", ROOT.parent / "shared" / "data"))


class NoData(Unavailable):
    pass


def path_of(name):
    if not (FOLDER / name).exists():
        raise NoData(f"{name} is not in $RECALLD_DATA")
    return FOLDER / name


def rows_of(name):
    with gzip.open(path_of(name), "rt") as file:
        return list(csv.DictReader(file))


def census_by_period():
    """TP, FP, FN and TN by the day of the prediction, by a plain count."""
    answers = {row["id"]: row["answer"] for row in rows_of("census-answers.csv.gz")}
    days = {}
    for row in rows_of("census-predictions.csv.gz"):
        day = datetime.fromtimestamp(int(row["timestamp"]), UTC).date().isoformat()
        days.setdefault(day, [0] * 4)[
            ["11", "01", "10", "00"].index(answers[row["id"]] + row["prediction"])
        ] += 1
    return {day: tuple(counts) for day, counts in days.items()}
