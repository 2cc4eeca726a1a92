"""Plants each kind of breach in a pool of predictions, and asks the product what it is."""

import numpy as np

from recalld.config.values import DAY, HOUR
from tests.support.engine import NOW, Engine


def logit(scores):
    scores = scores.clip(1e-9, 1 - 1e-9)
    return np.log(scores / (1 - scores))


def expit(logits):
    return 1 / (1 + np.exp(-logits))


def raised_threshold(rng, answers, scores, cut, loss):
    return {"cut": np.quantile(scores[answers & (scores >= cut)], loss)}


def shifted_scores(rng, answers, scores, cut, loss):
    lost = logit(raised_threshold(rng, answers, scores, cut, loss)["cut"]) - logit(np.array(cut))
    return {"scores": expit(logit(scores) - lost)}


def unseen_positives(rng, answers, scores, cut, loss):
    hidden = answers & (rng.random(len(scores)) < loss)
    return {"scores": np.where(hidden, rng.choice(scores[~answers], len(scores)), scores)}


def weaker_signal(rng, answers, scores, cut, loss):
    """The positives' scores sink, and the negatives' stay."""
    lower = shifted_scores(rng, answers, scores, cut, loss)["scores"]
    return {"scores": np.where(answers, lower, scores)}


def wrong_answers(rng, answers, scores, cut, loss):
    share = answers.mean()
    return {
        "answers": answers ^ (rng.random(len(answers)) < loss * share / (1 - loss * (1 - share)))
    }


def lost_feed(rng, answers, scores, cut, loss):
    recall = (scores[answers] >= cut).mean()
    kept = (1 - loss) * (1 - recall) / (1 - (1 - loss) * recall)
    return {"answered": (scores < cut) | (rng.random(len(scores)) < kept)}


PLANTS = {
    raised_threshold: "threshold",
    shifted_scores: "threshold",
    unseen_positives: "model",
    weaker_signal: "model",
    wrong_answers: "answers",
    lost_feed: "answers",
}


def planted(seed, pool, plant, loss, pairs, join=False, scored=True, **config):
    """A day as usual, then `pairs` in which recall loses the share `loss`. Gives the breaches."""
    rng, (answers, said, scores) = np.random.default_rng(seed), pool
    cut, events = scores[said].min(), []
    usual = {"answers": answers, "scores": scores, "cut": cut, "answered": np.ones(len(said), bool)}
    changed = usual | plant(rng, answers, scores, cut, loss)
    sizes = 2 * pairs + 1000, round(pairs / changed["answered"].mean())
    hours = 24 * sizes[1] / sizes[0]
    for start, length, size, own in (
        (0, DAY, sizes[0], usual),
        (DAY, hours * HOUR, sizes[1], changed),
    ):
        drawn, times = rng.integers(len(said), size=size), np.sort(rng.integers(length, size=size))
        columns = (own[key][drawn].tolist() for key in ("answers", "scores", "answered"))
        for time, answer, score, answered in zip(
            (NOW + start + times).tolist(), *columns, strict=True
        ):
            event = {"prediction": bool(score >= own["cut"]), "timestamp": time}
            event |= {"score": score} if scored else {}
            about = {"id": len(events), "timestamp": time + 60_000} if join else event
            events += [event | {"id": len(events)}] * join + [about | {"answer": answer}] * answered
    goal = {"class": 1, "at_least": round(said[answers].mean() - 0.04, 3), "step": "10m"}
    config = {
        "windows": [],
        "history": "off",
        "objectives": [goal],
        "join": {} if join else "off",
    } | config
    engine = Engine(**config)
    engine.now = events[-1]["timestamp"] + HOUR
    return engine.send(*events).breaches()
