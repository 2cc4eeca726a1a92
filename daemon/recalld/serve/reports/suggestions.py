"""What `peek` recognises in some records, and the config that would read them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import jmespath

from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.records import Column, Row
from recalld.names import fold, show, some
from recalld.serve.reports.field_suggestions import HINTS, field_offers, json_in, spelt
from recalld.serve.reports.trials import Attempt, Settings, Specimens, Suggestion, merged
from recalld.serve.reports.value_suggestions import value_offers
from recalld.wrappers import unprinted, untagged

_EVALUATION = "gen_ai.evaluation.name"
_JUDGE = "judge"
_TEST_FLAGS = ("test", "is_test", "deleted", "is_deleted")
_UNWANTED = {
    **dict.fromkeys(_TEST_FLAGS, ("true", "1")),
    **dict.fromkeys(("type", "op", "operation", "action", "event_type"), ("delete", "d", "remove")),
    **dict.fromkeys(("env", "environment", "stage"), ("test", "staging", "dev")),
}
_PRESETS = {
    "label-studio": "[annotations, [annotation]][].result[].from_name",
    "sagemaker": "captureData || groundTruthData",
    "seldon": "[@, response, truth][].data.[ndarray, tensor][] | [?@] | [0]",
    "kserve": "outputs[0].shape || starts_with(to_string(type), 'org.kubeflow.')",
}
_ABOVE_CHANCE = 0.3
"""Of Cohen's kappa."""


def suggested(sample: Specimens) -> tuple[list[str], Settings, Attempt]:
    """What was recognised, the settings for it, and how they do.

    Each offer is tried on the sample, on top of those before it.
    """
    advice = []
    settings = Settings()
    trial = sample.tried({})
    assert trial
    for offers in (_of_records, _of_fields, _of_values):
        for offer in offers(trial):
            best = _best(sample, offer, settings, trial)
            if best or not offer.options:
                advice.append(offer.text)
            if best:
                settings = merged(settings, best[0])
                trial = best[1]
                if "join" in best[0] and offers is _of_fields and "preset" not in best[0]:
                    advice.append(
                        "Where a record holds only one half, `join` finds the other by `id`."
                    )
    return advice, settings, trial


def suggestions(sample: Specimens) -> Iterator[str]:
    advice, settings, trial = suggested(sample)
    first = sample.tried({})
    assert first
    yield from advice
    if not settings:
        if first.pairs:
            yield f"As they are read, {first.in_words()}."
        return
    yield f"With the settings below, {trial.in_words()}. Without them, {first.in_words()}."
    yield "Try this in the config:"
    for key, value in settings.items():
        inner = value.items() if isinstance(value, dict) else ()
        yield f"{key}:" if inner else f"{key}: {_written(value)}"
        for name, each in sorted(inner):
            yield f"  {name if name.isidentifier() else _written(name)}: {_written(each)}"


def _best(
    sample: Specimens, offer: Suggestion, settings: Settings, before: Attempt
) -> tuple[Settings, Attempt] | None:
    """An offer's best option. None if each does harm, or leaves no record that can be counted."""
    if offer.untried:
        return offer.options[0], before
    best = None
    for at, option in enumerate(offer.options):
        trial = sample.tried(merged(settings, option))
        if not trial or len(trial.refusals) > len(before.refusals):
            continue
        if not trial.taken and ("join" in option or at):
            continue
        if at and offer.by_chance and trial.kappa < _ABOVE_CHANCE:
            continue
        if best is None or trial.beats(best[1]):
            best = option, trial
    if best and offer.must_help and best[1].accuracy <= before.accuracy:
        return None
    is_worse = best and best[1].pairs == before.pairs and best[1].kappa < before.kappa - 0.05
    return None if is_worse else best


def _of_records(trial: Attempt) -> Iterator[Suggestion]:
    yield from _shapes(trial.columns)
    yield from _unwanted(trial.config, trial.rows)
    yield from _decoding(trial.refusals)


def _of_fields(trial: Attempt) -> Iterator[Suggestion]:
    config, rows = trial.config, trial.rows
    lacking = sum(each.reason == "missing_field" for each in trial.refusals) > len(rows) / 2
    if evaluations := list(_evaluations(config, rows, trial.columns)):
        yield from evaluations
    elif lacking:
        yield from list(_preset(config, rows)) or field_offers(trial)


def _of_values(trial: Attempt) -> Iterator[Suggestion]:
    offers = value_offers(trial)
    yield from offers
    text = " ".join(map(str, trial.refusals[:50]))
    about_lists = any({"multilabel", "batch"} & each.keys() for o in offers for each in o.options)
    if not about_lists and ("set `batch: true`" in text or "or `batch: true`" in text):
        yield Suggestion("Each record seems to hold several predictions.", [{"batch": True}])


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _preset(config: Config, rows: Sequence[Row]) -> Iterator[Suggestion]:
    known = (
        name for name, sign in _PRESETS.items() if any(jmespath.search(sign, row) for row in rows)
    )
    if not config.preset and (name := next(known, None)):
        whole = name == "label-studio" and any(row.get("predictions") for row in rows)
        join = {} if whole else {"join": {"horizon": "14d"}}
        yield Suggestion(f"These look like {name}'s records.", [{"preset": name} | join])


def _evaluations(
    config: Config, rows: Sequence[Row], columns: dict[str, Column]
) -> Iterator[Suggestion]:
    """OpenTelemetry's `gen_ai.evaluation.result` events."""
    results = [row for row in rows if _EVALUATION in row]
    if not results or any(value is not None for value in columns.get("answer", ())):
        return
    label = "gen_ai.evaluation.score.label"
    by_response = all("gen_ai.response.id" in row for row in results)
    fields = {
        "answer": label
        if any(label in row for row in results)
        else "gen_ai.evaluation.score.value",
        "id": "gen_ai.response.id" if by_response else "span_id",
        "reviewer": f"{_EVALUATION} && '{_JUDGE}'",
    }
    text = "These hold `gen_ai.evaluation.result` events. Each is read as a judge's verdict."
    if all(value is None for value in columns.get("prediction", ())):
        names = {str(key) for row in rows for key in row if not isinstance(row[key], dict)}
        own = sorted(name for name in names if not name.startswith("gen_ai.evaluation."))
        fitting = [n for hint in (*HINTS["prediction"][:5], "label") for n in own if hint in n]
        fields |= {"prediction": fitting[0]} if fitting else {}
        text += (
            "" if fitting else " Name the attribute that holds the class in `fields.prediction`."
        )
    first, *others = dict.fromkeys(str(row[_EVALUATION]) for row in results)
    settings: dict[str, Any] = {"fields": fields, "judges": [_JUDGE], "join": {"horizon": "3d"}}
    # Its name is that of a criterion, and another may be added any day.
    settings["where"] = f"!({_EVALUATION}) || {_EVALUATION} == `{json.dumps(first)}`"
    if others:
        text += f" Only {show(first)} is read, since {some(others)} may judge something else."
    yield Suggestion(text, [settings])


def _unwanted(config: Config, rows: Sequence[Row]) -> Iterator[Suggestion]:
    conditions = {
        f"{key} != '{value}'"
        if isinstance(value, str) and fold(key) not in _TEST_FLAGS
        else f"!{key}": None
        for row in rows
        for key, value in row.items()
        if str(key).isidentifier() and str(value).lower() in _UNWANTED.get(fold(key), ())
    }
    if conditions and not config.where:
        yield Suggestion(
            "Some records look like deletes, or test traffic.", [{"where": " && ".join(conditions)}]
        )


def _shapes(columns: dict[str, Column]) -> Iterator[Suggestion]:
    values = [
        value for field in ("answer", "prediction", "score") for value in columns.get(field, ())
    ]
    if any(isinstance(value, dict) and untagged(value) is not value for value in values):
        yield Suggestion(
            "Values are tagged with their type, as in Avro's JSON form. The tags are dropped."
        )
    if any(isinstance(value, str) and unprinted(value) != value for value in values):
        yield Suggestion(
            "Values are printed tensors or NumPy scalars. Each is read as the value inside."
        )
    for field in ("answer", "prediction"):
        if any(found := [json_in(value) for value in columns.get(field, ())]):
            keys = {key: None for each in found if isinstance(each, dict) for key in each}
            paths = [f"from_json({field})", *(f"from_json({field}).{spelt(key)}" for key in keys)]
            options = [{"fields": {field: path}} for path in paths[:20]]
            yield Suggestion(f"The {field} is JSON inside a string.", options)


def _decoding(refusals: Sequence[Refusal]) -> Iterator[Suggestion]:
    text = " ".join(map(str, refusals[:50]))
    if "`kafka.schema_registry`" in text:
        registry = {"kafka": {"schema_registry": "http://localhost:8081"}}
        yield Suggestion("They name their schemas in a registry.", [registry], untried=True)
    if "`unset`" in text:
        yield Suggestion(
            "If these are predictions, their answer was never set.", [{"unset": ["answer"]}]
        )
