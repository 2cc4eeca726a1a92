"""The scoreboard at one moment. It is read at leisure, while the loop goes on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from recalld.config.settings import Config
from recalld.counting import keys
from recalld.counting.index import Slots
from recalld.counting.keys import WHOLE_MODEL, Scope
from recalld.counting.tally import Note
from recalld.counting.windows import Slices
from recalld.objectives.verdicts import Verdict
from recalld.scores.estimates import ESTIMATE_BINS, calibration, expected_outcomes
from recalld.scores.histogram import BINS, Scored, Side
from recalld.scores.matrix import Amount, Floats, Ints, Matrix
from recalld.scores.scorecard import Scorecard

_NO_SLOTS = Slots([], {family: np.zeros((0, 3), int) for family in (keys.CELL, keys.MEMBER)}, {})


@dataclass
class View:
    config: Config
    now: int
    slots: dict[str, dict[Scope, Slots]]
    sums: dict[str, Floats]
    """By window."""
    totals: Floats
    """Like `all`, but without corrections."""
    slices: dict[str, Slices]
    ledger: dict[tuple[str, ...], float]
    newest: dict[tuple[str, str], int]
    notes: list[Note]
    verdicts: list[Verdict]
    limits_used: dict[str, int]
    _chances: dict[str, Floats | None] = field(default_factory=dict)

    @property
    def models(self) -> list[str]:
        return sorted({*self.slots, *(model for model, _ in self.newest if model)})

    def classes(self, model: str) -> list[str]:
        """Those that have ever been counted."""
        return [name for name in self._slots(model, WHOLE_MODEL).names if name]

    def segments(self, model: str) -> list[Scope]:
        wanted = self.config.model(model).segments
        return sorted(scope for scope in self.slots.get(model, ()) if scope[0] in wanted)

    def counters(self, name: str) -> dict[tuple[str, ...], float]:
        """One counter of the ledger, by its label values."""
        return {key[1:]: value for key, value in self.ledger.items() if key[0] == name}

    def card(self, model: str, window: str, scope: Scope = WHOLE_MODEL) -> Scorecard:
        settings, sums = self.config.model(model), self.sums[window]
        slots = self._slots(model, scope)
        matrix = self._matrix(model, slots, sums.__getitem__)
        classes = {*self.classes(model), settings.positive_class}
        one_against_rest = settings.positive and settings.positive_class in slots.names
        if not slots.blocks or settings.multilabel or (len(classes) > 2 and not one_against_rest):
            return Scorecard(settings, matrix)
        scored = self._scored(model, scope, keys.SCORES, sums)
        chances = self._calibration(model) if len(classes) <= 2 else None
        if chances is None:
            return Scorecard(settings, matrix, scored)
        said = [self._block(model, scope, keys.SAID, s, sums, ESTIMATE_BINS) for s in "01"]
        return Scorecard(settings, matrix, scored, expected_outcomes(chances, *said))

    def counted(self, model: str) -> Matrix:
        """Every pair as it was first counted."""
        return self._matrix(model, self._slots(model, WHOLE_MODEL), self.totals.__getitem__)

    def trend(self, model: str, window: str) -> Iterator[tuple[int, Scorecard]]:
        """The scores of each slice of a time window."""
        slots = self._slots(model, WHOLE_MODEL)
        for start, (held, values) in self.slices[window].items():

            def read(wanted: Ints, held: Ints = held, values: Floats = values) -> Floats:
                at = held.searchsorted(wanted).clip(max=len(held) - 1)
                return np.where(held[at] == wanted, values[at], 0)

            if len(held):
                yield start, Scorecard(self.config.model(model), self._matrix(model, slots, read))

    def _slots(self, model: str, scope: Scope) -> Slots:
        return self.slots.get(model, {}).get(scope, _NO_SLOTS)

    def _matrix(self, model: str, slots: Slots, read: Callable[[Ints], Floats]) -> Matrix:
        multilabel = self.config.model(model).multilabel
        cells = slots.cells[keys.MEMBER if multilabel else keys.CELL]
        amounts = _amounts(cells[:, 0], read)
        used = amounts[:, 0] > 0
        cells, amounts = cells[used], amounts[used]
        if multilabel:
            sides = [side for side in "01" if (keys.MATCH, side, "") in slots.blocks]
            pairs = _amounts(np.array([slots.blocks[keys.MATCH, s, ""] for s in sides], int), read)
            right = np.array([side == keys.YES for side in sides], bool)
        else:
            pairs, right = amounts, cells[:, 1] == cells[:, 2]
        sums = pairs.sum(axis=0), pairs[right].sum(axis=0)
        whole, correct = Amount(*sums[0].tolist()), float(sums[1][1])
        answers, predictions, weights, squares = *cells.T[1:], *amounts.T[1:]
        return Matrix(
            slots.names, answers, predictions, weights, squares, whole, correct, multilabel
        )

    def _scored(self, model: str, scope: Scope, family: str, sums: Floats) -> Scored | None:
        width = keys.HISTOGRAM + (BINS if scope == WHOLE_MODEL else keys.SEGMENT_BINS)
        sides = []
        for side in "01":
            block = self._block(model, scope, family, side, sums, width)
            block *= block[keys.PAIRS] > 0
            parts = np.split(block, [keys.BUCKET_WEIGHTS, keys.BUCKET_SCORES, keys.HISTOGRAM])
            sides.append(Side(*parts[0].tolist(), *parts[1:]))
        return Scored(*sides) if any(side.pairs for side in sides) else None

    def _block(
        self, model: str, scope: Scope, family: str, side: str, sums: Floats, width: int
    ) -> Floats:
        positive = self.config.model(model).positive_class
        slot = self._slots(model, scope).blocks.get((family, side, positive))
        return np.zeros(width) if slot is None else sums[slot : slot + width].clip(min=0)

    def _calibration(self, model: str) -> Floats | None:
        if model not in self._chances:
            # Reported answers come early and default ones late, so only settled pairs are fair.
            family = keys.SETTLED_SCORES if self.config.model(model).default_answer else keys.SCORES
            answered = self._scored(model, WHOLE_MODEL, family, self.sums["all"])
            self._chances[model] = calibration(answered) if answered else None
        return self._chances[model]


def _amounts(slots: Ints, read: Callable[[Ints], Floats]) -> Floats:
    """For each block of counts: its pairs, their weight, and their squared weights."""
    block = read(slots[:, None] + np.arange(4))
    plain, weighted = block[:, :1], block[:, keys.WEIGHTED_PAIRS :]
    amounts: Floats = plain + weighted.clip(min=0) * (weighted[:, :1] > 0)
    return amounts
