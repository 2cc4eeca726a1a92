"""Which team each model belongs to, for the limits that teams share."""

from collections.abc import Sequence
from math import ceil
from zlib import crc32

from recalld.config.patterns import covers, fixed_start
from recalld.names import is_pattern

NO_TEAM = ""
_MOST_REMEMBERED = 50_000


class Teams:
    """Each claim is a team's name and its patterns. The first that covers a model has it."""

    def __init__(self, claims: Sequence[tuple[str, Sequence[str]]]) -> None:
        # A team's mark is stored with each id that waits, so it is short.
        self._marks = {
            pattern: f"{crc32(name.encode(errors='replace')):x}"
            for name, patterns in reversed(claims)
            for pattern in patterns
        }
        self._wild = [(fixed_start(p), p) for _, own in claims for p in own if is_pattern(p)]
        self._found: dict[str, str] = {}
        self.count = len({self.of(pattern) for pattern in self._marks})

    def of(self, model: str) -> str:
        """Of a name, or of a pattern."""
        if not self._marks:
            return NO_TEAM
        if (team := self._found.get(model)) is None:
            if len(self._found) > _MOST_REMEMBERED:
                self._found = {}
            near = (each for start, each in self._wild if model.startswith(start))
            pattern = next((each for each in near if covers(each, model)), model)
            team = self._found[model] = self._marks.get(pattern, NO_TEAM)
        return team

    def share(self, limit: int) -> int:
        """What a team may always take. Models of no team have one share between them."""
        return ceil(limit / max(1, self.count))

    def refuse(self, limit: int, by_all: float, by_team: float) -> bool:
        """Whether this use, counting what is asked for, is too much."""
        return by_all > limit and by_team > self.share(limit)
