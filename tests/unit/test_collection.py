"""The parallel workers must collect the same tests, whenever each starts."""

import os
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
def test_no_tests_id_depends_on_the_clock_or_on_chance():
    def collected(shift):
        environment = os.environ | {"PYTHONHASHSEED": shift}
        command = [sys.executable, "-c", COLLECT, shift]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True)
        return [line for line in done.stdout.splitlines() if b"::" in line]

    first = collected("0")
    assert len(first) > 100 and first == collected("86461")
