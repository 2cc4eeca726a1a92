"""The releases, taken from the repository's history."""

import functools
import io
import os
import subprocess
import tempfile
import zipfile

from tests.support.programs import ROOT, Unavailable

RELEASES = {1: "0e16506", 2: "7c1c440", 3: "49e7b7b"}
"""By the format that each stores."""


@functools.cache
def _folder(commit):
    command = ["git", "archive", "--format=zip", commit, "daemon"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise NoHistory(f"the commit {commit} is not in this checkout")
    folder = tempfile.TemporaryDirectory()
    with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder.name)
    return folder


class NoHistory(Unavailable):
    pass


def released(stores=3):
    """An environment in which `python -m recalld` is that release."""
    return os.environ | {"PYTHONPATH": f"{_folder(RELEASES[stores]).name}/daemon"}
