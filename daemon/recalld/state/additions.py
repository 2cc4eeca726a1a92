"""Splits some tallies by model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from recalld.arrays import Numbering, distinct, runs
from recalld.counting.addresses import Parts
from recalld.counting.keys import Scope
from recalld.counting.kind import Addition, Amounts
from recalld.counting.last_pairs import by_model
from recalld.counting.tally import Tally


def additions_of(tallies: Sequence[Tally], parts: Parts) -> Iterator[tuple[str, Addition]]:
    additions = defaultdict[str, Addition](Addition)
    for tally in tallies:
        if tally.tail:
            for model, tail in by_model(tally.tail):
                additions[model].tails.append(tail)
        for example in tally.examples:
            additions[example.names.model].examples.append(example)
    for model, amounts in _amounts([tally for tally in tallies if tally.counts], parts):
        addition = additions.pop(model, Addition())
        addition.amounts = amounts
        yield model, addition
    yield from additions.items()


def _amounts(tallies: list[Tally], parts: Parts) -> Iterator[tuple[str, Amounts]]:
    if not tallies:
        return
    scopes, models, columns = Numbering[Scope](), Numbering[str](), []
    for tally in tallies:
        counts = tally.counts
        assert counts
        scope = scopes.of(counts.scopes).astype(np.int32)[counts.scope]
        part = parts.number(counts.parts).astype(np.int32)[counts.part]
        epoch = counts.epochs(tally.epoch)
        columns.append(
            (scope, part, counts.offset, counts.time, counts.value, epoch, counts.amends > 0)
        )
    scope, part, offset, time, value, epoch, amends = (
        each[0] if len(each) == 1 else np.concatenate(each) for each in zip(*columns, strict=True)
    )
    listed = list(scopes)
    model = models.of(each.model for each in listed).astype(np.min_scalar_type(len(models)))[scope]
    order, names = np.argsort(model, kind="stable"), list(models)
    for number, span in runs(model[order].astype(np.int32)):
        rows = order[span]
        used, own = distinct(scope[rows].astype(np.int64))
        whole = part[rows].astype(np.int64), offset[rows].astype(np.int64), time[rows]
        yield (
            names[number],
            Amounts(
                [listed[at] for at in used.tolist()],
                own,
                *whole,
                value[rows],
                epoch[rows],
                amends[rows],
            ),
        )
