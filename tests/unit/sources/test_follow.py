import json
import shutil
from itertools import count

import pytest

from recalld.config.values import MINUTE, SECOND
from recalld.daemon.journal import Journal
from recalld.daemon.loop import Loop
from recalld.health import Health
from recalld.sources.files import follow
from recalld.sources.files.follow import Cursor
from recalld.state.store.store import Commit, Move, Position
from tests.support.engine import Engine, pair, said


class Followed(Engine):
    def __init__(self, path, **config):
        self.path, self.numbers, self.health = path, count(), Health()
        super().__init__(**config)

    def restart(self, **config):
        super().restart(**config)
        source = follow.FollowedFile(
            self.path, self.config.limits, self.store, self.health, lambda: self.now / SECOND
        )
        source.poll = lambda wait, poll=source.poll: poll(0)
        self.loop = Loop(Journal(self.config, self.store), [source], self.health, lambda: self.now)
        return self

    def write(self, lines, path=None):
        """Some text, or so many pairs that differ."""
        if isinstance(lines, int):
            lines = "".join(
                json.dumps(pair(1, 1, n=next(self.numbers))) + "\n" for _ in range(lines)
            )
        with (path or self.path).open("a") as file:
            file.write(lines)
        return self

    def pairs(self):
        for _ in range(6):
            self.loop.turn()
        return self.metrics().sum("pairs_total")


@pytest.fixture
def followed(tmp_path):
    return Followed(tmp_path / "log.jsonl", limits={"record_bytes": 100})


def test_it_is_resumed_and_waits_for_whole_lines(followed):
    followed.loop.turn()
    assert "Cannot read" in followed.health.problems()["file"]
    assert followed.write(2).write('{"answer": 1,').pairs() == 2
    followed.restart().write('"prediction": 0}\n' + "x" * 500 + "\n" + "y" * 3_000_000 + "\n")
    assert followed.write(2).pairs() == 5
    assert followed.metrics().refused() == {"too_large": 2}


def test_a_position_of_format_1_is_resumed(followed):
    with followed.write(3).path.open("rb") as file:
        offset, digest, _ = Cursor.at(file, followed.path.stat().st_size)
    followed.store.commit(Commit([Move(f"file:{followed.path}", None, Position(offset, digest))]))
    assert followed.write(2).pairs() == 2


@pytest.mark.parametrize("restarts", [False, True])
def test_copytruncate_loses_no_line_that_reached_the_copy(followed, restarts):
    for turn in range(5):
        followed.write(40).pairs()
        shutil.copy(followed.write(13).path, f"{followed.path}.{turn}")
        followed.path.write_text("")
        followed.write(100)
        if restarts:
            followed.restart()
    assert (followed.pairs(), followed.metrics()("source_gaps_total")) == (5 * 153, 0)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_renamed_file_is_read_until_it_is_quiet(followed, restarts):
    old = followed.path.with_name("log.jsonl.1")
    followed.write(50).pairs()
    followed.write(7).path.rename(old)
    followed.write("")
    for turn in range(1, 4):
        if restarts:
            followed.restart()
        assert followed.wait(20 * SECOND).write(10, old).write(1).pairs() == 57 + 11 * turn
    assert followed.write(json.dumps(pair(1, 0)), old).wait(MINUTE).pairs() == 91
    followed.wait(MINUTE).pairs()
    assert " " not in followed.store.positions()[f"file:{followed.path}"].mark


def test_a_loss_that_cannot_be_prevented_is_reported(followed, caplog):
    followed.write(5).pairs()
    followed.write(5).path.write_text("")
    assert (followed.write(8).pairs(), followed.metrics()("source_gaps_total")) == (13, 1)
    assert "may be lost" in caplog.text


def test_halves_expire_when_the_file_is_idle_and_when_it_never_is(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "_READ_BYTES", 2000)
    followed = Followed(tmp_path / "log.jsonl", join={"horizon": "5s"})
    followed.write(json.dumps(said("idle", 1)) + "\n").pairs()
    assert followed.wait(MINUTE).metrics()("expired_total", half="prediction") == 1
    followed.write(json.dumps(said("busy", 1)) + "\n").write(200)
    for _ in range(20):
        followed.write(50).wait(SECOND)
    assert followed.store.positions()[f"file:{followed.path}"].next < followed.path.stat().st_size
    assert followed.metrics()("expired_total", half="prediction") == 2


def test_nothing_expires_while_its_answer_lies_unread_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "_READ_BYTES", 2000)
    followed = Followed(tmp_path / "log.jsonl", join={"horizon": "5s"})
    followed.write(json.dumps(said("a", 1, timestamp=followed.now)) + "\n").write(900)
    followed.write(json.dumps({"id": "a", "answer": 1, "timestamp": followed.now}) + "\n")
    for _ in range(30):
        followed.wait(SECOND)
    assert followed.metrics()("answered_total") == 1
