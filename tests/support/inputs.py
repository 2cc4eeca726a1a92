"""Traffic whose inputs are known, for the tests and the benchmark of features."""

import json
from functools import cache

import numpy as np
import pandas as pd

import recalld
from recalld.analysis.features.rows import inputs_of
from recalld.analysis.summary.conditions import leading_change
from recalld.config.values import DAY, HOUR
from tests.support.data import path_of
from tests.support.engine import NOW, Engine

DROP_STARTS = 202_500


@cache
def census():
    """A row for each prediction, with its inputs, its answer and the time of that."""
    said, inputs, told = (
        pd.read_csv(path_of(f"census-{name}.csv.gz"))
        for name in ("predictions", "features", "answers")
    )
    told = told.rename(columns={"timestamp": "answered"})
    return said.drop(columns="year").merge(inputs, on="id").merge(told, on="id").sort_values("id")


def census_inputs():
    return list(census().columns[4:-2])


def made_up(rng, size):
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, size),
            "amount": rng.lognormal(3, 1, size).round(2),
            "country": rng.choice(["DE", "US", "JP", "BR", "FR"], size),
            "is_new": rng.random(size) < 0.3,
        }
    )


def with_recall(inputs, rng, is_weak=False, positives=1.0):
    """0.5 where it is weak, and 0.88 elsewhere."""
    answer = rng.random(len(inputs)) < positives
    found = rng.random(len(inputs)) < np.where(answer, np.where(is_weak, 0.5, 0.88), 0.05)
    return inputs.assign(answer=answer.astype(int), prediction=found.astype(int))


def records(frame):
    return json.loads(frame.to_json(orient="records"))


def planted(inputs, rng):
    """A slice of two features that holds 3% to 6% of the rows, and of which neither is idle."""
    while True:
        sides = []
        for name in rng.choice(inputs.columns, 2, replace=False):
            column, value = inputs[name], inputs[name].iloc[rng.integers(len(inputs))]
            sides.append(column >= value if column.nunique() > 24 else column == value)
        inside = sides[0] & sides[1]
        if 0.03 <= inside.mean() <= 0.06 and min(each.mean() for each in sides) > 2 * inside.mean():
            return inside.to_numpy()


def rows_in(frame, conditions):
    inside = np.ones(len(frame), bool)
    for each in conditions:
        column = frame[each["feature"]]
        if each.get("values"):
            inside &= column.astype(str).str.lower().isin([str(v).lower() for v in each["values"]])
        else:
            low, high = each["from"], each["to"]
            inside &= column.between(
                -np.inf if low is None else low, np.inf if high is None else high
            )
    return np.asarray(inside)


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


def first_slice(frame):
    """Its rows; None if there is no slice."""
    found = recalld.evaluate(frame, config={"features": "*"}).slices()
    return rows_in(frame, found["conditions"][0]) if len(found) else None


def warning(engine):
    view = engine.view()
    return (inputs := inputs_of(view, "default")) and leading_change(view, "default", inputs)


def cycling(rng, time, features):
    """Steady inputs, most of which follow the day or the week."""
    day, weekday = np.sin(2 * np.pi * time / DAY), (time // DAY + 3) % 7
    is_weekend, size = weekday > 4, len(time)
    kinds = [
        lambda: rng.lognormal(3 + 0.5 * day, 1).round(2),
        lambda: np.where(rng.random(size) < 0.5 + 0.4 * day, "EU", rng.choice(["US", "JP"], size)),
        lambda: rng.poisson(3 + 3 * is_weekend),
        lambda: np.where(rng.random(size) < 0.2 + 0.15 * day, np.nan, rng.normal(0, 1, size)),
        lambda: rng.choice([f"c{n}" for n in range(30)], size),
        lambda: rng.random(size) < 0.2 + 0.4 * is_weekend,
        lambda: rng.normal(40, 12, size).round(),
    ]
    columns = {f"x{n}": kinds[n % len(kinds)]() for n in range(features - 2)}
    return pd.DataFrame({"hour": time // HOUR % 24, "weekday": weekday, **columns})


def steady_warnings(seed, days, features, an_hour, looks_an_hour=1):
    """Each time that a warning begins. No answer comes, so no change can be called harmless."""
    rng, step = np.random.default_rng(seed), HOUR // looks_an_hour
    engine, began, was = Engine(features="*", join={"horizon": "1m"}, windows=["1h"]), [], None
    engine.now += int(rng.integers(7 * DAY))
    for _ in range(days * DAY // step):
        size = rng.poisson(
            an_hour / looks_an_hour * (1 + 0.6 * np.sin(2 * np.pi * engine.now / DAY))
        )
        time = np.sort(rng.integers(engine.now, engine.now + step, size))
        frame = cycling(rng, time, features).assign(timestamp=time, prediction=1)
        engine.now += step
        engine.send(*records(frame.assign(id=[f"{t}-{n}" for n, t in enumerate(time)])))
        if (found := warning(engine)) and not was:
            began.append(((engine.now - NOW) / DAY, found["summary"]))
        was = found
    return began
