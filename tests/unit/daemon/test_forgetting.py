"""Forgetting on a running daemon, which other replicas follow."""

from contextlib import closing

import pytest

from recalld.config.values import DAY, MINUTE
from recalld.state.store.opening import open_store
from tests.support.engine import Engine, pair, said, told

CONFIG = {
    "join": {"horizon": "1d"},
    "objectives": [{"class": 1, "max_drop": 0.1}],
    "windows": ["1h", "last9"],
}


@pytest.fixture(params=["alone", "replicas"])
def both(request):
    """The one that is told to forget, and one that follows."""
    if request.param == "alone":
        yield [Engine(**CONFIG)] * 2
        return
    url = request.getfixturevalue("postgres").database()
    with closing(open_store(url)) as one, closing(open_store(url)) as other:
        yield Engine(one, **CONFIG), Engine(other, **CONFIG)


def minutes(both, count, recall):
    for _ in range(count):
        both[0].send(*(pair(1, n < recall, model=m) for n in range(100) for m in "ab"))
        for engine in set(both):
            engine.wait(MINUTE)


@pytest.mark.slow
@pytest.mark.parametrize("saved", [False, True])
def test_a_forgotten_model_starts_anew_and_its_old_halves_change_nothing(both, saved):
    one, other = both
    one.send(*(said(n, 1, model=m) for n in range(3) for m in "ab"), told(0, 1))
    minutes(both, 2, 90)
    if saved:
        one.save()
    one.loop.forget(["a"], False)
    other.save(whole=False)  # of what it held before it has heard
    assert other.wait(0).view().models == ["b"] and other.restart().view().models == ["b"]
    other.send(told(0, 0, timestamp=other.now + 1), told(1, 1), pair(0, 0, model="a"))
    for engine in (one.wait(0), other.save().restart(), one.wait(2 * DAY).restart()):
        metrics = engine.metrics()
        assert metrics.cells(model="a") == {("0", "0"): 1} and metrics("samples", model="b") == 202
        assert [row["samples"] for row in engine.history("a")] == [1]
    assert metrics.sum("pending") == metrics("limit_used", limit="waiting") == 0


@pytest.mark.slow
def test_a_lower_level_is_accepted_as_the_new_normal(both):
    one, other = both
    minutes(both, 5, 90)
    one.save()
    minutes(both, 5, 50)
    one.loop.forget(["a"], True)
    minutes(both, 8, 50)
    for engine in (one, other, other.restart(), one.save().restart()):
        metrics = engine.metrics()
        assert [metrics("objective_breached", model=m) for m in "ab"] == [0, 1]
        assert (metrics("objective", model="a"), metrics("samples", model="a")) == (0.4, 1800)
