import random
import tracemalloc
from itertools import chain
from unittest.mock import patch

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recalld.compression import compressed
from recalld.config.values import HOUR, MINUTE
from recalld.counting import packing
from recalld.counting.packing import Packed
from recalld.counting.slices import Slices
from recalld.counting.table import Table
from recalld.store.codec import pack, unpack
from tests.support.engine import Engine, pair, said, told

CONFIG = {
    "join": {"horizon": "2h"},
    "windows": ["10m", "1h", "24h"],
    "segments": {"region": "region"},
    "fields": {"weight": "weight"},
    "retire_after": "25h",
    "models": {"new": {"baseline": "old"}},
}
SUMS = st.sampled_from([1, 2, 255, 256, -1, 0.5, 1 / 3, 1e15, -1e-300]) | st.floats(1e-9, 1e9)


@given(st.dictionaries(st.integers(0, 2**20), SUMS, min_size=1))
def test_a_packed_slice_gives_back_every_bit(sums):
    slots, values = map(np.array, zip(*sorted(sums.items()), strict=True))
    loose = Slices().plus(np.full(len(slots), 60_000), slots, values.astype(float))
    with patch.object(packing, "FEWEST_PACKED", 1):
        packed, left = Packed().taking(loose)
    back = unpack(pack(packed), Packed).with_loose(left)
    assert not len(left.slots)
    assert dict(zip(back.slots.tolist(), back.values.tolist(), strict=True)) == sums


def traffic(rng, now, regions):
    """Answers come late and are corrected, so amounts of both signs meet packed slices."""
    for _ in range(40):
        name, time = f"{now // (3 * HOUR)}-{rng.randrange(60)}", now - rng.randrange(70) * MINUTE
        if rng.random() < 0.4:
            yield told(name, rng.randrange(2), timestamp=time, weight=rng.choice([1, 0.5, 300]))
            continue
        for model in ("old", "new"):
            more = {"score": rng.randrange(65) / 64, "region": rng.choice(regions)}
            yield said(name, rng.randrange(2), model=model, timestamp=time, **more)


def readings(seed):
    rng, engine, found, most = random.Random(seed), Engine(**CONFIG), [], 0
    # The region `n` is retired in the long pauses, and comes back.
    steps = [(7 * MINUTE, "ns")] * 8 + [(14 * HOUR, "s")] * 3 + [(7 * MINUTE, "ns")] * 3
    for pause, regions in steps:
        engine.wait(pause).send(*traffic(rng, engine.now, regions)).wait(MINUTE)
        if rng.random() < 0.4:
            (engine.save() if rng.random() < 0.7 else engine).restart()
        samples = chain.from_iterable(engine.metrics().by_name.values())
        series = {(s.name, *sorted(s.labels.items())): s.value for s in samples}
        del series["recalld_limit_used", ("limit", "memory")]
        found.append((series, engine.detail("1h", "new")["trend"]))
        most = max(most, packed_slices(engine))
    return found, most


def packed_slices(engine):
    tables = (engine.view().table(model) for model in engine.view().models)
    return sum(len(each.slices) for table in tables for each in table.packed.values())


@pytest.mark.parametrize("seed", range(3))
def test_packing_changes_no_figure_through_corrections_retirement_and_restarts(seed):
    with patch.object(packing, "FEWEST_PACKED", 3):
        packed, many = readings(seed)
    with patch.object(packing, "FEWEST_PACKED", 2**30):
        loose, none = readings(seed)
    assert many > 20 and none == 0
    for (series, trend), (wanted, wanted_trend) in zip(packed, loose, strict=True):
        assert series == pytest.approx(wanted, nan_ok=True)
        assert trend == wanted_trend


def busy_day():
    rng, engine = random.Random(1), Engine(segments={"a": "a"}, windows=["24h"], threshold=0.5)
    for _ in range(12):
        events = (
            pair(rng.randrange(2), None, score=rng.random(), a=rng.randrange(20))
            for _ in range(1500)
        )
        engine.send(*events).wait(HOUR)
    return engine


def test_a_busy_window_takes_less_room_and_gives_it_back():
    engine = busy_day()
    packed = engine.metrics()("limit_used", limit="memory")
    with patch.object(packing, "FEWEST_PACKED", 2**30):
        assert packed < 0.75 * busy_day().metrics()("limit_used", limit="memory")
    assert packed_slices(engine) == 12
    assert packed_slices(engine.wait(25 * HOUR)) == 0


def test_a_table_that_was_stored_with_nothing_packed_opens():
    table = Table(all=np.array([3.0]))
    without = msgspec.defstruct("Without", [("all", np.ndarray)])
    assert unpack(pack(without(table.all)), Table).packed == {}


def test_a_compressed_text_holds_no_more_memory_than_its_length():
    raw = bytes(2**20)
    tracemalloc.start()
    kept = [compressed(raw) for _ in range(20)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < sum(map(len, kept)) + 2**16
