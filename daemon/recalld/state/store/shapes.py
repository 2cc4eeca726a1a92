"""What a checkpoint stores beside the blocks. A change to one of these needs a format version."""

from dataclasses import dataclass, field

from recalld.analysis.objectives.verdicts import StoredDetector
from recalld.counts.delta import Delta
from recalld.counts.examples import Example
from recalld.counts.keys import Classes
from recalld.counts.plan import Plan
from recalld.counts.sample import Sample
from recalld.ingest.event import Events


@dataclass
class Head:
    """All that is about no one model."""

    plan: Plan = field(default_factory=Plan)
    rest: Delta = field(default_factory=Delta)


@dataclass
class StoredModel:
    classes: Classes = field(default_factory=Classes)
    newest: int = 0
    """The time of its newest count."""
    heard: list[tuple[tuple[str, str], int]] = field(default_factory=list)
    """Each segment and value, with the time of its latest event."""
    last_pairs: Events | None = None
    objectives: list[StoredDetector] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    sample: Sample = field(default_factory=Sample)
