"""`limits.waiting`, of which each team has its share."""

from collections import Counter
from collections.abc import Mapping

from recalld.config.settings import Config
from recalld.config.teams import NO_TEAM
from recalld.errors import Refusal
from recalld.ingest.event import Events
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.records import Uncounted


def teams_of(events: Events, config: Config) -> list[str]:
    """An answer that names no model is of the team whose token posted it."""
    teams = config.teams
    if not teams.count:
        return [NO_TEAM] * len(events)
    models = (events.combinations[code].model for code in events.code.tolist())
    rows = zip(models, events.column("serves").tolist(), strict=True)
    return [teams.of(model or (serves[0] if serves else "")) for model, serves in rows]


def note_ids(ledger: Ledger, by_team: Mapping[str, int], sign: int) -> None:
    """The line that is about nothing holds the sum."""
    ledger.add(Stat.STORED_IDS, amount=sign * sum(by_team.values()))
    for team in filter(None, by_team):
        ledger.add(Stat.STORED_IDS, about=team, amount=sign * by_team[team])


def past_the_limit(
    events: Events, keys: list[bytes], stored: Mapping[bytes, bytes], so_far: Ledger, config: Config
) -> Uncounted:
    """Refuse the records that bring a new id when there is no room."""
    most, total = config.limits.waiting, int(so_far.of(Stat.STORED_IDS))
    if total + len(keys) <= most:
        return {}
    refusal = Refusal(
        "too_many_waiting",
        f"`limits.waiting` ({most:,}) ids are stored already. Raise it, or shorten `join.horizon`.",
    )
    taken = Counter({team: int(n) for team, n in so_far.by_about(Stat.STORED_IDS).items() if team})
    taken[NO_TEAM] = total - taken.total()
    by_record: dict[int, tuple[str, set[bytes]]] = {}
    origins = events.column("origin").tolist()
    for key, origin, team in zip(keys, origins, teams_of(events, config), strict=True):
        by_record.setdefault(origin, (team, set()))[1].add(key)
    known, refused = set(stored), Uncounted()
    for origin, (team, own) in sorted(by_record.items()):
        new = own - known
        if new and config.teams.refuse(most, total + len(new), taken[team] + len(new)):
            refused[origin] = refusal
        else:
            total, taken[team] = total + len(new), taken[team] + len(new)
            known |= new
    return refused
