"""Simulated groups, whose gaps are read again and again through the product's own loop."""

import numpy as np

from recalld.analysis.query.counts import ALL
from recalld.analysis.summary.gaps import gap_rows
from recalld.config.values import MINUTE
from tests.support.engine import Engine


def ever_exceeded(seed, recalls, sampled=False, readings=12, size=600):
    """Whether `at_most: 0.05` on recall is ever exceeded. A third of the answers are positive."""
    rng, gaps = np.random.default_rng(seed), {"of": "group", "at_most": 0.05, "metrics": "recall"}
    join = {"sampled": True} if sampled else "off"
    engine = Engine(segments={"group": "group"}, gaps=gaps, join=join, windows=[], history="off")
    for reading in range(readings):
        group, answer = rng.integers(len(recalls), size=size), rng.random(size) < 1 / 3
        said = rng.random(size) < np.where(answer, np.array(recalls)[group], 0.1)
        seen = rng.random(size) < (np.where(said, 0.5, 0.2) if sampled else 1)
        rows = enumerate(zip(*(each.tolist() for each in (group, answer, said, seen)), strict=True))
        engine.wait(MINUTE).send(
            *(
                {"id": reading * size + n, "group": g, "prediction": p, "answer": a if s else None}
                for n, (g, a, p, s) in rows
            )
        )
        if any(row["exceeded"] for row in gap_rows(engine.view(), "default", ALL)):
            return True
    return False
