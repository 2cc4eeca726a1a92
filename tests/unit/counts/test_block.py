"""A block against a plain dictionary of sums."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recalld.arrays import sum_rows
from recalld.counts.block import NO_VALUE, Block, Stamps, merged
from recalld.counts.keys import Family, Measure
from recalld.serve.exporter.text import compressed
from recalld.state.store import shards
from recalld.state.store.codec import pack, unpack

VALUES = [("", ""), ("site", "a"), ("site", "b"), ("app", "a")]
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["", "a", "ab", "b\0", "é", "𐀀"]),
        st.sampled_from([NO_VALUE, 0, 1]),
        st.sampled_from("xyz"),
        st.sampled_from([0, 1, 4000]),
        st.sampled_from([0, 5000, 2**45]),
        st.sampled_from([1.0, -1.0, 0.5, 2.0**40]),
        st.sampled_from([NO_VALUE, 2, 3]),
    ),
    min_size=1,
    max_size=60,
)


def block_of(rows):
    model, value, answer, offset, time, amount, segment = zip(*rows, strict=True)
    each = np.arange(len(rows))
    measures = [Measure(Family.CELL, name) for name in answer]
    columns = each, np.array(value), each, np.array(offset), each, np.array(amount)
    stamps = Stamps.of(np.array(time), 1)
    return Block(list(model), VALUES, measures, stamps, *columns, [np.array(segment)])


def sums_in(block):
    scopes, scope = block.scopes()
    answers = (block.measures[at].answer for at in block.measure)
    keys = zip((scopes[at] for at in scope), answers, block.offset, block.time, strict=True)
    found = dict(zip(keys, block.amount, strict=True))
    assert len(found) == len(block)
    return found


def spread(block):
    return merged(block.spread_out())


@pytest.mark.slow
@given(st.lists(ROWS, min_size=1, max_size=4))
def test_blocks_add_up_whether_they_are_spread_before_or_after(batches):
    wanted = Counter()
    for model, value, answer, offset, time, amount, segment in (r for b in batches for r in b):
        for at in {value, segment} - {NO_VALUE}:
            wanted[(model, *VALUES[at]), answer, offset, time] += amount
    wanted = {key: amount for key, amount in wanted.items() if amount}
    blocks = [unpack(pack(merged([block_of(rows)])), Block) for rows in batches]
    assert sums_in(spread(merged(blocks))) == sums_in(merged(map(spread, blocks))) == wanted
    some = spread(merged(blocks)).between("a", "b\0")
    assert sums_in(some) == {k: n for k, n in wanted.items() if k[0][0] in ("a", "ab", "b\0")}


@given(ROWS, st.integers(1, 20))
def test_each_row_goes_to_the_one_shard_whose_range_holds_it(rows, most):
    block = merged([block_of(rows).spread(of_segments=True)])
    shards.MOST_ROWS, usual = most, shards.MOST_ROWS
    try:
        firsts, pieces = zip(*shards.split(block, shards.ShardKey(True)), strict=True)
    finally:
        shards.MOST_ROWS = usual
    assert list(firsts) == sorted(set(firsts))
    found = []
    for first, end, own in zip(firsts, [*firsts[1:], None], pieces, strict=True):
        shard = shards.Shard(first, end)
        assert sums_in(own) == sums_in(shard.own(block.of_models(shard.may_hold)))
        found += sums_in(own)
    assert sorted(found) == sorted(sums_in(block))


def test_keys_that_are_too_wide_for_one_number_are_summed_all_the_same():
    rng = np.random.default_rng(0)
    key = list(rng.choice([-1, 0, 2**40], size=(4, 500)))
    wanted = Counter(zip(*(column.tolist() for column in key), strict=True))
    rows, sums = sum_rows(key, np.ones(500))
    found = zip(zip(*(column[rows].tolist() for column in key), strict=True), sums, strict=True)
    assert list(found) == sorted(wanted.items())


def test_a_compressed_text_holds_no_more_memory_than_its_length():
    raw = bytes(2**20)
    tracemalloc.start()
    kept = [compressed(raw) for _ in range(20)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < sum(map(len, kept)) + 2**16
