"""Weak slices and broken inputs in the census data, false warnings, and the cost of 20 features.

SliceLine and NannyML are left out unless they import. PARTS names some of the parts.
"""

import json
import os
import time
from statistics import median

import numpy as np

from recalld.daemon.allocator import calm_collector, tune_malloc
from tests.benchmarks.measure import table
from tests.support import inputs
from tests.support.engine import Engine

RUNS = int(os.environ.get("RUNS", 40))
os.environ.update(NML_DISABLE_USAGE_LOGGING="1")


def by_sliceline(frame):
    """With ages in tenths, since it takes only categories."""
    import pandas as pd
    from sliceline.slicefinder import Slicefinder

    given = frame[inputs.census_inputs()].assign(AGEP=pd.qcut(frame["AGEP"], 10, labels=False))
    finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=30, verbose=False)
    finder.fit(given.to_numpy(), (frame["answer"] != frame["prediction"]).to_numpy(int))
    return finder.transform(given.to_numpy())[:, 0] > 0 if len(finder.top_slices_) else None


def slices():
    rows = []
    for name, search in {"recalld": inputs.first_slice, "SliceLine": by_sliceline}.items():
        first, false, seconds = 0, 0, []
        try:
            for seed in range(RUNS):
                rng = np.random.default_rng(seed)
                some = inputs.census()[inputs.census_inputs()].sample(6000, random_state=seed)
                is_weak, began = inputs.planted(some, rng), time.process_time()
                found = search(inputs.with_recall(some, rng, is_weak))
                seconds.append(time.process_time() - began)
                first += found is not None and inputs.overlap(found, is_weak) >= 0.7
                false += search(inputs.with_recall(some, rng)) is not None
        except ImportError:
            continue
        rows.append((name, first, false, f"{median(seconds):.2f}"))
    table((f"of {RUNS} runs", "the planted slice is first", "a slice in noise", "seconds"), rows)


def broken(seed, how):
    """Nine days of the census, and 1,500 predictions more in which the age is broken."""
    frame = inputs.census()[seed * 15_000 :][:27_500].drop(columns=["id", "answered", "score"])
    age = frame["AGEP"].astype(float)
    return frame.assign(AGEP=age.where(np.arange(len(age)) < 26_000, how(age)))


def delay_of_recalld(frame):
    engine = Engine(features="*")
    for start in (*range(0, 26_000, 2000), *range(26_000, len(frame), 10)):
        part = frame[start : start + (2000 if start < 26_000 else 10)]
        engine.now = int(part["timestamp"].max()) * 1000
        engine.send(*inputs.records(part))
        if start >= 26_000 and (found := inputs.warning(engine)) and found["feature"] == "AGEP":
            return start + 10 - 26_000
    return float("inf")


def delay_of_nannyml(frame, chunk):
    """The break falls in the middle of a chunk."""
    import nannyml

    settings = {"column_names": ["AGEP"], "chunk_size": chunk}
    kind = nannyml.UnivariateDriftCalculator
    if frame["AGEP"].isna().any():
        kind = nannyml.MissingValuesCalculator
    watched = frame[26_000 - chunk // 2 :]
    result = kind(**settings).fit(frame[:20_000]).calculate(watched).filter(period="analysis")
    alerts = np.flatnonzero(result.to_df(multilevel=False).filter(like="alert").any(axis=1))
    return (alerts[0] + 1) * chunk - chunk // 2 if len(alerts) else float("inf")


def breaks():
    rows = []
    for name, how in {"goes null": lambda age: np.nan, "in months": lambda age: age * 12}.items():
        frames = [broken(seed, how) for seed in range(5)]
        delays = {"recalld": list(map(delay_of_recalld, frames))}
        try:
            for chunk in (200, 2000):
                delays[f"NannyML, chunks of {chunk}"] = [delay_of_nannyml(f, chunk) for f in frames]
        except ImportError:
            pass
        rows += [(f"the age {name}", who, median(each), max(each)) for who, each in delays.items()]
    table(("", "by", "median predictions until named", "most, of 5"), rows)


def warnings():
    rates = os.environ.get("RATES", "40 200 1000").split()
    found = {rate: inputs.steady_warnings(int(rate), 30, 50, int(rate)) for rate in rates}
    table(
        ("predictions an hour", "false warnings in 30 days of 50 features"),
        [(r, len(f)) for r, f in found.items()],
    )
    for day, summary in (each for own in found.values() for each in own):
        print(f"Day {day:.1f}: {summary}")


def speed():
    """At 10,000 events a second by the daemon's clock, with a scrape every 15 seconds."""
    tune_malloc()
    calm_collector()
    rng, rows = np.random.default_rng(0), []
    frame = inputs.cycling(rng, rng.integers(0, 10**9, 10_000), 20)
    batch = [
        json.dumps(each).encode()
        for each in inputs.records(inputs.with_recall(frame, rng, positives=0.3))
    ]
    for name, config in [("none", {}), ("20", {"features": "*"})] * 3:
        engine, began = Engine(**config).send(*batch), time.process_time()
        for n in range(100):
            engine.now += 1000
            engine.send(*batch)
            if n % 15 == 14:
                engine.metrics()
        rate, memory = (
            1e6 / (time.process_time() - began),
            engine.view().model("default").sample.size,
        )
        stored = len(engine.save().store.model("default")[1])
        rows.append((name, f"{rate:,.0f}", f"{memory / 1e6:.1f}", f"{stored / 1e6:.1f}"))
    table(("features watched", "events per CPU second", "the sample's MB", "stored MB"), rows)


def main(folder):
    for part in (slices, breaks, warnings, speed):
        if part.__name__ in os.environ.get("PARTS", part.__name__).split():
            part()
