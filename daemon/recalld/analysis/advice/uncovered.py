"""Says which predictions no pair stands for, and what to do about it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from recalld.analysis.scores.card import Card
from recalld.analysis.scores.cards import Uncovered, Why
from recalld.config.values import DAY, HOUR, MINUTE
from recalld.ingest.strata import scores_of_bands
from recalld.names import show, some

_MOST_SAID = 5
_OF_SIGNS = {
    Why.UNEVEN: "predictions of {beside} are answered more often than those of {}. Either answers "
    "were chosen by the prediction, or some answers are reported more, and the counts cannot tell",
    Why.ONLY_POSITIVES: "no answer is ever {}, though most of its predictions go unanswered. It "
    "looks as if only the other classes are reported",
    Why.ONLY_MISTAKES: "every answer so far is a mistake, and most predictions have none. It looks "
    "as if only mistakes are reported, or right predictions far later",
    Why.DELAYS_UNSEEN: "some kinds of pair are answered sooner than others, and answers are "
    "still coming to the oldest predictions. The first horizon will show how late they come",
    Why.HORIZON_TOO_SHORT: "answers keep coming up to the horizon, which cuts off some kinds of "
    "pair more than others",
    Why.NOT_DUE: "some kinds of pair are answered far sooner than others, and too few of those are "
    "due here to stand for the rest. Look at a longer window",
    Why.DEFAULTS_WAIT: "most waiting predictions will end as {}, and no such pair here can stand "
    "for them yet. Look at a window that is longer than the horizon",
    Why.TWO_VOCABULARIES: "answers and predictions use different words for their classes",
}
_WORDS = _OF_SIGNS | {
    Why.ALL_WITHHELD: "every prediction of {} was withheld, so nothing stands for them. Let a "
    "random few through",
    Why.NONE_ANSWERED: "no prediction of {} has an answer, so nothing stands for them. Have a "
    "random few reviewed",
    Why.NO_PICK_ANSWERED: "no pick of {} has an answer, so nothing stands for them. If reviewers "
    "skip such picks, have them take the queue in its order. Else look at a longer window",
    Why.ONLY_JUDGED: "only the judge {judge} has answered the predictions of {}, and nothing says "
    "how often it is right. To begin, have people answer 100 or so that were picked at random",
    Why.TOO_YOUNG: "the predictions of {} are too young to have had their answers. Look at a "
    "longer window",
    Why.LAST_PAIRS: "a `lastN` window holds only pairs, so it cannot tell how many predictions of "
    "{} they stand for. Look at a window of time",
}


class Explanation(NamedTuple):
    """One likely cause of missing answers, and the config that suits it."""

    when: str
    config: str


_EXPLANATIONS = {
    Why.UNEVEN: [
        Explanation("If reviewers choose by the prediction", "join: {sampled: true}"),
        Explanation("If acting on a prediction prevents its answer", "fields: {withheld: FIELD}"),
    ],
    Why.ONLY_MISTAKES: [Explanation("To have a fair sample reviewed", "review: {per_day: 100}")],
    Why.TWO_VOCABULARIES: [
        Explanation("To map one onto the other", "aliases: {PREDICTION: ANSWER}")
    ],
}


def why_left_out(card: Card) -> Iterator[str]:
    alike = defaultdict[Uncovered, list[Uncovered]](list)
    for each in card.uncovered:
        alike[each._replace(class_="")].append(each)
    for uncovered in sorted(alike.values(), key=lambda each: each[0].why)[:_MOST_SAID]:
        cause = uncovered_in_words(uncovered)
        which = "recall and the other ratios that need every prediction"
        if uncovered[0].why in _OF_SIGNS:
            which = "the ratios that this could move"
        remedies = (f" {each.when}, set `{each.config}`." for each in explanations(uncovered[0]))
        yield f"{which} are left out: {cause}.{''.join(remedies)}"


def explanations(uncovered: Uncovered) -> list[Explanation]:
    """What may be behind it, each with the line of config that says so.

    >>> explanations(Uncovered(Why.ONLY_POSITIVES, "legit"))[0].config
    'join: {default_answer: legit}'
    """
    why, name = uncovered.why, uncovered.class_
    name = name if re.fullmatch(r"\w+", name) else json.dumps(name, ensure_ascii=False)
    default = Explanation(
        f"If no answer means {show(uncovered.class_)}", f"join: {{default_answer: {name}}}"
    )
    if why is Why.HORIZON_TOO_SHORT:
        return [
            Explanation("To wait long enough", f"join: {{horizon: {_short(uncovered.horizon)}}}")
        ]
    if why is Why.ONLY_POSITIVES:
        return [default]
    return [*_EXPLANATIONS.get(why, ()), *[default] * (why is Why.UNEVEN)]


def _short(length: int) -> str:
    unit, size = next(
        each for each in (("d", DAY), ("h", HOUR), ("m", MINUTE)) if not length % each[1]
    )
    return f"{length // size}{unit}"


def uncovered_in_words(uncovered: list[Uncovered]) -> str:
    """One sentence for some reasons that differ only by their class.

    >>> uncovered_in_words([Uncovered(Why.NONE_ANSWERED, "ok", (1, 12))]).partition(",")[0]
    "no prediction of 'ok' with a score from 0 to 0.1 (as a probability) has an answer"
    """
    why, _, bands, acted, judge, verdicts, beside, _ = uncovered[0]
    which = some(sorted({each.class_ for each in uncovered} - {""})) or "some kind"
    if acted:
        which += f" for which its baseline predicted {show(acted)}"
    if verdicts:
        which += f" for which the judge {show(judge)} said {some(list(verdicts))}"
    if bands:
        which += " with a score from {:g} to {:g} (as a probability)".format(
            *scores_of_bands(*bands)
        )
    return _WORDS[why].format(which, judge=show(judge), beside=show(beside))
