"""Reads Prometheus' text format."""

from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


@lru_cache(200_000)
def _parsed(series):
    """The library's parser is slow, and tests meet the same series again and again."""
    [family] = text_string_to_metric_families(f"{series} 0")
    [sample] = family.samples
    return sample.name, sample.labels


class Metrics:
    """Names are given without `recalld_`, and the label `class` as `class_`."""

    def __init__(self, text):
        self.text = text
        self.by_name = {}
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                series, _, value = line.rpartition(" ")
                name, labels = _parsed(series)
                sample = Sample(name, dict(labels), float(value))
                self.by_name.setdefault(name.removeprefix("recalld_"), []).append(sample)

    def matching(self, name, /, **labels):
        wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
        return [each for each in self.by_name.get(name, ()) if wanted <= each.labels.items()]

    def __call__(self, name, /, **labels):
        """The one matching value, in the window `all` unless told; None if it is absent."""
        found = self.matching(name, **labels)
        if "window" not in labels:
            found = [each for each in found if each.labels.get("window", "all") == "all"]
        assert len(found) <= 1, found
        return found[0].value if found else None

    def sum(self, name, /, **labels):
        return sum(each.value for each in self.matching(name, **labels))

    def cells(self, window="all", **labels):
        found = self.matching("confusion", window=window, **labels)
        return {(each.labels["answer"], each.labels["prediction"]): each.value for each in found}

    def refused(self):
        return {s.labels["reason"]: s.value for s in self.matching("rejected_total") if s.value}
