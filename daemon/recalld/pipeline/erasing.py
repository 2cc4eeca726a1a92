"""Takes the halves of forgotten models out of the join."""

from collections import Counter
from collections.abc import Callable, Iterable

from recalld.events.ledger import Ledger
from recalld.join.entry import Answer, Prediction, decode, drop_halves, encode
from recalld.join.room import note_ids
from recalld.join.schedule import Changes


def without_halves(
    rows: Iterable[tuple[bytes, bytes]], is_gone: Callable[[Prediction | Answer], bool]
) -> tuple[Changes, Ledger]:
    changed, removed, by_team = [], [], Counter[str]()
    for key, was in sorted(rows):
        entry = decode(was)
        halves: list[Prediction | Answer] = [*entry.predictions, *entry.aside, *entry.answers]
        if not any(map(is_gone, halves)):
            continue
        drop_halves(entry, is_gone)
        if entry.predictions or entry.answers:
            changed.append((key, encode(entry), was))
        else:
            removed.append((key, was))
            by_team[entry.team] += 1
    note_ids(ledger := Ledger(), by_team, -1)
    return Changes((), changed, removed), ledger
