import random
from contextlib import closing, suppress

import pytest

from recalld.join.entry import Changes
from recalld.state.store import recent
from recalld.state.store.opening import open_store
from recalld.state.store.sqlite import SqliteStore
from recalld.state.store.store import Commit
from tests.support.engine import Engine, said, told


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(recent, "LARGE_BYTES", 0)
    monkeypatch.setattr(recent, "MOST_RECENT", 48)


@pytest.mark.slow
def test_the_two_tables_read_as_one_through_changes_and_rollbacks():
    rng, store, wanted = random.Random(1), SqliteStore(None), {}
    keys = [rng.randbytes(16) for _ in range(300)]
    for _ in range(200):
        some = {key: rng.randbytes(3) for key in rng.sample(keys, 20)}
        gone = [(key, b"") for key in list(some)[:4] if key in wanted and some.pop(key)]
        added = [(key, body) for key, body in some.items() if key not in wanted]
        changes = Changes(added, [(k, b, b"") for k, b in some.items() if k in wanted], gone)
        if rng.random() < 0.2:
            with suppress(KeyError), store.transaction():
                store.change_halves(changes)
                raise KeyError
        else:
            store.commit(Commit(halves=changes))
            wanted = {k: b for k, b in (wanted | some).items() if (k, b"") not in gone}
        assert store.halves(keys) == wanted
        assert sorted(row for page in store.pages("entries") for row in page) == sorted(
            wanted.items()
        )
    assert 0 < store.run("SELECT count(*) FROM recalld_recent").fetchone()[0] < len(wanted) / 2


def test_a_backup_and_forgetting_see_the_halves_of_both(cli):
    with closing(open_store("s.db")) as store:
        engine = Engine(store, join={})
        for model in ("kept", "junk"):
            engine.send(*(said(n, 1, model=model) for n in range(200)))
    assert cli("state", "forget", "junk", "--state", "s.db").status == 0
    assert cli("state", "backup", "copy.db", "--state", "s.db").status == 0
    with closing(open_store("copy.db")) as store:
        metrics = Engine(store, join={}).send(*(told(n, 1) for n in range(200))).metrics()
    assert metrics.sum("pairs_total") == metrics("pairs_total", model="kept") == 200
