import random
from itertools import chain
from unittest.mock import patch

import pytest

from recalld.config.values import DAY, MINUTE
from recalld.daemon import batches
from recalld.join import first_answers
from recalld.join.matcher import Matcher
from tests.support.engine import NOW, Engine, said, told

CONFIGS = [
    {"join": {"horizon": "1h"}},
    {"join": {"horizon": "1h", "time": "prediction", "default_answer": "0"}},
    {
        "join": {"horizon": "1h"},
        "classes": ["0", "1"],
        "segments": {"r": "region"},
        "examples": True,
    },
    {"join": {"horizon": "1h"}, "fields": {"weight": "weight", "withheld": "withheld"}},
]


def half(rng, now):
    name, value = rng.randrange(150), rng.choice("00001112")
    more = {"timestamp": now - rng.randrange(90) * MINUTE} if rng.random() < 0.8 else {}
    more |= {"weight": rng.choice([0.5, 3])} if rng.random() < 0.2 else {}
    if rng.random() < 0.5:
        return told(name, value, model=rng.choice([None, None, "a", "b"]), **more)
    more |= {"score": rng.randrange(100) / 100} if rng.random() < 0.7 else {}
    more |= {"withheld": True} if rng.random() < 0.05 else {}
    return said(name, value, model=rng.choice("aaab"), region=rng.choice("ns"), **more)


def listed(events):
    columns = ("time", "score", "weight", "role", "ref", "epoch", "delay", "name", "chances")
    names = map(events.combinations.__getitem__, events.code)
    return list(map(repr, zip(names, *map(events.column, columns), strict=True)))


def states(seed, config):
    """After each batch: what is stored, what was handed on to be counted, and the series."""
    rng, engine, found = random.Random(seed), Engine(windows=["1h", "last7"], **config), []
    for pause in [10 * MINUTE] * 8 + [DAY]:
        with patch.object(batches, "count_batch", wraps=batches.count_batch) as count:
            engine.send(*(half(rng, engine.now) for _ in range(60)))
        entries = [row for page in engine.store.pages("entries") for row in page]
        samples = chain.from_iterable(engine.metrics().by_name.values())
        series = {(s.name, *sorted(s.labels.items())): s.value for s in samples}
        del series["recalld_limit_used", ("limit", "memory")]
        found.append((entries, listed(count.call_args_list[0].args[0]), series))
        engine.wait(pause)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("seed", range(4))
def test_a_batch_at_once_stores_and_counts_what_one_by_one_does(seed, config):
    at_once = states(seed, config)
    with patch.object(first_answers, "_waiting_in", lambda entry: None):
        one_by_one = states(seed, config)
    for (entries, events, series), wanted in zip(at_once, one_by_one, strict=True):
        assert (entries, events) == wanted[:2]
        assert series == pytest.approx(wanted[2], nan_ok=True)


def test_first_answers_need_no_search():
    engine = Engine(join={}).send(*(said(n, 1) for n in range(50)))
    with patch.object(Matcher, "answer", side_effect=AssertionError):
        engine.send(*(told(n, n % 2) for n in range(50)))
    assert engine.metrics().cells() == {("0", "1"): 25, ("1", "1"): 25}


def test_the_last_pairs_are_those_read_last_whichever_way_they_were_joined():
    engine = Engine(join={}, windows=["last2"]).send(*(said(n, n, timestamp=NOW) for n in "abcd"))
    engine.send(told("a", "a"), told("a", "a"), told("b", "b"), told("c", "c"), told("c", "c"))
    assert engine.metrics().cells("last2") == {("b", "b"): 1, ("c", "c"): 1}
