"""Which of a model's breaches are one drop, so that only the first of them raises an alert."""

from collections.abc import Sequence
from dataclasses import dataclass

from recalld.analysis.objectives.subjects import Subject, goal_of, pages
from recalld.analysis.objectives.verdicts import Breach, Verdict
from recalld.config.model import Model

_EVER = 2**62


@dataclass
class Incident:
    breaches: list[Breach]
    """The first leads it, and may itself have ended."""

    @property
    def end(self) -> int:
        """When the last of its breaches ended."""
        return max(each.end or _EVER for each in self.breaches)

    @property
    def is_open(self) -> bool:
        return self.end == _EVER


def incidents_of(settings: Model, verdicts: Sequence[Verdict]) -> list[Incident]:
    """One model's, in order.

    A breach joins an incident that is open, that its own drop may be as old as, and that has
    reached those whom it would.
    """
    found, running = list[Incident](), list[tuple[Incident, int]]()
    breaches = (breach for verdict in verdicts for breach in verdict.breaches)
    for breach in sorted(breaches, key=lambda b: (b.start, not pages(b.subject), b.subject)):
        # An onset is unsure by about as long as the drop took to find.
        earliest, own = 2 * breach.onset - breach.start, own_labels(settings, breach.subject)
        running = [(each, end) for each, end in running if end > breach.start]
        for at, (incident, end) in enumerate(running):
            lead = incident.breaches[0]
            is_heard = pages(lead.subject) >= pages(breach.subject)
            if is_heard and own_labels(settings, lead.subject) == own and earliest <= lead.start:
                incident.breaches.append(breach)
                running[at] = incident, max(end, breach.end or _EVER)
                break
        else:
            found.append(Incident([breach]))
            running.append((found[-1], breach.end or _EVER))
    return found


def own_labels(settings: Model, subject: Subject) -> dict[str, str]:
    goal = goal_of(settings, subject)
    return dict(sorted(goal.labels.items())) if goal else {}
