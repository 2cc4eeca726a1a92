"""The parallel workers must collect the same tests, whenever each starts."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.programs import ROOT

COLLECT = """
import sys, time, pytest
shift, real = float(sys.argv[1]), time.time
time.time = lambda: real() + shift
sys.exit(pytest.main(["--collect-only", "-q", "-p", "no:cacheprovider", "tests"]))
"""


@pytest.mark.slow
def test_no_tests_id_depends_on_the_clock_or_on_chance(request):
    command = [sys.executable, "-c", COLLECT, "86461"]
    environment = os.environ | {"PYTHONHASHSEED": "86461"}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, check=True, text=True
    )
    again = set(done.stdout.splitlines())
    here = {item.nodeid for item in request.session.items if item.nodeid.startswith("tests/")}
    # A parallel worker adds its group to a test's id.
    assert {re.sub(r"@\w+$", "", each) for each in here} <= again
