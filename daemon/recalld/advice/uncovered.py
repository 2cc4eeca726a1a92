"""Says which predictions no pair stands for, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterator

from recalld.events.strata import scores_of_bands
from recalld.names import show, some
from recalld.scores.card import Card
from recalld.scores.cards import Uncovered, Why

_MOST_SAID = 5
_WORDS = {
    Why.ALL_WITHHELD: "every prediction of {} was withheld, so nothing stands for them. Let a "
    "random few through",
    Why.NONE_ANSWERED: "no prediction of {} has an answer, so nothing stands for them. Have a "
    "random few reviewed",
    Why.NO_PICK_ANSWERED: "no pick of {} has an answer, so nothing stands for them. If reviewers "
    "skip such picks, have them take the queue in its order. Else look at a longer window",
    Why.ONLY_JUDGED: "only the judge {judge} has answered the predictions of {}, and nothing says "
    "how often it is right. To begin, have people answer 100 or so at random, or set `review`",
    Why.TOO_YOUNG: "the predictions of {} are too young to have had their answers. Look at a "
    "longer window",
    Why.LAST_PAIRS: "a `lastN` window holds only pairs, so it cannot tell how many predictions of "
    "{} they stand for. Look at a window of time",
}


def why_left_out(card: Card) -> Iterator[str]:
    alike = defaultdict[Uncovered, list[Uncovered]](list)
    for each in card.uncovered:
        alike[each._replace(class_="")].append(each)
    for uncovered in sorted(alike.values(), key=lambda each: each[0].why)[:_MOST_SAID]:
        cause = uncovered_in_words(uncovered)
        yield f"recall and the other ratios that need every prediction are left out: {cause}."


def uncovered_in_words(uncovered: list[Uncovered]) -> str:
    """For uncovered that differ only by their class.

    >>> uncovered_in_words([Uncovered(Why.NONE_ANSWERED, "ok", (1, 12))]).partition(",")[0]
    "no prediction of 'ok' with a score from 0 to 0.1 (as a probability) has an answer"
    """
    why, _, bands, acted, judge, verdicts = uncovered[0]
    which = some(sorted({each.class_ for each in uncovered}))
    if acted:
        which += f" for which its baseline predicted {show(acted)}"
    if verdicts:
        which += f" for which the judge {show(judge)} said {some(list(verdicts))}"
    if bands:
        which += " with a score from {:g} to {:g} (as a probability)".format(
            *scores_of_bands(*bands)
        )
    return _WORDS[why].format(which, judge=show(judge))
