"""What `peek` recognises in the values of fields that it has found."""

import json
from collections.abc import Iterator, Sequence
from itertools import permutations
from math import isfinite
from typing import Any

import numpy as np

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.parsing.classes import IGNORE, bare
from recalld.ingest.parsing.fields import OWN_NAMES
from recalld.ingest.parsing.layout import SENT_ID
from recalld.ingest.parsing.multilabel import are_flags
from recalld.ingest.parsing.numbers import number
from recalld.ingest.parsing.times import patterns_for
from recalld.ingest.records import Column, Row
from recalld.names import class_name, fold, is_fraction, show, some
from recalld.serve.reports.field_suggestions import spelt
from recalld.serve.reports.trials import Attempt, Settings, Suggestion

_MANY = 20
_SEPARATORS = "#|;,:"
_DAYS = {"days": range(10_000, 30_000), "excel": range(36_000, 60_000)}
"""From about 1998 to 2050."""


def value_offers(trial: Attempt) -> list[Suggestion]:
    config = trial.config
    rows = trial.rows
    columns = trial.columns
    found = [*_scores(config, columns), *_times(config, columns), *_ignored(config, columns)]
    of_classes = (
        list(_batch_of_scores(trial))
        or list(_sets(config, columns))
        or list(_score_as_prediction(config, rows, columns))
        or list(_inside_text(trial))
        or list(_wrapped_words(config, columns))
        or list(_classes(trial))
    )
    return found + of_classes


def _path(trial: Attempt, field: str) -> str | None:
    own = (key for row in trial.rows[:1] for key in row if fold(key) in OWN_NAMES[field])
    return next(iter(getattr(trial.config.fields, field) or own), None)


def _batch_of_scores(trial: Attempt) -> Iterator[Suggestion]:
    """A 0 or 1 for each class looks the same, but then every record has as many, and each place
    its own share of ones."""
    answers, predictions = (trial.columns.get(field, []) for field in ("answer", "prediction"))
    flags = [each for each in answers if isinstance(each, list) and _are_zeros_and_ones(each)]
    scores = [list(_entries(each)) for each in predictions if isinstance(each, list)]
    path = _path(trial, "prediction")
    config = trial.config
    if config.batch or config.multilabel or not (flags and path):
        return
    if list(map(len, flags)) != list(map(len, scores)) or all(
        abs(sum(map(number, s)) - 1) < 0.02 for s in scores
    ):
        return
    is_batch = len(set(map(len, flags))) > 1 or (
        isinstance(predictions[0], list) and isinstance(predictions[0][0], list)
    )
    if not is_batch and len(flags) >= _MANY:
        shares = np.array([list(map(number, each)) for each in flags]).mean(axis=0)
        is_batch = shares.var() < 3 * shares.mean() * (1 - shares.mean()) / len(flags)
    has_ids = any(isinstance(each, list) for each in trial.columns.get(SENT_ID, ()))
    if (is_batch or has_ids) and any(0 < number(each) < 1 for row in scores for each in row):
        yield Suggestion(
            "Each record seems to hold a score for each of several predictions. Set `threshold` to "
            "the model's own. If each is for a class of one prediction, set `multilabel` instead.",
            [{"batch": True, "fields": {"score": path}, "threshold": 0.5}],
        )


def _inside_text(trial: Attempt) -> Iterator[Suggestion]:
    """Such as `9.8:1:dent`, `__label__dent` or `dent#rust`."""
    fields = {field: _path(trial, field) for field in ("answer", "prediction")}
    texts = {f: {v for v in trial.columns.get(f, ()) if isinstance(v, str)} for f in fields}
    options: list[Settings] = []
    for mark in _SEPARATORS:
        parts = {
            part
            for each in texts.values()
            for text in each
            if mark in text
            for part in text.split(mark)
        }
        if parts and all(fields.values()) and all(parts & each for each in texts.values()):
            split = {field: f"split({spelt(path)}, '{mark}')" for field, path in fields.items()}
            options.append({"multilabel": True, "fields": split})
    for field, other in (("answer", "prediction"), ("prediction", "answer")):
        if not (path := fields[field]) or not texts[field] or texts[field] & texts[other]:
            continue
        for mark in (
            m for m in ("__label__", *_SEPARATORS, " ") if all(m in t for t in texts[field])
        ):
            most = min(5, *(text.count(mark) for text in texts[field]))
            options += (
                {"fields": {field: f"split({spelt(path)}, '{mark}')[{at}]"}}
                for at in range(most, -1, -1)
            )
    if options and trial.pairs:
        yield Suggestion("The classes seem to lie inside a longer text.", options, must_help=True)


def _times(config: Config, columns: dict[str, Column]) -> Iterator[Suggestion]:
    values = [value for value in columns.get("timestamp", ()) if value not in (None, "")]
    if not values or (config.times and config.times.format):
        return
    fitting = [p for p in patterns_for(values[0]) if all(p in patterns_for(v) for v in values)]
    if fitting:
        text = f"The times fit {show(fitting[0])}."
        if len(fitting) > 1:
            text += f" So far they also fit {show(fitting[1])}: check which comes first."
        yield Suggestion(
            f"{text} Unless they are in UTC, add their `zone`.", [{"times": {"format": fitting[0]}}]
        )
    for name, days in _DAYS.items():
        if all(days.start <= number(value) < days.stop for value in values):
            yield Suggestion("The times look like numbers of days.", [{"times": {"format": name}}])


def _ignored(config: Config, columns: dict[str, Column]) -> Iterator[Suggestion]:
    answers = [
        v
        for each in columns.get("answer", ())
        for v in (each if isinstance(each, list) else [each])
    ]
    if IGNORE not in config.aliases and IGNORE in _names(config, answers):
        yield Suggestion(
            f"In PyTorch, the answer {IGNORE} marks what to ignore.", [{"aliases": {IGNORE: None}}]
        )


def _sets(config: Config, columns: dict[str, Column]) -> Iterator[Suggestion]:
    answers, predictions = (columns.get(field, []) for field in ("answer", "prediction"))
    lists = [each for each in answers if isinstance(each, list)]
    flags = [each for each in answers if isinstance(each, dict) and are_flags(each)]
    vectors = {len(each) for each in lists} if all(_are_zeros_and_ones(v) for v in lists) else set()
    ones = {_names(config, v).count("1") for v in (*lists, *(list(f.values()) for f in flags))}
    settings: dict[str, Any] = {"multilabel": True}
    if len(vectors) == 1 and ones != {1} and not (config.batch or config.classes):
        settings["classes"] = [f"class_{at}" for at in range(vectors.pop())]
        text = (
            "The answers look like a 0 or 1 for each class. Name the classes in that order. "
            "If each entry is a prediction of its own, set only `batch: true`."
        )
    elif config.multilabel or config.batch:
        return
    elif (flags and ones != {1}) or any(isinstance(v, str) for each in lists for v in each[1:]):
        text = "An answer seems to hold several classes."
    else:
        return
    entries = (v for each in predictions if isinstance(each, list | dict) for v in _entries(each))
    if config.threshold is None and any(0 < number(value) < 1 for value in entries):
        text += " Set `threshold` to the model's own."
        settings["threshold"] = 0.5
    yield Suggestion(text, [settings])


def _entries(value: list[Any] | Row) -> Iterator[object]:
    for each in value.values() if isinstance(value, dict) else value:
        yield from _entries(each) if isinstance(each, list | dict) else [each]


def _are_zeros_and_ones(values: list[Any]) -> bool:
    return len(values) > 1 and all(number(value) in (0, 1) for value in values)


def _score_as_prediction(
    config: Config, rows: Sequence[Row], columns: dict[str, Column]
) -> Iterator[Suggestion]:
    predictions = [
        v[0] if isinstance(v, list) and len(v) == 1 else v for v in columns.get("prediction", ())
    ]
    names = list(filter(None, _names(config, predictions)))
    own = [key for row in rows[:1] for key in row if fold(key) in OWN_NAMES["prediction"]]
    paths = config.fields.prediction or own
    if config.preset or not paths or 2 * sum(map(is_fraction, names)) <= len(names):
        return
    settings: dict[str, Any] = {"fields": {"score": paths[0]}, "threshold": 0.5}
    by_answer: dict[str, list[float]] = {}
    for answer, score in zip(_names(config, columns.get("answer", ())), predictions, strict=False):
        if answer and isfinite(number(score)):
            by_answer.setdefault(answer, []).append(number(score))
    if len(by_answer) == 2 and by_answer.keys() != {"0", "1"} and not config.positive:
        classes = sorted(by_answer, key=lambda name: sum(by_answer[name]) / len(by_answer[name]))
        settings |= {"classes": classes, "positive": classes[1]}
    if len(by_answer) <= 2:
        yield Suggestion(
            "The prediction looks like a score. Set `threshold` to the model's own.", [settings]
        )


def _wrapped_words(config: Config, columns: dict[str, Column]) -> Iterator[Suggestion]:
    values = [*columns.get("answer", ()), *columns.get("prediction", ())]
    names = set(filter(None, _names(config, values)))
    words = {bare(name).casefold() for name in names}
    if not config.classes and all(words) and len(words) < len({n.casefold() for n in names}):
        yield Suggestion(
            "One class is written in several ways. With `classes`, what surrounds it is no matter.",
            [{"classes": sorted(words)}],
        )


def _scores(config: Config, columns: dict[str, Column]) -> Iterator[Suggestion]:
    scores = [number(value) for value in columns.get("score", ())]
    if not (known := list(filter(isfinite, scores))) or not config.score_scale.is_plain:
        return
    if min(known) < -0.001:
        yield Suggestion(
            "Some scores are negative, so they look like logits.", [{"score_scale": "logit"}]
        )
    elif max(known) > 1.001:
        top = 10 ** len(str(int(max(known) - 0.001)))
        yield Suggestion(
            f"The scores reach {max(known):g}. Check the two ends of their scale.",
            [{"score_scale": [0, top]}],
        )
    else:
        predictions = _names(config, columns.get("prediction", ()))
        others = [
            s
            for name, s in zip(predictions, scores, strict=False)
            if name not in (None, config.positive_class)
        ]
        # A lone class that `positive` might name says nothing: a file may be sorted by class.
        has_others = (
            config.positive or len(classes := set(predictions) - {None}) > 1 or classes == {"0"}
        )
        if has_others and len(others) >= 3 and min(others) >= 0.5 and config.cutoff <= 0.5:
            path = (config.fields.score or ("score",))[0]
            yield Suggestion(
                "The score is high whatever is predicted, so it looks like a confidence.",
                [{"fields": {"confidence": path}}],
            )


def _classes(trial: Attempt) -> Iterator[Suggestion]:
    config, columns = trial.config, trial.columns
    answers, predictions = (
        set(filter(None, _names(config, columns.get(f, ())))) for f in ("answer", "prediction")
    )
    if (
        sum(isfinite(n) and n > 1 and not n.is_integer() for n in map(number, predictions)) > 12
        and not config.classes
    ):
        yield Suggestion(
            "The predictions look like a regression's amounts. recalld scores only classifiers."
        )
    elif (
        len(answers) == len(predictions) == 2
        and answers != predictions
        and (path := _path(trial, "prediction"))
    ):
        # An outlier detector's 1 means normal, so a value that both have may mean two things.
        orders = [
            dict(zip(sorted(predictions), each, strict=True))
            for each in permutations(sorted(answers))
        ]
        orders.sort(key=lambda order: -sum(a == b for a, b in order.items()))
        yield Suggestion(
            f"The answers are {some(sorted(answers))}, "
            f"and the predictions {some(sorted(predictions))}. "
            "They are mapped in the way that agrees best: check that it is the right one.",
            [_mapping(order, path) for order in orders],
        )


def _mapping(order: dict[str, str], path: str) -> Settings:
    """An alias applies to answers too, so it cannot move a value that both sides have."""
    moved = {name: to for name, to in order.items() if name != to}
    if moved.keys().isdisjoint(order.values()):
        return {"aliases": moved}
    (first, to), (_, other) = sorted(order.items(), key=lambda each: each[1] != "1")
    test = f"{spelt(path)} == `{json.dumps(first)}`"
    if (to, other) != ("1", "0"):
        test += f" && `{json.dumps(to)}` || `{json.dumps(other)}`"
    return {"fields": {"prediction": test}}


def _names(config: Config, column: Sequence[object]) -> list[str | None]:
    names: list[str | None] = []
    for value in column:
        try:
            names.append(None if (name := class_name(value)) is None else config.respelt(name))
        except Refusal:
            names.append(None)
    return names
