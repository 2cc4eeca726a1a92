"""Which of a table's columns the config uses."""

import re
from collections.abc import Sequence

import jmespath

from recalld.config.expressions import nodes
from recalld.config.settings import Config
from recalld.config.sql import Sql
from recalld.decoding.envelopes import envelope_keys
from recalld.names import fold, show
from recalld.parsing.fields import OWN_NAMES

_NAMES = re.compile(r'"([^"]+)"|([\w-]+)')
_HALVES = ("answer", "prediction", "score")


class Wanted:
    def __init__(self, config: Config, settings: Sql) -> None:
        self._settings, self._shape = settings, config.shape(settings.place)
        self._paths = [
            path for field, paths in self._shape.fields for path in paths or OWN_NAMES[field]
        ]
        for model in config.every_model:
            self._paths += [path for paths in model.segments.values() for path in paths]
            self._paths += model.review.paths if model.review else []
        self._paths += filter(None, [self._shape.where, settings.cursor])

    def among(self, columns: Sequence[str]) -> list[str]:
        """It may take one that a path only mentions, but leaves none out."""
        signs = envelope_keys(set(columns))
        if signs is None or self._shape.preset or any(set(p) & set("@*") for p in self._paths):
            return list(columns)
        names = set(signs)
        for path in self._paths:
            names |= {path, *path.strip("[]").split(",")}
            names |= {quoted or word for quoted, word in _NAMES.findall(path)}
        folded = set(map(fold, names))
        return [column for column in columns if fold(column) in folded]

    def lack(self, columns: Sequence[str], for_counting: bool) -> str | None:
        """Words that follow "no column". Rows that lack one would be refused for good."""
        known, settings = set(map(fold, columns)), self._settings

        def has(paths: Sequence[str]) -> bool:
            return any(fold(path) in known or not path.isidentifier() for path in paths)

        named = [("cursor", settings.cursor), *(("key", name) for name in settings.key)]
        for setting, name in named:
            if name and fold(name) not in known:
                return f"{show(name)}, which `{setting}` names"
        if not for_counting:
            return None
        for field, paths in settings.fields:
            if paths and not has(paths):
                return f"{show(paths[0])}, which `fields.{field}` names"
        if settings.where and "." not in settings.where and not self._shape.preset:
            for node in nodes(jmespath.compile(settings.where).parsed, "field"):
                if fold(node["value"]) not in known:
                    return f"{show(node['value'])}, which `where` names"
        fields = self._shape.fields
        if self._shape.preset or any(has(getattr(fields, f) or OWN_NAMES[f]) for f in _HALVES):
            return None
        return "for an answer or a prediction. Name one in `fields`"


def spelt_as_in(columns: Sequence[str], name: str) -> str:
    return name if name in columns else next(each for each in columns if fold(each) == fold(name))
