"""Turns `state rewind`'s targets into positions."""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing

from recalld.config.kafka import Kafka
from recalld.config.values import wall_clock
from recalld.errors import ConfigError, Failure
from recalld.ingest.parsing.times import EARLIEST_LIKELY, milliseconds
from recalld.ingest.records import Uncounted
from recalld.names import show
from recalld.sources.kafka.cluster import Cluster, place
from recalld.state.store.store import Move, Position


def rewinding(
    settings: Kafka, targets: Sequence[str], stored: Mapping[str, Position]
) -> list[Move]:
    """Later targets overrule earlier ones. A partition that none names goes to its first record."""
    with closing(Cluster(settings)) as cluster:
        survey = cluster.survey()
        if survey.problem:
            raise Failure(survey.problem)
        offsets = dict(survey.first)
        for target in targets:
            if named := re.fullmatch(r"([\w.-]+):([0-9]+):([0-9]+)", target):
                partition, offset = (named[1], int(named[2])), int(named[3])
                if partition in offsets:
                    first, end = survey.first[partition], survey.end[partition]
                    if not first <= offset <= end:
                        raise ConfigError(f"{target}: the partition has offsets {first} to {end}.")
                    offsets[partition] = offset
                    continue
            if target != "earliest":
                [moment] = milliseconds([target], Uncounted(), wall_clock())
                if not moment >= EARLIEST_LIKELY:
                    raise ConfigError(
                        f"{show(target)} is not `earliest`, a time, or TOPIC:PARTITION:OFFSET "
                        "of a topic that is read."
                    )
                found = cluster.offsets_at(offsets, int(moment))
                offsets = {p: at if at >= 0 else survey.end[p] for p, at in found.items()}
    return [
        Move(place(p), stored.get(place(p)), Position(offset, survey.topics[p[0]].id))
        for p, offset in sorted(offsets.items())
    ]
