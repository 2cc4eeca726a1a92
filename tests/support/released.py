"""The last release, taken from the repository's history."""

import functools
import io
import os
import subprocess
import tarfile
import tempfile

from tests.support.programs import ROOT, Unavailable

RELEASE = "0e16506"


@functools.cache
def _folder():
    archive = subprocess.run(["git", "archive", RELEASE, "daemon"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise NoHistory(f"the commit {RELEASE} is not in this checkout")
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder.name, filter="data")
    return folder


class NoHistory(Unavailable):
    pass


def released():
    """An environment in which `python -m recalld` is that release."""
    return os.environ | {"PYTHONPATH": f"{_folder().name}/daemon"}
