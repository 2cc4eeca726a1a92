"""recalld in a notebook or a test: `evaluate` and `connect`."""

import html
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import narwhals.stable.v2 as nw

from recalld.config.load import load_config, parse_config
from recalld.config.settings import Config
from recalld.config.values import History
from recalld.daemon.loop import Loop
from recalld.daemon.replay import replay
from recalld.errors import Failure, require_extra
from recalld.logs import log
from recalld.serve.questions import Asked, answer
from recalld.serve.remote import ask
from recalld.sources.frames import Frame, as_frame, frame_records

_TEXT = nw.String()
_NUMBER = nw.Float64()
_SCORES = dict.fromkeys(("model", "window", "class", "metric"), _TEXT)
_SCORE_COLUMNS = {**_SCORES, **dict.fromkeys(("value", "lower", "upper"), _NUMBER), "reason": _TEXT}
_HISTORY_COLUMNS = {
    **dict.fromkeys(("model", "period", "class"), _TEXT),
    **dict.fromkeys(("predictions", "samples", "tp", "fp", "fn", "tn"), _NUMBER),
    **{
        name + end: _NUMBER
        for name in ("precision", "recall", "f1", "accuracy")
        for end in ("", "_lower", "_upper")
    },
}
_BREACH_COLUMNS = {
    **dict.fromkeys(("model", "metric", "class", "kind", "start", "end", "onset"), _TEXT),
    **dict.fromkeys(("target", "before", "during"), _NUMBER),
    **dict.fromkeys(("cause", "summary", "diagnosis", "next_step"), _TEXT),
}
_SLICE_COLUMNS = {
    **dict.fromkeys(("model", "metric", "class", "summary"), _TEXT),
    **dict.fromkeys(("share", "value", "lower", "upper", "rest"), _NUMBER),
}


class Result:
    """The scores of some data, or of a running daemon, which is asked anew each time.

    Frames are of the library that was given, or else of pandas.
    """

    def __init__(self, ask: Callable[[str, Asked], Any], library: Any = "pandas") -> None:
        self._ask = ask
        self._library = library

    @property
    def scores(self) -> Any:
        """A row for each model, window, class and metric. An unknown value has a `reason`."""
        return self._frame(self._ask("ratios", {}), _SCORE_COLUMNS)

    @property
    def breaches(self) -> Any:
        """Each breach of an objective, with its diagnosis."""
        # Polars refuses a nested column that holds both 1 and 0.5.
        rows = json.loads(json.dumps(self._ask("breaches", {})), parse_int=float)
        return self._frame(rows, _BREACH_COLUMNS)

    def history(
        self,
        by: Literal["hour", "day", "week", "month"] = "day",
        *,
        model: str | None = None,
        segment: str | None = None,
        since: str | None = None,
        until: str | None = None,
        timezone: str | None = None,
    ) -> Any:
        """A row for each period and class, by the time of the prediction."""
        asked = {"by": by, "model": model, "segment": segment, "timezone": timezone}
        rows = self._ask("history", asked | {"since": since, "until": until})
        return self._frame(rows, _HISTORY_COLUMNS)

    def slices(
        self,
        *,
        model: str | None = None,
        class_: object = None,
        metric: Literal["recall", "precision", "f1", "accuracy", "coverage"] | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> Any:
        """Where a ratio is surely worse than elsewhere, the most harmful first."""
        asked = {"model": model, "class": None if class_ is None else str(class_), "metric": metric}
        rows = self._ask("slices", asked | {"since": since, "until": until})
        keys = dict.fromkeys(("feature", "values", "from", "to"))
        for row in (rows := json.loads(json.dumps(rows), parse_int=float)):
            row["conditions"] = [keys | each for each in row["conditions"]]
        return self._frame(rows, _SLICE_COLUMNS)

    def assert_met(self) -> None:
        """Raise AssertionError unless all the data surely meets each `at_least`."""
        __tracebackhide__ = True  # for pytest
        if (gate := self._ask("gate", {}))["outcome"] != "met":
            raise AssertionError(gate["summary"])

    def _repr_html_(self) -> str:
        page = html.escape(self._ask("report", {})["html"])
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:720px;border:0"></iframe>'

    def __repr__(self) -> str:
        return "<recalld result: see .scores, .history(), .breaches, .slices() and .assert_met()>"

    def _frame(self, rows: Sequence[Mapping[str, Any]], kinds: Mapping[str, Any]) -> Any:
        """The columns of `kinds` have their type even when they are empty."""
        if self._library == "pandas":
            require_extra("pandas", "pandas", "A result as a data frame")
        names = dict.fromkeys(chain(rows[0] if rows else (), kinds, *rows))
        columns = {
            name: nw.new_series(
                name, [row.get(name) for row in rows], kinds.get(name), backend=self._library
            )
            if name in kinds
            else [row.get(name) for row in rows]
            for name in names
        }
        native = {name: nw.to_native(each, pass_through=True) for name, each in columns.items()}
        return nw.from_dict(native, backend=self._library).to_native()


def evaluate(
    predictions: object,
    answers: object = None,
    config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
) -> Result:
    """Score data frames or files, as `recalld report` does.

    `predictions` may hold the answers too. If `answers` come apart, give `config={"join": {}}`.
    Records that are refused raise a UserWarning, and what `report` would fail on an exception.
    """
    if isinstance(config, str | os.PathLike):
        settings = load_config(Path(config).expanduser())
    else:
        settings = parse_config(dict(config or {}))
    settings = settings.model_copy(update={"history": settings.history or History()})
    paths = list[Path]()
    frames = dict[str, Frame]()
    for name, given in {"predictions": predictions, "answers": answers}.items():
        if isinstance(given, str | os.PathLike):
            paths.append(Path(given).expanduser())
        elif given is not None or name == "predictions":
            frames[name] = as_frame(name, given)

    def replayed(config: Config) -> tuple[Loop, int]:
        records = (frame_records(*each, config.times) for each in frames.items())
        return replay(paths, config, then=chain.from_iterable(records))

    with _collected_logs() as logged:
        try:
            loop, refused = replayed(settings)
        except Failure as failure:
            failure.args = ("\n".join([str(failure), *logged]),)
            raise
    if refused:
        warnings.warn("\n".join(logged), stacklevel=2)
    library = next((each.implementation for each in frames.values()), "pandas")
    view = loop.view()
    with_inputs = cache(lambda: replayed(settings.with_every_input())[0].view())

    def ask_quietly(route: str, asked: Asked) -> Any:
        """With no `features`, the data is read again for its slices."""
        with _collected_logs():
            needs_inputs = route == "slices" and not settings.has_features
            return answer(with_inputs() if needs_inputs else view, route, asked)

    return Result(ask_quietly, library)


def connect(url: str = "http://127.0.0.1:9721", token: str | None = None) -> Result:
    """The scores of a running daemon. The token may also be in RECALLD_TOKEN."""
    ask(url, "GET", "/v1/scores", {}, token)  # so that a wrong address or token fails here
    return Result(lambda route, asked: ask(url, "GET", f"/v1/{route}", asked, token))


@contextmanager
def _collected_logs() -> Iterator[list[str]]:
    """Gathers the log's warnings in a list, which also keeps them from being printed."""

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            lines.append(record.getMessage())

    lines = list[str]()
    handler = Collector(logging.WARNING)
    log.addHandler(handler)
    try:
        yield lines
    finally:
        log.removeHandler(handler)
