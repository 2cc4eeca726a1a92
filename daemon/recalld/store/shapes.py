"""What a snapshot is made of. These are stored, so a change to one needs a format version."""

from dataclasses import dataclass, field

from recalld.counting.examples import Example
from recalld.counting.plan import Plan
from recalld.counting.sums import StoredSums
from recalld.counting.tally import Tally
from recalld.events.event import Events
from recalld.objectives.verdicts import StoredWatch


@dataclass
class Head:
    """All but the models' own counts."""

    plan: Plan = field(default_factory=Plan)
    rest: Tally = field(default_factory=Tally)


@dataclass
class StoredModel:
    """A field for each kind of count."""

    sums: StoredSums | None = None
    last_pairs: Events | None = None
    objectives: list[StoredWatch] | None = None
    examples: list[Example] | None = None
