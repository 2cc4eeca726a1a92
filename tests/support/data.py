"""Public predictions, which are not part of the repository."""

import csv
import gzip
import os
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
