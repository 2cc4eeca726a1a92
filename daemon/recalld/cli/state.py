"""`recalld state`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from recalld.analysis.query.counts import ALL
from recalld.cli import repairs
from recalld.cli.options import Brokers, ConfigPath, StateName, Topics, Url, Yes, configured
from recalld.config.values import wall_clock
from recalld.counts.keys import Scope
from recalld.daemon.forgetting import (
    StoredJournal,
    chosen,
    forget_offline,
    forgetting,
    start_over,
)
from recalld.daemon.replay import stored_view
from recalld.errors import ConfigError, Failure
from recalld.ingest.ledger import Stat
from recalld.ingest.parsing.times import iso
from recalld.names import counted
from recalld.serve.remote import ask
from recalld.serve.reports.terminal import amount, console, table
from recalld.state.store.codec import pack
from recalld.state.store.migration import copy
from recalld.state.store.opening import open_existing, open_store
from recalld.state.store.store import Commit

app = typer.Typer(no_args_is_help=True, help="Show, copy or change the stored counts.")
for _command in (repairs.replace, repairs.drop, repairs.erase):
    app.command()(_command)


@app.command()
def show(config: ConfigPath = None, state: StateName = None) -> None:
    """Print the models and positions. The daemon may be running."""
    settings = configured(config, state)
    screen = console()
    with stored_view(settings, wall_clock()) as (view, store):
        screen.print(f"{store.name}: format {store.format()}\n")
        pairs = dict[str, float]()
        models = []
        for scopes, cards in view.cards_in_groups(map(Scope, view.models), [ALL], scores=False):
            names = (each.model for each in scopes)
            pairs.update(zip(names, cards.matrices.whole.pairs.tolist(), strict=True))
        for model in view.models:
            waiting = view.ledger.of(Stat.PENDING, model, "prediction")
            last = max(view.newest.get((model, half), 0) for half in ("answer", "prediction"))
            models.append(
                (model, len(view.classes(model)), amount(pairs[model]), amount(waiting), iso(last))
            )
        screen.print(table(("model", "classes", "pairs", "waiting", "last event"), models), "")
        positions = [(place, at.next) for place, at in sorted(store.positions().items())]
        screen.print(table(("source", "next offset"), positions))


@app.command()
def backup(
    to: Annotated[Path, Argument(help="A new SQLite file.")],
    config: ConfigPath = None,
    state: StateName = None,
) -> None:
    """Copy one moment of the state to a SQLite file. The daemon may be running."""
    with (
        closing(open_existing(configured(config, state), "read")) as store,
        closing(open_store(str(to), "alone")) as target,
    ):
        copy(store, target)
        print(f"Copied {store.name} to {target.name}.")


@app.command()
def move(
    to: Annotated[str, Argument(help="An empty PostgreSQL database's URL, or a new SQLite file.")],
    config: ConfigPath = None,
    state: StateName = None,
) -> None:
    """Copy the state into another store, to go on from there. Stop the daemon first."""
    with (
        closing(open_existing(configured(config, state), "alone")) as store,
        closing(open_store(to, "alone")) as target,
    ):
        copy(store, target)
        print(f"Copied {store.name} to {target.name}. Point `state` there, and start recalld.")


@app.command()
def forget(
    patterns: Annotated[list[str], Argument(metavar="MODEL...", help="Names; * matches any text.")],
    config: ConfigPath = None,
    state: StateName = None,
    objectives: Annotated[
        bool, Option("--objectives", help="Keep the counts; reset only verdicts and baselines.")
    ] = False,
    url: Url = None,
) -> None:
    """Remove all that is stored of some models. Give --url, or stop the daemon first."""
    if url:
        asked = {"model": patterns, "objectives": objectives and "true"}
        names: list[str] = ask(url, "POST", "/v1/forget", asked)["models"]
    else:
        settings = configured(config, state)
        with closing(open_existing(settings, "alone")) as store:
            stored = StoredJournal.of(store)
            if not (names := chosen(stored.models, patterns)):
                raise Failure("No stored model has that name. `recalld state show` lists them.")
            if objectives:
                delta = forgetting(stored.plan, settings, names, True, wall_clock())
                store.commit(Commit(delta=pack(delta)))
            else:
                forget_offline(store, stored, names)
    models = counted(len(names), "model")
    print(f"Forgot the objectives of {models}." if objectives else f"Forgot {models}.")


@app.command()
def rewind(
    to: Annotated[
        list[str],
        Argument(metavar="TO...", help="earliest, an ISO 8601 time, or TOPIC:PARTITION:OFFSET."),
    ],
    config: ConfigPath = None,
    state: StateName = None,
    brokers: Brokers = None,
    topics: Topics = None,
    yes: Yes = False,
) -> None:
    """Empty the counts, and read Kafka again from a time or offsets. Stop the daemon first."""
    from recalld.sources.kafka.outside import rewinding

    settings = configured(config, state, brokers, topics)
    if not settings.kafka.topics:
        raise ConfigError("Give the config, or --brokers and --topic, that the daemon runs with.")
    with closing(open_existing(settings, "alone")) as store:
        moves = rewinding(settings.kafka, to, store.positions())
        rows = [(m.place, m.was.next if m.was else "-", m.to.next) for m in moves]
        console().print(table(("source", "from", "to"), rows))
        if not yes:
            raise Failure("Nothing was changed. This empties all counts: add --yes to go ahead.")
        start_over(store, moves)
    print("The counts are empty, and will be made again from these offsets.")
