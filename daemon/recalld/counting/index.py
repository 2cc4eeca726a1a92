"""Gives each key its slots in the vectors of sums."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from recalld.counting import keys
from recalld.counting.keys import Key, Scope
from recalld.parsing.known_names import KnownNames
from recalld.scores.matrix import Ints


@dataclass(frozen=True)
class Slots:
    """Where one model, or one segment value of it, keeps its numbers."""

    names: Sequence[str]
    cells: dict[str, Ints]
    """For CELL and MEMBER: rows of a slot, and the places in `names` of its two classes."""
    blocks: dict[tuple[str, str, str], int]
    """For the other families: a slot by the key's last three parts."""


@dataclass
class _Growing:
    names: dict[str, int] = field(default_factory=dict)
    cells: dict[str, list[int]] = field(default_factory=lambda: {keys.CELL: [], keys.MEMBER: []})
    blocks: dict[tuple[str, str, str], int] = field(default_factory=dict)
    frozen: Slots | None = None


class Index(dict[Key, int]):
    """Looking a new key up adds it. Slots never move."""

    def __init__(self, known_names: KnownNames) -> None:
        self.size = 0
        self._known_names = known_names
        self._models: dict[str, dict[Scope, _Growing]] = {}

    def __missing__(self, key: Key) -> int:
        model, segment, value, family, first, second = key
        self[key] = slot = self.size
        self.size += keys.width(key)
        scopes = self._models.setdefault(model, {})
        if (scope := scopes.get((segment, value))) is None:
            scope = scopes[segment, value] = _Growing()
            self._known_names.know_model(model)
            if segment:
                self._known_names.know_value(model, segment, value)
        scope.frozen = None
        if family in scope.cells:
            for name in (first, second):
                if name not in scope.names:
                    scope.names[name] = len(scope.names)
                    if name:
                        self._known_names.know_class(model, name)
            scope.cells[family] += slot, scope.names[first], scope.names[second]
        else:
            scope.blocks[family, first, second] = slot
        return slot

    def slots(self, wanted: list[Key]) -> Ints:
        return np.fromiter(map(self.__getitem__, wanted), np.int64, len(wanted))

    def frozen(self) -> dict[str, dict[Scope, Slots]]:
        return {
            model: {scope: _freeze(growing) for scope, growing in scopes.items()}
            for model, scopes in self._models.items()
        }


def _freeze(scope: _Growing) -> Slots:
    if scope.frozen is None:
        cells = {family: np.array(flat, int).reshape(-1, 3) for family, flat in scope.cells.items()}
        scope.frozen = Slots(list(scope.names), cells, dict(scope.blocks))
    return scope.frozen
