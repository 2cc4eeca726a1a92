"""Shows how records are read, one at a time."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from recalld.config.settings import Config
from recalld.events.event import Events
from recalld.events.records import Records, Row
from recalld.names import show
from recalld.parsing.fields import fold
from recalld.parsing.known_names import KnownNames
from recalld.parsing.parser import Parser
from recalld.parsing.times import iso
from recalld.reports.terminal import text

_HINTS = {
    "answer": ("truth", "true", "actual", "outcome", "verdict", "gold", "expected", "label"),
    "prediction": ("pred", "guess", "output", "decision", "class", "result"),
    "score": ("score", "prob", "confidence"),
    "timestamp": ("time", "date", "_at", "ts"),
    "id": ("_id", "uuid"),
}


def peek(config: Config, batch: Sequence[Records], most: int, now: int) -> tuple[list[Text], int]:
    """The lines to show for the first `most` of each Records, and how many can be counted."""
    parser, lines, unread, good = Parser(config, KnownNames(config)), [], list[Row](), 0
    for records in batch:
        records.values = records.values[:most]
        if not records.values:
            continue
        parsed = parser.read([records], now)
        rows, _ = parser.layout(records.topic).read(records, {})
        for at, row in enumerate(rows.dicts):
            sent = (
                json.dumps(row, default=str, ensure_ascii=False)
                if row
                else show(records.values[at])
            )
            lines.append(text(records.place(at), "bold") + text(f"  {sent[:200]}", "dim"))
            if at not in parsed.uncounted:
                events = parsed.events.take(parsed.events.column("origin") == at)
                lines += [text(f"  {line}", "green") for line in _events(events)]
                good += 1
            elif refusal := parsed.uncounted[at]:
                lines.append(text(f"  refused ({refusal.reason}): {refusal}", "red"))
                unread += [row] * (refusal.reason == "missing_field")
            else:
                lines.append(text("  passed over: it carries no event"))
    if unread and not good:
        lines += map(text, ("", *_suggestion(unread)))
    return lines, good


def _events(events: Events) -> Iterator[str]:
    for row in range(min(len(events), 10)):
        names = events.combinations[events.code[row]]
        facts: dict[str, Any] = {"model": names.model or None, "answer": names.answer}
        facts |= {"prediction": names.prediction, **dict(names.segments)}
        facts["id"] = (events.column("id")[row] or "").replace("\0", " row ") or None
        facts |= {name: float(events.column(name)[row]) for name in ("score", "weight")}
        told = [f"{name} {show(v)}" for name, v in facts.items() if v is not None and v == v]
        timed = "" if events.column("timed")[row] else " (when read)"
        yield ", ".join([*told, f"time {iso(int(events.time[row]))}{timed}"])
    if len(events) > 10:
        yield f"and {len(events) - 10} more rows"


def _suggestion(rows: list[Row]) -> Iterator[str]:
    paths = list(dict.fromkeys(path for row in rows for path in _paths(row, "", 5)))
    yield f"These records have: {', '.join(paths[:40])}"
    guesses: dict[str, str] = {}
    for field in ("score", "timestamp", "id", "prediction", "answer"):
        fitting = (p for hint in _HINTS[field] for p in paths if _fits(hint, fold(p)))
        if guess := next((path for path in fitting if path not in guesses.values()), None):
            guesses[field] = guess
    yield "Try this in the config:"
    yield "fields:"
    for field in _HINTS:
        if field in guesses:
            yield f"  {field}: {json.dumps(guesses[field], ensure_ascii=False)}"
        elif field in ("answer", "prediction"):
            yield f"  # {field}: one of the paths above"


def _fits(hint: str, path: str) -> bool:
    return path.endswith(hint) if hint in ("ts", "_at", "_id") else hint in path


def _paths(value: object, path: str, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            if not str(key).startswith("_"):
                yield from _paths(inner, f"{path}.{key}" if path else str(key), depth - 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict) and depth:
        yield from _paths(value[0], f"{path}[0]", depth - 1)
    else:
        yield path
