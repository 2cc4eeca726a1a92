"""Prometheus' text format, many series at a time. The tests hold it to prometheus-client's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

import msgspec
import zstandard

from recalld.config.settings import Metrics
from recalld.serve.exporter.families import COUNTERS, GAUGES, HISTOGRAMS, LEAN

_KINDS = {"gauge": GAUGES, "counter": COUNTERS, "histogram": HISTOGRAMS}
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", '"': '\\"'})


def compressed(raw: bytes) -> bytes:
    """A copy, since the library's own result keeps room for the whole of its input."""
    return bytes(memoryview(zstandard.compress(raw, level=-1)))


@lru_cache(4096)
def label(name: str, value: str) -> bytes:
    r"""
    >>> print(label("class", 'a"\\').decode())
    class="a\"\\"
    """
    return f'{name}="{value.translate(_ESCAPES)}"'.encode()


@cache
def is_wanted(settings: Metrics, name: str) -> bool:
    included, excluded = (
        any(fnmatchcase(name, pattern.removeprefix("recalld_")) for pattern in patterns)
        for patterns in (settings.include, settings.exclude)
    )
    return included and not excluded and (name in LEAN or not settings.lean)


class Text:
    """Series by family. Long runs are kept compressed, so a slow reader holds little memory."""

    def __init__(self, settings: Metrics) -> None:
        self.series = 0
        self.labels_of: Callable[[str | None], Mapping[str, str] | None] = lambda model: {}
        """The further labels of a model's series, or of those about none. None leaves them out."""
        self._settings = settings
        self._runs = defaultdict[str, list[bytes]](list)
        self._lines = defaultdict[str, list[bytes]](list)

    def add(
        self, name: str, labels: Mapping[str, str], value: float | None, suffix: str = ""
    ) -> None:
        if value is not None and is_wanted(self._settings, name):
            if (more := self.labels_of(labels.get("model"))) is None:
                return
            inside = b",".join(label(*each) for each in sorted({**more, **labels}.items()))
            series = f"recalld_{name}{suffix}".encode() + (b"{%b}" % inside if inside else b"")
            self._lines[name].append(b"%b %r\n" % (series, float(value)))
            self.series += 1

    def add_many(self, name: str, labels: Sequence[bytes], values: list[float]) -> None:
        """Adds a run of series. Each of `labels` is in braces, with a space after. None is NaN."""
        if values:
            start = f"recalld_{name}".encode()
            numbers = msgspec.json.encode(values)[1:-1].split(b",")
            pieces = [b"\n" + start] * (3 * len(values))
            pieces[0::3] = labels
            pieces[1::3] = numbers
            pieces[-1] = b"\n"
            self._runs[name].append(compressed(start + b"".join(pieces)))
            self.series += len(values)

    def take(self, other: "Text") -> None:
        for name, runs in other._runs.items():
            self._runs[name] += runs
        for name, lines in other._lines.items():
            self._lines[name] += lines
        self.series += other.series

    def pieces(self) -> Iterator[bytes]:
        """The text, a piece at a time. It may be read again, and by several readers at once."""
        for kind, families in _KINDS.items():
            for name, words in families.items():
                if self._runs.get(name) or self._lines.get(name):
                    yield f"# HELP recalld_{name} {words}\n# TYPE recalld_{name} {kind}\n".encode()
                    yield from map(zstandard.decompress, self._runs.get(name, ()))
                    yield b"".join(self._lines.get(name, ()))
