"""Reads the inputs that `features` names. No value of one ever refuses a record."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from math import inf, isinf, nan

import numpy as np

from recalld.arrays import Ints, Numbering
from recalld.config.settings import Config
from recalld.config.shape import Shape
from recalld.errors import Refusal
from recalld.ingest.event import Events
from recalld.ingest.features import (
    FIRST_CATEGORY,
    HEADER,
    MISSING,
    ODD,
    Codes,
    Words,
    id_hash,
    layout_word,
    number_codes,
    packed,
    word_code,
)
from recalld.ingest.ledger import Ledger, Stat
from recalld.ingest.parsing.fields import OWN_NAMES, FieldFinder, keys_in
from recalld.ingest.parsing.numbers import number
from recalld.ingest.parsing.sheet import Parsed, Sheet
from recalld.ingest.records import Column, Row, Rows
from recalld.names import fold, id_name, plain_name
from recalld.wrappers import untagged

FEATURE = "feature "
"""How the name of a feature's column begins."""

_MOST_KEYS = 500
_TRIAL = 200
"""So many values decide whether a field is an id."""
_SIGHTINGS = 3
"""A category's name is stored only once it has come so often."""
_LONGEST = 64
_PERSONAL = re.compile(r"\S@\S+\.|^\d{4}-\d\d-\d\d|^[\da-fA-F-]{24,}$|(?:\S+\s+){6}|\0")
"""A mail address, a date, a UUID or a sentence."""
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uid|key|number|no|phone|time|timestamp|ts|at)$|Id$|ID$")
_NOTHING = ("null", "n/a", "<na>")


class FeatureColumns:
    """Finds the columns that any model's `features` may ask for, in records of one shape."""

    def __init__(self, config: Config, shape: Shape) -> None:
        every = dict.fromkeys(path for model in config.every_model for path in model.features)
        self.named = [path for path in every if not path.endswith("*")]
        self._opened = [path.removesuffix(".*") for path in every if path.endswith(".*")]
        self._has_star = "*" in every
        self._longest = config.limits.name_length
        paths = chain(*OWN_NAMES.values(), *(paths or () for _, paths in shape.fields))
        self._used = {fold(key) for path in paths for key in keys_in(path)}

    def of(self, table: FieldFinder, rows: Rows) -> Iterator[tuple[str, Column | None]]:
        if self._has_star:
            keys = rows.keys if len(rows.keys) <= _MOST_KEYS else _commonest_keys(rows.dicts)
            for key in filter(self._may_be_one, keys):
                if fold(key) not in self._used:
                    yield FEATURE + key, rows.column(key)
        for path in self._opened:
            inner = [untagged(each) for each in table.at([path]) or ()]
            inner = [each if isinstance(each, dict) else {} for each in inner]
            for key in filter(self._may_be_one, _commonest_keys(inner)):
                yield f"{FEATURE}{path}.{key}", [each.get(key) for each in inner]
        for path in self.named:
            yield FEATURE + path, table.at([path])

    def _may_be_one(self, key: object) -> bool:
        is_name = isinstance(key, str) and 0 < len(key) <= self._longest and key.isprintable()
        return is_name and not str(key).startswith("_")


def _commonest_keys(rows: Iterable[Row]) -> list[str]:
    counted = Counter[str](chain.from_iterable(rows))
    return [key for key, _ in counted.most_common(_MOST_KEYS)]


class _Feature:
    """What has been seen of one feature of one model."""

    def __init__(self) -> None:
        self.trial: list[object] | None = []
        self._named = set[int]()
        self._sightings = Counter[int]()

    def looks_like_an_id(self, name: str, values: Column) -> bool:
        """Whether its first values are like ids. It can be true only once, when enough are seen."""
        assert self.trial is not None
        self.trial += (each for each in values if each is not None and each != "")
        if len(self.trial) < _TRIAL:
            return False
        given = self.trial[:_TRIAL]
        self.trial = None
        codes, _ = codes_of(given)
        is_distinct = len(set(map(str, given))) > 0.8 * _TRIAL
        if (codes >= FIRST_CATEGORY).mean() > 0.5:
            return is_distinct or bool((codes == ODD).mean() > 0.5)
        numbers = np.array(list(map(_number, given)))
        numbers = numbers[np.isfinite(numbers)]
        counts_up = (np.diff(numbers) > 0).mean() > 0.9 and not (numbers % 1).any()
        return is_distinct and bool(counts_up or _ID_NAME.search(name))

    def named(self, codes: Codes, most: int) -> list[int]:
        """The categories among these whose name may be kept. Those past the limit become ODD."""
        found, times = np.unique(
            codes[(codes >= FIRST_CATEGORY) & (codes < ODD)], return_counts=True
        )
        if len(self._sightings) > 20 * most:
            self._sightings.clear()
        for code, sightings in zip(found.tolist(), times.tolist(), strict=True):
            if code not in self._named and len(self._named) < most:
                self._sightings[code] += sightings
                if self._sightings[code] >= _SIGHTINGS:
                    self._named.add(code)
        named = [code for code in found.tolist() if code in self._named]
        if len(self._named) >= most and len(named) < len(found):
            codes[np.isin(codes, np.setdiff1d(found, named))] = ODD
        return named


class Features:
    """Turns the values of a record's features into codes.

    `ledger` gives the committed one, which remembers what was found and what was passed over.
    """

    def __init__(self, config: Config, ledger: Callable[[], Ledger]) -> None:
        self._config = config
        self._ledger = ledger
        self._seen = defaultdict[tuple[str, str], _Feature](_Feature)
        self._found: dict[str, set[str]] = {}

    def read(
        self, found: dict[str, Column], sheet: Sheet, events: Events, kept: Ints, parsed: Parsed
    ) -> None:
        """Give the events their features. `found` is by record; `kept` are their rows."""
        columns = {
            name.removeprefix(FEATURE): _by_row(column, sheet) for name, column in found.items()
        }
        coded = cache(lambda name: codes_of(columns.get(name) or [None] * sheet.size))
        predictions = np.flatnonzero(events.where(lambda names: names.prediction))
        for model, among in events.take(predictions).by_model():
            own = predictions[among]
            rows = kept[own]
            has_features = self._config.model(model).features
            if has_features and (watched := self._watched(model, columns, rows, parsed)):
                table = self._table(model, watched, coded, rows, parsed)
                table[:, 1] = _id_hashes(events, own)
                if events.features is None:
                    events.features = np.full(len(events), None)
                events.features[own] = np.fromiter(packed(table), object, len(rows))

    def _watched(
        self,
        model: str,
        columns: dict[str, Column],
        rows: Ints,
        parsed: Parsed,
    ) -> list[str]:
        """One that `*` has found stays, so that it reads as missing if it goes."""
        settings = self._config.model(model)
        ledger = self._ledger()

        def has(stat: Stat, name: str) -> bool:
            return bool(ledger.of(stat, model, name) or parsed.ledger.of(stat, model, name))

        if model not in self._found:
            self._found[model] = set(ledger.by_about(Stat.FEATURE, model))
        known = {name for name in self._found[model] if has(Stat.FEATURE, name)}
        watched = [each for each in settings.features if not each.endswith("*")]
        for name in (*sorted(known), *sorted(columns.keys() - known)):
            is_open = name not in watched and settings.watches(name)
            if not is_open or has(Stat.NO_FEATURE, name):
                continue
            if len(watched) >= self._config.limits.features:
                if not has(Stat.FEATURES_LEFT_OUT, ""):
                    parsed.ledger.add(Stat.FEATURES_LEFT_OUT, model)
            elif name in known or any(map(_is_plain, map(columns[name].__getitem__, rows))):
                watched.append(name)
                self._found[model].add(name)
                parsed.ledger.add(Stat.FEATURE, model, name, name not in known)
        for name in (each for each in watched if each in columns):
            if (seen := self._seen[model, name]).trial is not None:
                values = [columns[name][row] for row in rows[: 10 * _TRIAL].tolist()]
                if not has(Stat.NO_FEATURE, name) and seen.looks_like_an_id(name, values):
                    parsed.ledger.add(Stat.NO_FEATURE, model, name)
        return sorted(name for name in watched if not has(Stat.NO_FEATURE, name))

    def _table(
        self,
        model: str,
        watched: list[str],
        coded: Callable[[str], tuple[Codes, Words]],
        rows: Ints,
        parsed: Parsed,
    ) -> Codes:
        words = parsed.words.setdefault(model, {})
        layout = layout_word(watched)
        words[word_code(layout)] = layout
        table = np.zeros((HEADER + len(watched), len(rows)), np.int32)
        table[0] = word_code(layout)
        for own, name in zip(table[HEADER:], watched, strict=True):
            codes, texts = coded(name)
            own[:] = codes.take(rows)
            if texts:
                named = self._seen[model, name].named(own, self._config.limits.feature_values)
                words.update((code, texts[code]) for code in named)
        return table.T


def codes_of(column: Column) -> tuple[Codes, Words]:
    """37 and "37" are one number, and true and "True" one category."""
    if not isinstance(next((each for each in column if each is not None), None), bool):
        with suppress(ValueError, TypeError, OverflowError):
            return number_codes(np.fromiter(column, np.float64, len(column))), {}
    given = Numbering[object]()
    try:
        place = given.of(column)
    except TypeError:  # a list or a mapping
        place = given.of(map(_plain, column))
    values = list(map(_plain, given))
    numbers = np.array(list(map(_number, values)))
    codes = number_codes(numbers)
    words = Words()
    for at, value in enumerate(values):
        if isinf(numbers[at]) and isinstance(value, str):
            text = _category(value)
            codes[at] = ODD if text is None else word_code(text) if text else MISSING
            if text:
                words[word_code(text)] = text
    return codes.take(place), words


def _is_plain(value: object) -> bool:
    return value is not None and value != "" and not isinstance(untagged(value), list | dict)


def _plain(value: object) -> object:
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    try:
        return plain_name(value)
    except Refusal:
        return inf


def _number(value: object) -> float:
    """A feature's value as a number: NaN if it is missing, and infinite if it is none."""
    if value is None:
        return nan
    try:
        return number(value) if isinstance(value, str) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return inf


def _category(value: str) -> str | None:
    """A feature's value as a category: empty if it is missing, and None if it is odd."""
    try:
        text = plain_name(value) or ""
    except Refusal:
        return None
    if len(text) > _LONGEST or _PERSONAL.search(text) or text.lower() in ("inf", "-inf"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower()
    return "" if text.lower() in _NOTHING else text


def _by_row(column: Column, sheet: Sheet) -> Column:
    """A column by record as one by row. A list as long as its record has a value for each."""
    if "record" not in sheet.columns:
        return column
    found: Column = []
    for record, size in Counter(sheet.columns["record"]).items():
        value = column[record]
        found += value if isinstance(value, list) and len(value) == size else [value] * size
    return found


def _id_hashes(events: Events, places: Ints) -> list[int] | int:
    if events.id is not None:
        return list(map(id_hash, events.id[places].tolist()))
    hashes = []
    for sent in () if events.name is None else events.name[places].tolist():
        try:
            hashes.append(id_hash(id_name(sent)))
        except Refusal:
            hashes.append(0)
    return hashes or 0
