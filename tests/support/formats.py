"""A state with one of everything. `python -m tests.support.formats` writes the current format's."""

from contextlib import closing

from recalld.config.values import MINUTE
from recalld.state.store import schema
from recalld.state.store.sqlite import SqliteStore
from recalld.state.store.store import Commit, Move, Position
from tests.support.engine import Engine, pair
from tests.support.programs import ROOT

RELEASED = 3
CONFIG = {
    "windows": ["1h", "last7"],
    "fields": {"weight": "weight"},
    "segments": {"site": "site"},
    "join": {"horizon": "1d", "default_answer": 0},
    "objectives": [{"class": 1, "at_least": 0.8}, {"metric": "accuracy", "max_drop": 0.3}],
    "examples": True,
    "models": {"tags": {"multilabel": True, "objectives": []}},
}


def fill(engine):
    """The same things once before the snapshot and once after it, in the journal."""
    for part in ("snapshot", "journal"):
        engine.send(*[pair(1, 0, score=0.25, site="eu")] * 60, pair(0, 0, weight=2.5), b"bad", None)
        if part == "snapshot":
            engine.save()
        engine.send(pair(["a", "b"], ["b"], model="tags"), pair(1, 1, id=part, score=0.75))
        engine.wait(2 * MINUTE).send({"id": part, "answer": 0})
        if part == "snapshot":
            engine.save(whole=False)
    engine.send({"id": "waits", "prediction": 1, "site": "us"}, {"id": "early", "answer": 1})
    moves = [Move("kafka:events:0", None, Position(7, "id"))]
    engine.store.commit(Commit(moves, receipts=[(b"key", engine.now, b"reply")]))
    return engine


if __name__ == "__main__":
    path = ROOT / "tests" / "unit" / "state" / "formats" / f"{schema.FORMAT}.db"
    assert schema.FORMAT > RELEASED, "A released format's file must never be written again."
    path.unlink(missing_ok=True)
    with closing(SqliteStore(path)) as store:
        fill(Engine(store, **CONFIG))
    path.with_suffix(".db.lock").unlink(missing_ok=True)
