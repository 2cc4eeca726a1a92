"""`recalld init`."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, floor
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import typer
from rich.console import Group
from typer import Argument, Option

from recalld.analysis.query.counts import ALL
from recalld.analysis.query.view import View
from recalld.analysis.scores.card import Card, each_card
from recalld.analysis.summary.breaches import breaches
from recalld.analysis.summary.history import Question, past, period_points
from recalld.cli.options import Brokers, Encoding, Topics
from recalld.config.load import parse_config
from recalld.config.settings import Config
from recalld.config.values import DAY, HOUR, in_words, wall_clock
from recalld.counts.keys import EDGES, Family, Scope
from recalld.daemon.replay import replay
from recalld.errors import ConfigError, Failure
from recalld.ingest.ledger import Stat
from recalld.ingest.records import Records
from recalld.logs import hushed
from recalld.names import counted, show
from recalld.serve.reports import terminal
from recalld.serve.reports.peek import STUDIED
from recalld.serve.reports.scores import breaches_shown
from recalld.serve.reports.suggestions import suggested
from recalld.serve.reports.trials import Settings, Specimens, merged
from recalld.sources.files.once import Files
from recalld.sources.http.endpoint import MOST_RECORDS

NAME = "recalld.yaml"
_FROM_A_TOPIC = 5000
_FEWEST_PAIRS = 30
_MOST_MODELS = 20
_ROOM = 0.05
"""How far under its usual ratio a model's target is put."""
_COMMENTS = {
    "kafka": "Where the records come from.",
    "http": "Take records that are posted to /v1/events.",
    "fields": "Where things are in a record.",
    "positive": "The class that a score is the probability of.",
    "join": "Answers come apart from predictions, and find them by id within the horizon.",
    "objectives": "How good a model must be. A sure drop under it opens a breach.",
    "models": "How good each model must be. A sure drop under it opens a breach.",
    "notify": "Who hears of a breach. A URL is a secret, so keep this file to yourself.",
}


def init(
    file: Annotated[Path | None, Argument(help="Some past records, in place of a topic.")] = None,
    brokers: Brokers = None,
    topics: Topics = None,
    notify: Annotated[
        str | None, Option(metavar="URL", help="Send alerts here: any URL that Apprise takes.")
    ] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Post alerts here, as JSON.")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Look at a file or a topic, and write a short recalld.yaml for it."""
    from recalld.serve.notify.senders import senders_for

    if bool(file) == bool(topics) or str(file) == "-":
        raise ConfigError("Give a file, or else --topic.")
    if os.path.lexists(NAME):
        raise Failure(f"{NAME} is here already, and was not changed. Move it aside first.")
    kafka = {"topics": topics} | ({"bootstrap_servers": brokers} if brokers else {})
    settings: Settings = {"kafka": kafka} if topics else {"http": {"ingest": True}}
    receivers = [{key: url} for key, url in {"url": notify, "webhook": webhook}.items() if url]
    senders_for(parse_config({"notify": receivers}).notify)
    fetched = [] if file else _latest(settings)

    def counted_by(more: Settings) -> View:
        with hushed():
            paths = [file] if file else []
            config = parse_config(settings | more)
            return replay(paths, config, encoding, then=fetched, needs_pairs=False)[0].view()

    first = Files([file], parse_config({}), encoding).poll(0).records if file else fetched
    settings = _how_to_read(settings, first)
    view = counted_by({"join": {"horizon": "3650d"}} if "join" in settings else {})
    if not view.models:
        why = view.notes[0].message if view.notes else "There are none."
        raise Failure(f"No record can be counted, so nothing was written. {why}")
    if "join" in settings:
        settings["join"] = settings["join"] | {"horizon": _horizon(view)}
    settings |= _positive(view, counted_by)
    settings |= _objectives(counted_by({}))
    view = counted_by({})
    _write(settings | ({"notify": receivers} if receivers else {}))
    for line in _told(view, file, bool(receivers)):
        terminal.console().print(
            line, soft_wrap=isinstance(line, str), markup=False, highlight=False
        )


def _latest(settings: Settings) -> list[Records]:
    from recalld.sources.kafka.outside import latest_records

    return list(latest_records(parse_config(settings).kafka, _FROM_A_TOPIC))


def _how_to_read(settings: Settings, batch: Sequence[Records]) -> Settings:
    """What `peek` would offer. Topics that differ each add to the fields."""
    for records in {each.topic: each for each in reversed(batch) if each.values}.values():
        some = replace(records, values=records.values[:STUDIED])
        sample = Specimens(some, partial(_config_with, settings), wall_clock())
        advice, more, _ = suggested(sample)
        settings = merged(settings, more)
        for line in advice:
            terminal.console().print(terminal.text(line), soft_wrap=True)
    return settings


def _config_with(settings: Settings, more: Settings) -> Config:
    return parse_config(merged(settings, more))


def _horizon(view: View) -> str:
    """Twice the delay within which 99% came. Data that is not far longer may hide the slowest."""
    pairs = np.zeros(len(EDGES))
    span = 0
    for table in map(view.table, view.models):
        is_delay = table.family == Family.DELAYS
        np.add.at(pairs, table.offset[is_delay], table.all[is_delay])
        span = max(span, view.now - int(table.trail.time.min(initial=view.now)))
    if pairs.sum() < _FEWEST_PAIRS or not span:
        return "14d"
    slowest = EDGES[np.searchsorted(pairs.cumsum(), 0.99 * pairs.sum()) + 1]
    print(f"99% of the answers came within {in_words(slowest)}.")
    length = max(HOUR, 2 * slowest, 14 * DAY if 3 * slowest > span else 0)
    return f"{min(3650, ceil(length / DAY))}d" if length > DAY else f"{ceil(length / HOUR)}h"


def _whole(view: View, model: str) -> Card:
    return next(each_card(view.cards([Scope(model)], [ALL])))


def _rarer(view: View, model: str) -> str | None:
    """The rarer answer of a model with two classes."""
    classes = view.classes(model)
    if len(classes) != 2 or view.config.model(model).multilabel:
        return None
    cells = _whole(view, model).cells(observed=True)
    return min(reversed(classes), key=lambda name: sum(c.weight for c in cells if c.answer == name))


def _positive(view: View, counted_by: Callable[[Settings], View]) -> Settings:
    """The rarer of two named classes, unless the scores are plainly about the other."""
    model = view.models[0]
    classes = view.classes(model)
    rarer = _rarer(view, model)
    is_shared = all(view.classes(each) == classes for each in view.models)
    if not (rarer and is_shared) or view.config.positive or classes == ["0", "1"]:
        return {}
    [other] = set(classes) - {rarer}

    def area(positive: str) -> float:
        return _whole(counted_by({"positive": positive}), model).overall.get("roc_auc", 0.5)

    positive = max(rarer, other, key=area)
    is_asked = sys.stdin.isatty() and sys.stdout.isatty()
    if is_asked and not typer.confirm(f"Is {show(positive)} the positive class?", default=True):
        [positive] = set(classes) - {positive}
    return {"positive": positive}


def _objectives(view: View) -> Settings:
    if len(view.models) > _MOST_MODELS:
        return {"objectives": [{"metric": "accuracy", "max_drop": _ROOM}]}
    goals = {model: {"objectives": [_objective(view, model)]} for model in view.models}
    return {"models": goals} if len(goals) > 1 else next(iter(goals.values()))


def _objective(view: View, model: str) -> dict[str, Any]:
    """A little under the usual ratio, so that a bad stretch in the data does not set it."""
    settings = view.config.model(model)
    class_ = _rarer(view, model)
    if class_ and settings.is_scored(*view.classes(model)) and settings.positive_class == "1":
        class_ = "1"
    goal = {"metric": "recall", "class": class_} if class_ else {"metric": "accuracy"}
    card = _whole(view, model)
    scores = card.overall | card.of_class(class_ or "")
    metric = goal["metric"]
    if metric not in scores or scores[f"{metric}_upper"] - scores[f"{metric}_lower"] > 4 * _ROOM:
        return goal | {"max_drop": _ROOM}
    usual = scores[metric]
    for by in ("day", "hour"):
        asked = Question.of(view.config, {"by": by}, view.now)
        points: list[Any] = period_points(past(view, model, asked), asked, class_)
        if len(ratios := [each[metric] for each in points if each[metric] is not None]) >= 3:
            usual = max(usual, min(median(ratios), scores[f"{metric}_upper"] + 4 * _ROOM))
            break
    target = floor(round(100 * (usual - _ROOM), 6)) / 100
    return goal | ({"at_least": target} if target > 0 else {"max_drop": _ROOM})


def _write(settings: Settings) -> None:
    def flow(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).replace("${", "$${")

    lines = []
    for key, value in settings.items():
        lines += [f"# {_COMMENTS[key]}"] if key in _COMMENTS else []
        if isinstance(value, dict) and value:
            names = (
                name if name.isidentifier() and key != "aliases" else flow(name) for name in value
            )
            lines += [f"{key}:", *map("  {}: {}".format, names, map(flow, value.values()))]
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            lines += [f"{key}:", *(f"  - {flow(each)}" for each in value)]
        else:
            lines.append(f"{key}: {flow(value)}")
    if "notify" not in settings:
        lines += ["# To hear of a breach:", '# notify: [{url: "slack://A/B/C"}]']
    try:
        mode = 0o600 if "notify" in settings else 0o666
        with open(os.open(NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:  # noqa: PTH123
            file.write("\n".join([*lines, ""]).encode())
    except OSError as error:
        raise Failure(f"Cannot write {NAME}: {error.strerror}.") from None


def _told(view: View, file: Path | None, notifies: bool) -> Iterator[Any]:
    records = view.ledger.of(Stat.RECORDS)
    refused = view.ledger.refused
    yield f"Wrote {NAME}, from {counted(records, 'record')}."
    if refused:
        yield terminal.text(
            f"It refuses {refused:,.0f}, such as {view.notes[0].place}: {view.notes[0].message}",
            "yellow",
        )
    if any(verdict.enough_data or verdict.breaches for verdict in view.verdicts):
        yield from ("", "On this data:", Group(*breaches_shown(breaches(view, most=5))))
    yield from ("", "Next:")
    if notifies:
        yield f"  recalld check --notify -c {NAME}    # sends a test message"
    yield f"  recalld run -c {NAME}"
    kind = {
        ".csv": "text/csv",
        ".tsv": "text/csv",
        ".jsonl": "application/json",
        ".json": "application/json",
    }
    if file and file.suffix.lower() in kind and records <= MOST_RECORDS:
        options = ["--data-binary", f"@{file}", "-H", f"Content-Type: {kind[file.suffix.lower()]}"]
        yield terminal.text(f"  curl {shlex.join(options)} 127.0.0.1:9721/v1/events")
