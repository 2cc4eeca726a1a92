"""Runs the commands of docs/tutorial.md. The install is that of the wheel's own test."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from pytest import approx

from tests.support.programs import ROOT, Program, find, free_port, until

FIGURE = r"\d\.\d+"


def assert_like(shown, printed):
    """Spaces are no matter, `...` is any text, and a figure may be 0.02 off."""
    parts = []
    for word in re.findall(rf"\.\.\.|{FIGURE}|\S", shown):
        is_figure = re.fullmatch(FIGURE, word)
        parts.append(f"({FIGURE})" if is_figure else ".*?" if word == "..." else re.escape(word))
    found = re.fullmatch(r"\s*+".join(["", *parts, ""]), printed, re.DOTALL)
    assert found, printed
    figures = list(map(float, re.findall(FIGURE, shown)))
    assert list(map(float, found.groups())) == approx(figures, abs=0.02), printed
    return True


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    find("prometheus"), find("curl")
    (folder := tmp_path / "tutorial").mkdir()
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    text, port = (ROOT / "docs" / "tutorial.md").read_text(), free_port()
    text = text.replace(":9721", f":{port}").replace(":9090", f":{free_port()}")
    text = text.replace("recalld run", f"recalld run --listen {port}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path, "no_proxy": "localhost"}}

    def check(command, shown):
        done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return assert_like(shown, done.stdout)

    blocks = re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL)
    assert [kind for _, kind, _ in blocks].count("console") == 5
    with ExitStack() as running:
        for name, kind, body in blocks:
            if name:
                (folder / name).write_text(body)
            for step in body.split("$ ")[1:] if kind == "console" else ():
                command, _, shown = step.partition("\n")
                if command.endswith("&"):
                    started = ["sh", "-c", f"exec {command[:-1]}"]
                    log = folder / f"{shlex.split(command)[0]}.out"
                    running.enter_context(Program(started, log, **options))
                elif "/alerts" in command:
                    until(partial(check, command, shown), pause=1)
                else:
                    check(command, shown)
