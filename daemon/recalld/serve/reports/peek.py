"""Shows how records are read, one at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.text import Text

from recalld.config.settings import Config
from recalld.ingest.event import Events, unpack_probabilities
from recalld.ingest.parsing.known_names import KnownNames
from recalld.ingest.parsing.parser import Parser
from recalld.ingest.parsing.times import iso
from recalld.ingest.records import WRITTEN, Records
from recalld.names import counted, show, shown_id
from recalld.serve.reports.suggestions import suggestions
from recalld.serve.reports.terminal import text
from recalld.serve.reports.trials import Settings, Specimens

STUDIED = 200


def peek(
    config_with: Callable[[Settings], Config], batch: Sequence[Records], most: int, now: int
) -> tuple[list[Text], int]:
    """The lines to show for the first `most` of each Records, and how many can be counted."""
    config = config_with({})
    parser = Parser(config, KnownNames(config))
    lines = list[Text]()
    good = 0
    for records in batch:
        records.values = records.values[: max(most, STUDIED)]
        if not records.values:
            continue
        parsed = parser.read([records], now)
        rows, _ = parser.layout(records.topic).read(records, {})
        for at, row in enumerate(rows.dicts[:most]):
            row = {
                key: value
                for key, value in row.items()
                if not str(key).startswith((WRITTEN, "_preset_"))
            }
            sent = (
                json.dumps(row, default=str, ensure_ascii=False)
                if row
                else show(records.values[at])
            )
            lines.append(text(records.place(at), "bold") + text(f"  {sent[:200]}", "dim"))
            if at not in parsed.uncounted:
                events = parsed.events.take(parsed.events.column("origin") == at).with_segments()
                lines += [text(f"  {line}", "green") for line in _events(events)]
                good += 1
            elif refusal := parsed.uncounted[at]:
                lines.append(text(f"  refused ({refusal.reason}): {refusal}", "red"))
            else:
                lines.append(
                    text("  passed over: it carries no event, or `where` or an alias drops it")
                )
        if advice := list(suggestions(Specimens(records, config_with, now))):
            lines += map(text, ("", *advice))
    return lines, good


def _events(events: Events) -> Iterator[str]:
    for row in range(min(len(events), 10)):
        names = events.combinations[events.code[row]]
        facts: dict[str, Any] = {"model": names.model or None, "answer": names.answer}
        facts |= {"prediction": names.prediction, **dict(names.segments)}
        facts["reviewer"] = events.column("reviewer")[row]
        facts["id"] = shown_id(events.column("id")[row] or "") or None
        facts |= {name: float(events.column(name)[row]) for name in ("score", "weight")}
        parts = [f"{name} {show(v)}" for name, v in facts.items() if v is not None and v == v]
        if packed := events.column("chances")[row]:
            chances = unpack_probabilities(packed)
            some = f"probabilities for {chances.classes or len(chances.names)} classes"
            parts.append(some if chances.names else "no usable probabilities")
        timed = "" if events.column("timed")[row] else " (when read)"
        yield ", ".join([*parts, f"time {iso(int(events.time[row]))}{timed}"])
    if len(events) > 10:
        yield f"and {counted(len(events) - 10, 'more row')}"
