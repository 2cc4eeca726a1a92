"""The examples that are kept of one model."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter

from recalld.analysis.objectives.trials import Subject
from recalld.analysis.objectives.verdicts import Breach
from recalld.config.model import Model
from recalld.config.values import DAY, EVER
from recalld.counts.context import Context
from recalld.counts.examples import KEPT, KEPT_TIES, Example

LONGEST = 30 * DAY
_MOST = 20_000
_MOST_IF_SHORT = 5 * KEPT
_EXAMPLE_BYTES = 500
_TIME = attrgetter("time")


def subjects_of(settings: Model, example: Example) -> Iterator[Subject]:
    """The objectives that count it as a miss."""
    names = example.names
    if names.versus or example.tied:
        return
    true, predicted = map(settings.classes_in, (names.answer, names.prediction))
    missed = {
        "recall": true - predicted,
        "precision": predicted - true,
        "f1": true ^ predicted,
        "coverage": set(),
    }
    for goal in settings.objectives:
        value = dict(names.segments).get(goal.segment, "") if goal.segment else ""
        for class_ in missed.get(goal.metric, ("",)):
            yield Subject(names.model, goal.metric, class_, goal.kind, goal.segment or "", value)


def of_breach(examples: Sequence[Example], breach: Breach, until: int | None) -> list[Example]:
    """The newest of those, in order of time, that lie in it."""
    return [e for e in examples if breach.onset <= e.time < (until or EVER)][-KEPT:]


class Mistakes:
    """The wrong predictions that are kept of one model, to show beside a breach."""

    def __init__(self, model: str, context: Context, kept: list[Example]) -> None:
        self.kept = kept
        """It is replaced, and never changed."""
        self._model = model
        self._context = context
        self._settings = context.settings(model)
        self._grown = bool(kept)

    def add(self, examples: list[Example]) -> None:
        if not examples:
            return
        kept: dict[Hashable, Example] = {}
        for at, each in enumerate(self.kept + examples):
            key = (each.id or at, each.time, each.names.versus, each.names.answer)
            if each.retracted:
                kept.pop(key, None)
            else:
                kept[key if each.id and self._settings.join else at] = each
        self.kept = list(kept.values())
        self._grown = True

    def trim(self, now: int, breaches: Sequence[Breach]) -> bool:
        """Returns whether any went."""
        before = len(self.kept)
        since = now - LONGEST
        young = [each for each in self.kept if each.time >= since and self._settings.examples]
        self.kept = self._chosen(sorted(young, key=_TIME), breaches) if self._grown else young
        self._grown = False
        if self.kept and self._context.is_short_of_memory(self._model):
            self.kept = self.kept[-_MOST_IF_SHORT:]
        return len(self.kept) < before

    def size(self) -> int:
        return _EXAMPLE_BYTES * len(self.kept)

    def shown(self) -> list[Example]:
        return self.kept if self._settings.examples else []

    def _chosen(self, examples: list[Example], breaches: Sequence[Breach]) -> list[Example]:
        groups = defaultdict[Hashable, list[Example]](list)
        for each in examples:
            names = each.names
            side = names.versus and (names.versus[0], names.answer == names.prediction)
            groups[side, each.tied].append(each)
            for subject in set(subjects_of(self._settings, each)):
                groups[subject].append(each)
        wanted = {id(each) for group in groups.values() for each in group[-KEPT:]}
        wanted.update(map(id, groups[None, True][-KEPT_TIES:]))
        for breach in breaches:
            wanted.update(map(id, of_breach(groups[breach.subject], breach, breach.over)))
        return [each for each in examples if id(each) in wanted][-_MOST:]
