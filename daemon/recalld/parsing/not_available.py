"""R's `NA`, which is missing among numbers and booleans, and may be a name among words."""

from math import isinf

from recalld.config.model import Model
from recalld.decoding.rows import Column
from recalld.parsing.numbers import number
from recalld.parsing.readers import Readers, chosen

_NA = "NA"


class NotAvailable:
    """Remembers which columns have held words, so that a run of nothing but NA is read alike."""

    def __init__(self) -> None:
        self._words: dict[str, bool] = {"model": True}

    def blank(self, columns: dict[str, Column], readers: Readers) -> None:
        for name, column in columns.items():
            if self._words.get(name) or _NA not in column:
                continue
            if others := {str(value) for value in column if value} - {_NA}:
                self._words[name] = any(map(_is_word, others))
            # With nothing to go by, a segment is more likely North America than unknown.
            if not self._words.get(name, name.startswith("segment")):
                is_class = name in ("answer", "prediction") and readers.asking(_has_it, True)
                blanked = [None if value == _NA else value for value in column]
                columns[name] = chosen(is_class, column, blanked) or blanked


def _has_it(settings: Model) -> bool:
    return _NA in settings.classes or _NA in settings.aliases


def _is_word(text: str) -> bool:
    return isinf(number(text)) and text.strip().upper() not in ("TRUE", "FALSE", "T", "F")
