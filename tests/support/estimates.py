"""Replays the census with its later answers withheld."""

from recalld.config.values import HOUR
from tests.support.data import rows_of
from tests.support.engine import Engine

LAST_ANSWERED, BLOCK = 68_784, 5000


def census_blocks():
    """For each block: its true recall, recalld's estimate, and the id that it starts at."""
    answers = {row["id"]: row["answer"] for row in rows_of("census-answers.csv.gz")}
    rows = [
        {"id": row["id"], "prediction": row["prediction"], "score": float(row["score"])}
        for row in rows_of("census-predictions.csv.gz")
    ]
    engine = Engine(join={"horizon": "10m"}, windows=["5m"])
    engine.send(*(row | {"answer": answers[row["id"]]} for row in rows[: LAST_ANSWERED + 1]))
    for start in range(LAST_ANSWERED + 1, len(rows) - BLOCK + 1, BLOCK):
        block = rows[start : start + BLOCK]
        found = [row["prediction"] == "1" for row in block if answers[row["id"]] == "1"]
        estimate = engine.wait(HOUR).send(*block).metrics()("estimated_recall", window="5m")
        yield sum(found) / len(found), estimate, start
