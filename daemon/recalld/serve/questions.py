"""The JSON routes. Each takes the query's parameters, and may raise Failure."""

from collections.abc import Callable, Sequence
from math import isfinite

from recalld.access import FOR_DETAILS, Grant
from recalld.analysis.query.view import View
from recalld.analysis.summary.breaches import breaches
from recalld.analysis.summary.comparison import comparisons
from recalld.analysis.summary.detail import Chosen, detail
from recalld.analysis.summary.gate import gate
from recalld.analysis.summary.history import (
    HistoryRow,
    Question,
    history_rows,
    past,
    period_points,
    row_count,
    why_too_coarse,
)
from recalld.analysis.summary.overview import overview, score_rows
from recalld.analysis.summary.shapes import Compared, FeaturesTab, Overview, PeriodPoint, WeakSlice
from recalld.analysis.summary.slices import features_tab, slices_asked
from recalld.daemon.loop import Loop
from recalld.errors import ConfigError, Failure, Refusal
from recalld.names import class_name, nearest, show

Asked = dict[str, str | None]
_MOST_ROWS = 100_000
_MOST_BREACHES = 500
_MOST_IN_REPORT = 25


class NotFound(Failure):
    pass


class Forbidden(Failure):
    pass


def status_of(failure: Failure | Refusal) -> int:
    statuses = ((NotFound, 404), (Forbidden, 403), (ConfigError, 400), (Refusal, 400))
    return next((status for kind, status in statuses if isinstance(failure, kind)), 503)


def _need_details(view: View) -> None:
    if not view.has_details:
        raise Forbidden(f"The values of features are users' data. {FOR_DETAILS}")


def view_for(loop: Loop, grant: Grant, only: Sequence[str] | None = None) -> View:
    view = loop.view(only)
    return view if grant.models is None else view.for_team(grant.models, grant.name)


def _chosen(asked: Asked) -> Chosen:
    try:
        threshold = float(asked.get("threshold") or "nan")
    except ValueError:
        raise ConfigError(f"threshold: {show(asked['threshold'])} is not a number.") from None
    breach = {}
    if metric := asked.get("breach"):
        breach = {"metric": metric} | {key: asked.get(key) or "" for key in ("segment", "value")}
        breach |= {key: text for key in ("kind", "start") if (text := asked.get(key))}
    return Chosen(threshold if isfinite(threshold) else None, breach)


def _shown_to(loop: Loop, grant: Grant, only: Sequence[str] | None = None) -> View:
    view = view_for(loop, grant, only)
    return view if grant.has_details else view.without_details()


class Questions:
    """Answers the JSON routes from a view of the loop's state."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def scores(self, asked: Asked, grant: Grant) -> Overview:
        view = _shown_to(self._loop, grant)
        window = _window(view, asked)
        data = overview(view, window)
        if model := _model(view, asked):
            class_ = _class(view, model, asked)
            data["detail"] = detail(view, model, window, class_, _chosen(asked))
        return data

    def answer(self, route: str, asked: Asked, grant: Grant) -> object:
        only = asked.get("model") if route == "history" else None
        return answer(_shown_to(self._loop, grant, [only] if only else None), route, asked)

    def compare(self, asked: Asked, grant: Grant) -> list[Compared]:
        return comparisons(_shown_to(self._loop, grant), asked)

    def features(self, asked: Asked, grant: Grant) -> FeaturesTab:
        model = asked.get("model") or ""
        _need_details(view := _shown_to(self._loop, grant, [model]))
        _model(view, asked)
        return features_tab(view, model, view.windows[_window(view, asked)], asked.get("class"))

    def periods(self, asked: Asked, grant: Grant) -> dict[str, list[PeriodPoint] | str | None]:
        """The page's history: one model's four ratios."""
        model = asked.get("model") or ""
        view = view_for(self._loop, grant, [model])
        question, _ = _history(view, asked | {"model": model})
        found = past(view, model, question, in_part=True)
        class_ = _class(view, model, asked) or view.class_in_focus(model)
        left_out = why_too_coarse(found, question) if found.too_coarse_until else None
        return {"periods": period_points(found, question, class_), "left_out": left_out}


def _history(view: View, asked: Asked) -> tuple[Question, list[str]]:
    config = view.config
    model = asked.get("model")
    if not config.history:
        raise NotFound("`history` is off in the config.")
    known = sorted({name for name, _ in view.every_newest if name})
    if (
        model is not None
        and model not in known
        and not (model in config.named and view.sees(model))
    ):
        raise NotFound(f"There is no model {show(model)}.{nearest(model, known)}")
    question = Question.of(config, asked, view.now)
    if view.ages:
        question = question._replace(kept_from=view.now - config.history.keep)
    return question, [model] if model else known


def _window(view: View, asked: Asked) -> str:
    window = asked.get("window") or next(iter(view.windows))
    if window not in view.windows:
        raise NotFound(f"There is no window {show(window)}. There are {', '.join(view.windows)}.")
    return window


def _model(view: View, asked: Asked) -> str | None:
    model = asked.get("model")
    if model and model not in view.models and not view.verdicts_of(model):
        if model in view.retired:
            raise NotFound(
                f"The model {show(model)} is retired. It comes back with its next event."
            )
        raise NotFound(f"There is no model {show(model)}.{nearest(model, view.models)}")
    return model or None


def _class(view: View, model: str, asked: Asked) -> str | None:
    name = class_name(asked.get("class"))
    return name and view.config.model(model).respelt(name)


def _history_rows(view: View, asked: Asked) -> list[HistoryRow]:
    question, models = _history(view, asked)
    rows = list[HistoryRow]()
    size = 0
    for model in models:
        found = past(view, model, question)
        if (size := size + row_count(found, question)) > _MOST_ROWS:
            raise ConfigError(
                f"That is over {_MOST_ROWS:,} rows. Give `class`, `model` or `since`."
            )
        rows += history_rows(found, question)
    return rows


def _slices(view: View, asked: Asked) -> list[WeakSlice]:
    _need_details(view)
    models = [model] if (model := _model(view, asked)) else view.models
    if not (watching := [each for each in models if view.config.model(each).features]):
        raise NotFound('Slices need `features` in the config, such as `features: "*"`.')
    return [each for name in watching for each in slices_asked(view, name, asked)]


def _report(view: View, asked: Asked) -> dict[str, str]:
    """The HTML report of the model that is asked for, or else of the first few."""
    from recalld.serve.reports.html import html_report  # Jinja is slow to load

    question, models = _history(view, asked)
    live = [model for model in models if model in view.live]
    return {"html": html_report(view, live[:_MOST_IN_REPORT], question)}


ANSWERS: dict[str, Callable[[View, Asked], object]] = {
    "ratios": lambda view, asked: score_rows(view),
    "history": _history_rows,
    "breaches": lambda view, asked: breaches(view, _model(view, asked), _MOST_BREACHES),
    "slices": _slices,
    "gate": lambda view, asked: gate(view),
    "report": _report,
}
"""The routes under /v1 that the Python API reads, of a daemon or of a view of its own."""


def answer(view: View, route: str, asked: Asked) -> object:
    return ANSWERS[route](view, asked)
