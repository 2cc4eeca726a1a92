"""Where the marks of the HTML report's charts go, in a box of 420 by 130."""

from collections.abc import Mapping, Sequence
from math import floor
from typing import Any, NamedTuple

_LEFT, _WIDTH, _BOTTOM, _HEIGHT = 38, 370, 108, 100


class Dot(NamedTuple):
    x: float
    y: float
    complete: bool


class Chart(NamedTuple):
    """The texts are the data of SVG paths."""

    low: float
    line: str
    intervals: str
    target: float | None
    dots: list[Dot]


def chart(
    points: Sequence[Mapping[str, Any]], ratio: str, until: int, target: float | None
) -> Chart:
    """The frame takes in every interval. The line breaks at a period with no ratio."""
    known = [each for each in points if each[ratio] is not None]
    least = min([target or 1, *(each.get(f"{ratio}_lower", each[ratio]) for each in known)])
    low = max(0, floor(least * 10 - 0.1) / 10)
    start, end = points[0]["time"], max(points[-1]["end"], until)

    def y(value: float) -> float:
        return round(_BOTTOM - _HEIGHT * (value - low) / (1 - low), 1)

    line, intervals, dots, drawn_until = "", "", [], None
    for each in known:
        x = round(_LEFT + _WIDTH * ((each["time"] + each["end"]) / 2 - start) / (end - start), 1)
        if f"{ratio}_lower" in each:
            intervals += f"M{x} {y(each[f'{ratio}_lower'])}V{y(each[f'{ratio}_upper'])}"
        goes_on = each["complete"] and each["time"] == drawn_until
        if each["complete"]:
            line += f"{'L' if goes_on else 'M'}{x} {y(each[ratio])}"
            drawn_until = each["end"]
        if len(known) < 60 or not goes_on:
            dots.append(Dot(x, y(each[ratio]), each["complete"]))
    return Chart(low, line, intervals, y(target) if target else None, dots)
