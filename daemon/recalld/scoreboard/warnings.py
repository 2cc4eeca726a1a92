"""Signs that a model's scores mean less than they seem to."""

from collections.abc import Iterator, Mapping

from recalld.names import show
from recalld.scoreboard.view import View


def model_warnings(view: View, model: str, fewest: int) -> Iterator[tuple[str, str]]:
    """Each warning's name and message, for a model with at least `fewest` pairs."""
    matrix = view.counted(model)
    if matrix.whole.pairs < fewest:
        return
    answers = sorted({matrix.names[i] for i in matrix.answers.tolist()} - {""})
    predictions = sorted({matrix.names[i] for i in matrix.predictions.tolist()} - {""})
    if answers and predictions and set(answers).isdisjoint(predictions):
        yield (
            "no class in common",
            f"model {show(model)}: answers ({_some(answers)}) and predictions "
            f"({_some(predictions)}) share no class. If they are spelled apart, map them with "
            "`aliases`.",
        )
    for verdict in view.verdicts:
        name = verdict.subject.class_
        if verdict.subject.model == model and name and name not in (*answers, *predictions):
            yield (
                f"objective on {name}",
                f"model {show(model)}: an objective names the class {show(name)}, which has not "
                f"occurred. The answers are {_some(answers)}.",
            )


def join_warning(view: View, sample_ids: Mapping[str, str], fewest: int) -> str | None:
    """A message if both halves keep arriving and no id has ever matched."""
    unmatched = [*view.counters("pending").items(), *view.counters("expired").items()]
    least = min(
        sum(n for (_, half), n in unmatched if half == each) for each in ("prediction", "answer")
    )
    if least < fewest or len(sample_ids) < 2 or any(view.counters("answered").values()):
        return None
    prediction, answer = (show(sample_ids[h].partition("\0")[0]) for h in ("prediction", "answer"))
    return (
        f"No answer has matched a prediction. A prediction has the id {prediction}, and an answer "
        f"{answer}. Check `fields.id`, `join.horizon`, and any model that the answers name."
    )


def _some(names: list[str]) -> str:
    return ", ".join(map(show, names[:4])) + (", ..." if len(names) > 4 else "")
