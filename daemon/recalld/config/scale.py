"""How a model's scores are turned into probabilities."""

from typing import NamedTuple

import numpy as np

from recalld.arrays import Floats
from recalld.config.values import comma_separated

_SLACK = 0.001


class Scale(NamedTuple):
    """`low` is the score of a sure negative, and may be the greater."""

    low: float = 0
    high: float = 1
    logit: bool = False

    @property
    def is_plain(self) -> bool:
        return self == (0, 1, False)

    def chances(self, scores: Floats) -> Floats:
        """NaN stays, and what lies outside the scale becomes infinity.

        >>> Scale(850, 300).chances(np.array([850, 410, 20])).tolist()
        [0.0, 0.8, inf]
        """
        if self.logit:
            chances = np.exp(-np.logaddexp(0, -np.nan_to_num(scores)))
            return np.where(np.isfinite(scores), chances, np.abs(scores))
        values = scores if self.is_plain else (scores - self.low) / (self.high - self.low) + 0.0
        return np.where((values < -_SLACK) | (values > 1 + _SLACK), np.inf, values.clip(0, 1))

    def sent(self, chance: float) -> float:
        """The score that stands for a probability.

        >>> Scale(0, 1000).sent(0.7), Scale(logit=True).sent(0.5)
        (700.0, 0.0)
        """
        if self.is_plain:
            return chance
        inside = min(max(chance, 1e-16), 1 - 1e-16)
        score = (
            np.log(inside / (1 - inside))
            if self.logit
            else self.low + chance * (self.high - self.low)
        )
        return float(f"{score:.9g}")


def scale(given: object) -> Scale:
    if isinstance(given, Scale):
        return given
    if str(given).lower() in ("logit", "logits"):
        return Scale(logit=True)
    try:
        low, high = map(float, comma_separated(given))  # type: ignore[call-overload]
    except (TypeError, ValueError):
        low = high = 0
    if low == high or not np.isfinite(high - low):
        raise ValueError("should be `logit`, or two different numbers as `[low, high]`")
    return Scale(low, high)
