"""Which of a model's breaches are one drop, so that only the first of them raises an alert."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from recalld.analysis.objectives.subjects import Subject, pages
from recalld.analysis.objectives.verdicts import Breach

_EVER = 2**62


@dataclass
class Incident:
    lead: Breach
    end: int
    """When the last of its breaches ended."""


def open_incidents(
    breaches: Sequence[Breach], routing: Callable[[Subject], Hashable]
) -> list[Breach]:
    """The breach that leads each. It may itself have ended.

    A breach joins an incident that is open, that its own drop may be as old as, and that has
    reached those whom it would. `routing` gives an objective's own labels.
    """
    incidents: list[Incident] = []
    for breach in sorted(breaches, key=lambda b: (b.start, not pages(b.subject), b.subject)):
        # An onset is unsure by about as long as the drop took to find.
        earliest, own = 2 * breach.onset - breach.start, routing(breach.subject)
        incidents = [each for each in incidents if each.end > breach.start]
        for incident in incidents:
            lead = incident.lead
            reached = pages(lead.subject) >= pages(breach.subject) and routing(lead.subject) == own
            if reached and earliest <= lead.start:
                incident.end = max(incident.end, breach.end or _EVER)
                break
        else:
            incidents.append(Incident(breach, breach.end or _EVER))
    return [each.lead for each in incidents if each.end == _EVER]
