"""Error of estimated recall on the census, in blocks of 5,000, with answers withheld."""

import numpy as np
from sklearn.isotonic import IsotonicRegression

from tests.benchmarks.measure import table
from tests.support.data import rows_of
from tests.support.estimates import BLOCK, LAST_ANSWERED, census_blocks


def main(folder):
    true, ours, starts = np.array(list(census_blocks())).T
    rows, told = rows_of("census-predictions.csv.gz"), rows_of("census-answers.csv.gz")
    score, said = np.array([(row["score"], row["prediction"]) for row in rows], float).T
    answer = np.array(
        [row["answer"] for row in sorted(told, key=lambda row: int(row["id"]))], float
    )
    known = slice(LAST_ANSWERED + 1)
    chance = (
        IsotonicRegression(out_of_bounds="clip").fit(score[known], answer[known]).predict(score)
    )
    blocks = [slice(int(start), int(start) + BLOCK) for start in starts]
    guesses = {
        "the truth": true,
        "recalld": ours,
        "isotonic calibration in batch": np.array(
            [chance[b] @ said[b] / chance[b].sum() for b in blocks]
        ),
        "assuming no change": np.full(len(true), answer[known] @ said[known] / answer[known].sum()),
    }
    figures = [
        (n, f"{np.abs(g - true).mean():.4f}", f"{g[true.argmin()]:.3f}") for n, g in guesses.items()
    ]
    table(("", "mean absolute error", "in the worst block"), figures)
