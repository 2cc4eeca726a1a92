"""Finds the alerts of objectives that `metrics.include` and `metrics.exclude` would silence."""

from collections.abc import Iterator

from recalld.config.settings import Config
from recalld.exporter.text import is_wanted


def silenced_alerts(config: Config) -> Iterator[str]:
    goals = [goal for model in config.every_model for goal in model.objectives]
    for prefix in sorted({"segment_" if goal.segment else "" for goal in goals}):
        names = [prefix + name for name in ("incident", "objective", "objective_breached")]
        if not is_wanted(config.metrics, names[0]) and not all(
            is_wanted(config.metrics, n) for n in names[1:]
        ):
            yield (
                f"`metrics.exclude` or `metrics.include` leaves out {names[0]}, so no alert can "
                f"fire for an objective{' on a segment' if prefix else ''}. To export fewer series "
                "safely, set `metrics: {lean: true}`."
            )
