"""Simulated teams, each with a way of getting answers, whose true ratios are known.

Each run is a model `old` that acts and a shadow `new`, sent as JSON through the real loop.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from recalld.analysis.query.counts import ALL
from recalld.analysis.scores.card import each_card
from recalld.analysis.summary.comparison import comparisons
from recalld.config.values import MINUTE
from recalld.counts.keys import Scope
from tests.support.engine import Engine

ROUND = 10 * MINUTE
MARGIN = 0.03
RATIOS = ("recall", "precision", "f1", "accuracy")
_JOIN = {"horizon": "3h"}
_SAMPLED = {"join": _JOIN | {"sampled": True}}
_BLOCKS = {"fields": {"withheld": "blocked"}}


class Way(NamedTuple):
    config: dict
    answered: object = np.ones_like
    """The chance of an answer, by the score of the model that acts."""
    blocked: object = np.zeros_like


def _by_class(score):
    return np.where(score >= 0.5, 0.9, 0.15)


def _near_threshold(score):
    return 0.08 + 0.92 * np.exp(-np.abs(np.log(score / (1 - score))))


def _high(score):
    return np.where(score >= 0.8, 0.8, 0)


WAYS = {
    "all answered": Way({"join": _JOIN}),
    "weights": Way({"join": _JOIN, "fields": {"weight": "w"}}, _by_class),
    "sampled by class": Way(_SAMPLED, _by_class),
    "sampled near the threshold": Way(_SAMPLED, _near_threshold),
    "high scores withheld": Way(_BLOCKS | {"join": _JOIN}, blocked=_high),
    "withheld, with a default": Way(
        _BLOCKS | {"join": _JOIN | {"default_answer": 0}}, blocked=_high
    ),
    "withheld and sampled": Way(_BLOCKS | _SAMPLED, _by_class, _high),
}


def drawn(rng, size):
    """Answers, and the scores of `old` and `new`. Recall is 0.86 against 0.825."""
    answer, shared = rng.random(size) < 0.15, rng.normal(size=size)
    old = 2.68 * answer - 1.6 + shared
    new = 2.535 * answer - 1.6 + 0.8 * shared + 0.6 * rng.normal(size=size)
    return answer, *(1 / (1 + np.exp(-2 * each)) for each in (old, new))


@cache
def truth(model):
    answer, old, new = drawn(np.random.default_rng(0), 4_000_000)
    said = (old if model == "old" else new) >= 0.5
    tp = (answer & said).sum()
    values = tp / answer.sum(), tp / said.sum(), 2 * tp / (answer.sum() + said.sum())
    return dict(zip(RATIOS, (*values, (answer == said).mean()), strict=True))


def config_of(way, runs, shadow=True):
    shadows = {f"new{run}": {"baseline": f"old{run}"} for run in runs} if shadow else {}
    return way.config | {"threshold": 0.5, "segments": {"site": "site"}, "models": shadows}


def traffic(rng, way, run, time, size, shadow="paired", corrected=0.0):
    """One round's predictions; its answers, a round later; and corrections, a round after that."""
    predictions, answers, corrections = [], [], []
    for models in {"paired": [("old", "new")], "unpaired": [("old",), ("new",)], None: [("old",)]}[
        shadow
    ]:
        answer, old, new = drawn(rng, size)
        scores = {"old": old.tolist(), "new": new.tolist()}
        acting = np.array(scores[models[0]])
        blocked, chance = rng.random(size) < way.blocked(acting), way.answered(acting)
        seen = ~blocked & (rng.random(size) < chance)
        if "default_answer" in way.config["join"]:
            seen &= answer
        wrong, site = rng.random(size) < corrected, rng.integers(2, size=size).tolist()
        for at in range(size):
            name = f"{models[0]}{run}-{time}-{at}"
            own = [
                {
                    "id": name,
                    "model": f"{model}{run}",
                    "score": scores[model][at],
                    "site": site[at],
                    "timestamp": time,
                }
                for model in models
            ]
            own[0]["blocked"] = bool(blocked[at])
            predictions += own if at % 2 else own[::-1]
            if seen[at]:
                told = {"id": name, "answer": int(answer[at]), "w": 1 / chance[at]}
                answers.append(
                    told | {"answer": int(answer[at] ^ wrong[at]), "timestamp": time + ROUND}
                )
                if wrong[at]:
                    corrections.append(told | {"timestamp": time + 2 * ROUND})
    return predictions, answers, corrections


class Outcome(NamedTuple):
    covered: dict
    """By `old`, `a segment` or `shadow`, and ratio: whether each run's interval held the truth."""
    passed: list
    """For each run: whether any reading let the worse model through the gate."""


def simulated(way, runs, shadow="paired", rounds=6, size=400, seed=1):
    """With corrections, a config change and a restart. The newest predictions have no answers."""
    rng, runs = np.random.default_rng(seed), range(runs)
    config = config_of(way, runs) | {"windows": [], "history": "off"}
    engine, later, passed = Engine(**config), [[], []], dict.fromkeys(runs, False)

    def read_gate():
        view = engine.view()
        for run in runs:
            [found] = comparisons(view, {"model": f"new{run}", "margin": str(MARGIN)})
            passed[run] |= found["verdict"] in ("better", "no worse")

    for turn in range(rounds + 2):
        made = [
            traffic(rng, way, run, engine.now, size, shadow, 0.02) for run in runs if turn < rounds
        ]
        due = later.pop(0)
        later = [
            later[0] + [e for each in made for e in each[1]],
            [e for each in made for e in each[2]],
        ]
        engine.send(*due, *(event for each in made for event in each[0]))
        if turn == rounds // 3:
            config |= {"windows": ["1h"], "objectives": [{"class": 1, "at_least": 0.5}]}
            engine.save().reload(**config)
        if turn == rounds // 2:
            engine.restart()
        if turn:
            read_gate()
        engine.wait(ROUND)
    if "default_answer" in way.config["join"]:
        engine.wait(20 * ROUND)
        while engine.loop.expire():
            pass
    elif way.config["join"].get("sampled"):
        engine.send(
            *(
                {"id": f"young{run}-{at}", "model": f"{model}{run}", "score": 0.9, "site": 0}
                for run in runs
                for at in range(size)
                for model in ("old", "new")
            )
        )
    read_gate()
    return Outcome(_covered(engine.view(), runs), list(passed.values()))


def _covered(view, runs):
    found = {}
    for about, model, *segment in (
        ("old", "old"),
        ("a segment", "old", "site", "0"),
        ("shadow", "new"),
    ):
        scopes = [Scope(f"{model}{run}", *segment) for run in runs]
        groups = view.cards_in_groups(scopes, [ALL], scores=False)
        scores = [c.overall | c.of_class("1") for _, cards in groups for c in each_card(cards)]
        for name, value in truth(model).items():
            found[about, name] = [
                each[f"{name}_lower"] <= value <= each[f"{name}_upper"] if name in each else None
                for each in scores
            ]
    return found


def coverage(held):
    """Of the runs that gave the ratio at all."""
    return np.mean([each for each in held if each is not None])
