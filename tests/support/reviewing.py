"""Teams whose answers are known, reviewed through the product's own loop and queue."""

import numpy as np

from recalld.analysis.query.counts import ALL
from recalld.analysis.scores.card import each_card
from recalld.config.values import DAY, HOUR
from recalld.counts.keys import Scope
from recalld.join.review.showing import Shown
from recalld.state.store.codec import unpack
from tests.support.data import rows_of
from tests.support.engine import NOW, Engine


def open_ids(engine, model="default"):
    return [unpack(pick.body, Shown).id for pick in engine.store.picks.open(model, 10**6)]


def simulated_pool(rng, size=50_000, positives=0.05):
    """Answers, predictions and calibrated scores."""
    answers = rng.random(size) < positives
    logit = np.log(positives / (1 - positives)) + 3.2 * (rng.normal(3.2 * answers) - 1.6)
    scores = 1 / (1 + np.exp(-logit))
    return answers, scores >= 0.2, scores


def public_pool(name, positives=0.05, flagged=None):
    """Negatives are repeated until this share is positive. `flagged` moves the threshold."""
    rows = rows_of("imdb.csv.gz" if name == "imdb" else "census-predictions.csv.gz")[:60_000]
    if name == "census":
        given = {row["id"]: row["answer"] for row in rows_of("census-answers.csv.gz")}
        rows = [row | {"answer": given[row["id"]]} for row in rows]
    answers, said, scores = (
        np.array([float(row[key]) for row in rows]) for key in ("answer", "prediction", "score")
    )
    times = round(answers.sum() / (answers == 0).sum() * (1 / positives - 1)) if positives else 1
    answers, said, scores = (e.repeat(np.where(answers, 1, times)) for e in (answers, said, scores))
    if flagged:
        said = scores > np.quantile(scores, 1 - flagged)
    return answers > 0, said > 0, scores.clip(0, 1)


def recall_of(answers, said):
    return (answers & said).sum() / answers.sum()


def uniform_variance(pool, reviews, predictions):
    """Of recall, from so many reviews that are drawn evenly from so many predictions."""
    recall = recall_of(*pool[:2])
    return recall * (1 - recall) / pool[0].mean() * (1 / reviews - 1 / predictions)


class Team:
    """Predictions come through the day, thinner at night, and picks are answered twice a day."""

    def __init__(self, seed, per_day=200, a_day=3000, **config):
        self.rng, self.a_day, self.name = np.random.default_rng(seed), a_day, f"{seed}-"
        settings = {"join": {"horizon": "3d"}, "windows": [], "history": "off"}
        self.engine = Engine(**settings | {"review": {"per_day": per_day}} | config)
        self.truth, self.said = [], []

    def predictions(self, pool):
        """Half a day's."""
        start, rng = self.engine.now, self.rng
        times = np.sort(rng.integers(start, start + 12 * HOUR, rng.poisson(0.9 * self.a_day)))
        times = times[
            rng.random(len(times)) < (1 + 0.8 * np.sin((times - NOW) / DAY * 2 * np.pi)) / 1.8
        ]
        drawn, first = rng.integers(len(pool[0]), size=len(times)), len(self.truth)
        answers, said, scores = (None if each is None else each[drawn].tolist() for each in pool)
        self.truth += answers
        self.said += said
        self.engine.now += 12 * HOUR
        return [
            {"id": f"{self.name}{first + n}", "prediction": said[n], "timestamp": time}
            | ({"score": scores[n]} if scores else {})
            for n, time in enumerate(times.tolist())
        ]

    def answer(self, names):
        self.engine.send(*({"id": n, "answer": self.truth[int(n.split("-")[1])]} for n in names))

    def run(self, pool, days, taken=lambda names: names):
        for _ in range(round(2 * days)):
            self.engine.send(*self.predictions(pool))
            self.answer(taken(open_ids(self.engine)))
        return self

    def scores(self, class_="1"):
        [card] = each_card(self.engine.view().cards([Scope("default")], [ALL], scores=False))
        return card.overall | card.of_class(class_)

    def true_recall(self):
        return recall_of(np.array(self.truth), np.array(self.said))
