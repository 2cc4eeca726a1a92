"""Squares the stored positions with what the cluster holds now."""

from collections.abc import Mapping, Set

from recalld.config.kafka import Kafka
from recalld.events.ledger import Ledger, Stat
from recalld.sources.kafka.client import Partition
from recalld.sources.kafka.cluster import Survey, place
from recalld.sources.source import Batch
from recalld.store.store import Move, Position


def repairs(
    settings: Kafka, assigned: Set[Partition], stored: Mapping[str, Position], survey: Survey
) -> tuple[Batch, list[str]]:
    """The moves to commit before reading, and what to tell the operator once they are.

    The survey must be newer than `stored`, or another replica's progress looks like truncation.
    """
    moves, ledger, messages = list[Move](), Ledger(), list[str]()

    def report(stat: Stat, topic: str, amount: int, message: str) -> None:
        ledger.add(stat, about=topic, amount=amount)
        messages.append(message)

    for partition, first in survey.first.items():
        topic, number = partition
        name, mark, end = f"{topic}[{number}]", survey.topics[topic].id, survey.end[partition]
        was, start = stored.get(place(partition)), first
        if was is None:
            # A partition that is added later holds only records sent since, so none is skipped.
            is_new = not any(known.startswith(f"kafka:{topic}:") for known in stored)
            start = end if is_new and settings.start == "latest" else first
        elif partition not in assigned:
            continue
        elif was.mark != mark and was.mark and mark:
            problem = f"{name}: the topic was deleted and made again. Reading it from its start."
            report(
                Stat.RESTARTED, topic, 1, f"{problem} Records left in the old one are not counted."
            )
        elif was.next < first:
            problem = (
                f"{name}: offsets {was.next} to {first - 1} were deleted before they were read"
            )
            report(Stat.LOST, topic, first - was.next, f"{problem}, and are not counted.")
        elif was.next > end:
            start = end
            problem = f"{name}: the log now ends at offset {end}, though {was.next} was reached."
            report(Stat.RESTARTED, topic, 1, f"{problem} Going on from its end.")
        elif was.mark == mark:
            continue
        else:
            start = was.next
        moves.append(Move(place(partition), was, Position(start, mark)))
    return Batch((), moves, ledger), messages
