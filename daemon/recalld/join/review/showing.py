"""What a reviewer sees of a pick. It is users' content, so it is only ever text."""

import json
import re
from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from recalld.config.model_parts import PLACEHOLDER, Review
from recalld.config.settings import Config
from recalld.ingest.parsing.fields import FieldFinder
from recalld.ingest.parsing.sheet import Parsed
from recalld.ingest.records import DictRows, Row
from recalld.wrappers import untagged

LONGEST_SHOWN = 4000
_LONGEST_LINK = 2000
_WEB_ADDRESS = re.compile(r"https?://[^\s/\x00-\x1f][^\s\x00-\x1f]*", re.IGNORECASE)


class Shown(Struct):
    """What a reviewer is shown of one pick. It is stored."""

    id: str
    show: dict[str, str | None] = {}
    link: str | None = None


def shown_of(config: Config, parsed: Parsed, model: str, name: str, origin: int) -> Shown:
    if not (review := config.model(model).review):
        return Shown(name)
    first, end = parsed.events.column("origin").searchsorted([origin, origin + 1])
    position = (
        parsed.events.column("id")[first:end].tolist().index(name) if end - first > 1 else None
    )
    return _shown(review, model, name, parsed.record(origin), position)


def _shown(review: Review, model: str, name: str, record: Row, position: int | None) -> Shown:
    """What is shown of a record. `position` is that of the pick's row, if it is a batch."""
    finder = FieldFinder(DictRows([record]), {})

    def text_at(paths: Sequence[str]) -> str | None:
        [value] = finder.at(paths) or [None]
        if position is not None and isinstance(value, list) and position < len(value):
            value = value[position]
        return _text(untagged(value))

    show = {key: text_at(paths) for key, paths in review.show.items()}
    known = show | {"id": name.partition("\0")[0], "model": model}

    def part(found: re.Match[str]) -> str:
        text = (known[found[1]] if found[1] in known else text_at([found[1]])) or ""
        return text if found[0] == review.link else quote(text, safe="")

    link = PLACEHOLDER.sub(part, review.link or "")
    return Shown(
        name, show, link if _WEB_ADDRESS.fullmatch(link) and len(link) <= _LONGEST_LINK else None
    )


def _text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | dict | bool):
        value = json.dumps(value, default=str, ensure_ascii=False)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text if len(text) <= LONGEST_SHOWN else text[: LONGEST_SHOWN - 1] + "\u2026"
    return text.encode(errors="replace").decode()
