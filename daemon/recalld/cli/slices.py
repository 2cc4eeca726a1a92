"""`recalld slices`."""

import json
from typing import Annotated, Literal, cast

from typer import Option

from recalld.analysis.summary.shapes import WeakSlice
from recalld.cli.options import ConfigPath, Encoding, Inputs, When, configured, replayed
from recalld.config.values import History
from recalld.errors import Failure
from recalld.serve.questions import answer
from recalld.serve.reports import terminal
from recalld.serve.reports.terminal import text


def slices(
    files: Inputs,
    config: ConfigPath = None,
    model: Annotated[str | None, Option(help="Only this model.")] = None,
    class_: Annotated[str | None, Option("--class", help="[default: the positive one]")] = None,
    metric: Annotated[
        Literal["recall", "precision", "f1", "accuracy", "coverage"] | None,
        Option(help="[default: recall, or with no class accuracy]"),
    ] = None,
    since: When = None,
    until: When = None,
    form: Annotated[Literal["table", "json"], Option("--format")] = "table",
    encoding: Encoding = "utf-8",
) -> None:
    """Find the kinds of case in which a model is surely worse than elsewhere."""
    settings = configured(config)
    settings = settings.model_copy(update={"history": settings.history or History()})
    loop, _ = replayed(files, settings.with_every_input(), encoding, history=bool(since or until))
    asked = {"model": model, "class": class_, "metric": metric, "since": since, "until": until}
    view = loop.view()
    if not any(len(view.model(name).sample.rows) for name in view.models):
        raise Failure("The records have no other field to slice by. Add the model's inputs.")
    found = cast(list[WeakSlice], answer(view, "slices", asked))
    if form == "json":
        print(json.dumps(found, indent=2))
        return
    screen = terminal.console()
    for each in found:
        about = f"{each['model']}: " if len(view.models) > 1 else ""
        screen.print(text(about + each["summary"]), soft_wrap=True)
        screen.print(text(f"  95% interval: {each['lower']:.2f} to {each['upper']:.2f}", "dim"))
    if not found:
        screen.print("No slice is weaker than chance explains.")
