"""Works out what each distinct combination of raw values means, once."""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any

from recalld.config.model import Model
from recalld.config.settings import Config
from recalld.errors import Refusal
from recalld.ingest.event import (
    ANY_MODEL,
    DEFAULT_MODEL,
    Combination,
    CombinationList,
    Value,
    names_in,
)
from recalld.ingest.parsing.classes import IGNORE, IGNORE_ADVICE, resolve
from recalld.ingest.parsing.known_names import KnownNames, check_length
from recalld.ingest.parsing.readers import forbidden
from recalld.ingest.records import Garbled
from recalld.logs import Once
from recalld.names import (
    ABSTAINED,
    WITHDRAWN,
    class_name,
    is_abstention,
    is_among,
    plain_name,
    show,
)

_YES = ("1", "yes", "y", "t")
_NO = ("0", "no", "n", "f")
_MOST_REMEMBERED = 100_000


class ScoreSide(Enum):
    """Stands in for a missing prediction: where the record's score lies."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is hashed for each event

    BELOW = 0
    ABOVE = 1
    NO_PROBABILITY = 2


class Lacking(Refusal):
    """A field is missing. The parser adds what the record has instead."""

    def __init__(self, *fields: str) -> None:
        super().__init__("missing_field", "")
        self.fields = fields


class Ignored(Refusal):
    """An alias drops the row's answer, so it is passed over, and the rest of its record counts."""

    def __init__(self) -> None:
        super().__init__("missing_field", "")


class Combinations(dict[tuple[Any, ...], int]):
    """Maps (model, answer, prediction, withheld), as sent, to a place in `combinations`.

    A combination that is refused maps to ~n, for place n in `refusals`, and is not remembered.
    """

    def __init__(self, config: Config, known_names: KnownNames) -> None:
        self._config = config
        self._known_names = known_names
        self._once = Once()
        self._version = known_names.version
        self.combinations = CombinationList()
        self.refusals: list[Refusal] = []
        self._places: dict[Combination, int] = {}

        @lru_cache(2 * config.limits.models, typed=True)
        def settings_of(raw_model: Any) -> Model:
            return config.model(plain_name(raw_model) or DEFAULT_MODEL)

        self.settings_of: Callable[[object], Model] = settings_of

    def begin_batch(self) -> None:
        self.refusals = []
        self._known_names.begin_batch()
        if len(self) > _MOST_REMEMBERED or self._version != self._known_names.version:
            self.clear()
            self.combinations = CombinationList()
            self._places = {}
            self._version = self._known_names.version

    def mark(self) -> tuple[int, int]:
        return len(self), self._known_names.mark()

    def take_back(self, mark: tuple[int, int]) -> bool:
        """Give up the room of the names that were admitted since. Returns whether there were
        any."""
        if not self._known_names.take_back(mark[1]):
            return False
        while len(self) > mark[0]:
            self.popitem()
        return True

    def __missing__(self, raw: tuple[Any, ...]) -> int:
        try:
            names = self._combination(*raw)
        except Refusal as refusal:
            self.refusals.append(refusal.with_traceback(None))
            return -len(self.refusals)
        place = self._places.setdefault(names, len(self.combinations))
        if place == len(self.combinations):
            self.combinations.append(names)
        self[raw] = place
        return place

    def answer_for(self, model: str, shared: Value) -> Value | None:
        """What an answer that named no model means to one that predicted its id."""
        answer = resolve(self._config.model(model), "answer", shared)
        self._known_names.admit(model, names_in(answer))
        self._warn_of_ignore(model, answer)
        return answer

    def _combination(
        self,
        raw_model: Any,
        raw_answer: Any,
        raw_prediction: Any,
        raw_withheld: Any,
        serves: tuple[str, ...] | None = None,
    ) -> Combination:
        """What some raw values mean. Raises Refusal.

        `serves` are the patterns of the token that it was posted with.
        """
        named = plain_name(raw_model)
        model = named or DEFAULT_MODEL
        settings = self._config.model(model)
        joins = bool(settings.join if named else self._config.joining(serves))
        if raw_answer == WITHDRAWN and not joins:
            raise Refusal("bad_value", "an answer can be withdrawn only by its id, under `join`.")
        if not isinstance(raw_prediction, ScoreSide):
            prediction = resolve(settings, "prediction", raw_prediction)
        elif joins and settings.threshold is None and raw_answer not in (None, ""):
            prediction = None  # an answer that repeats the score is still only an answer
        else:
            prediction = self._decide(model, settings, raw_prediction)
        if prediction is None and joins and not named:
            return Combination(ANY_MODEL, self._shared(raw_answer, serves), None)
        is_withdrawn = raw_answer == WITHDRAWN
        answer = WITHDRAWN if is_withdrawn else resolve(settings, "answer", raw_answer)
        lacking = [f for f, v in (("answer", answer), ("prediction", prediction)) if v is None]
        withheld = prediction is not None and is_set("withheld", raw_withheld)
        if withheld and answer is not None:
            withheld = False
            self._once.warn(
                ("withheld", model),
                f"model {show(model)}: a record is marked as withheld, yet has an answer, so it "
                "counts as a pair. If that answer is only assumed, leave it empty.",
            )
        if len(lacking) > bool(settings.join or withheld or is_abstention(prediction)):
            if answer is None and not isinstance(raw_answer, tuple) and class_name(raw_answer):
                raise Ignored
            raise Lacking(*lacking)
        if not is_among(model, serves):
            raise forbidden(model)
        classes = (names_in(answer) | names_in(prediction)) - {ABSTAINED, WITHDRAWN}
        check_length(self._config.limits, model, *classes)
        self._known_names.admit(model, classes)
        self._warn_of_ignore(model, answer)
        if settings.multilabel:
            self._warn_of_spelling(model, raw_answer)
        is_scored = settings.is_scored(None if is_withdrawn else answer, prediction)
        positive = settings.positive_class if is_scored else None
        return Combination(model, answer, prediction, (), positive, withheld)

    def _decide(self, model: str, settings: Model, side: ScoreSide) -> str:
        if settings.negative_class is None or settings.multilabel:
            raise Lacking("prediction")
        if side is ScoreSide.NO_PROBABILITY:
            raise Refusal(
                "bad_score",
                "the score decides the prediction, but is not from 0 to 1, or within "
                "`score_scale`.",
            )
        if settings.threshold is None:
            self._once.warn(
                "threshold",
                f"model {show(model)}: a record has a score and no prediction, so a score of 0.5 "
                "or more predicts the positive class. Set `threshold` to the model's own.",
            )
        return settings.positive_class if side is ScoreSide.ABOVE else settings.negative_class

    def _shared(self, raw_answer: object, serves: tuple[str, ...] | None) -> Value:
        if raw_answer == WITHDRAWN:
            return WITHDRAWN
        if isinstance(raw_answer, Garbled):
            raise Refusal("bad_value", f"answer: {raw_answer}")
        if isinstance(raw_answer, tuple):
            shared: Value | None = tuple(filter(None, map(class_name, raw_answer)))
        else:
            shared = class_name(raw_answer)
        check_length(self._config.limits, *names_in(shared))
        joining = self._config.joining(serves)
        for settings in joining:
            with suppress(Refusal):
                if shared is not None and resolve(settings, "answer", shared) is not None:
                    return shared
        resolve(joining[0], "answer", shared)  # no model takes it: raise the first one's reason
        raise Ignored if isinstance(shared, str) else Lacking("answer", "prediction")

    def _warn_of_spelling(self, model: str, raw: object) -> None:
        if isinstance(raw, str) and (marks := [mark for mark in ",;|#" if mark in raw]):
            self._once.warn(
                ("multilabel", model),
                f"model {show(model)}: under `multilabel`, {show(raw)} is read as one class. "
                f"If it holds several, put `split(..., '{marks[0]}')` around its path in "
                "`fields`.",
            )

    def _warn_of_ignore(self, model: str, answer: Value | None) -> None:
        if answer == IGNORE and not self._config.model(model).classes:
            self._once.warn(
                (IGNORE, model),
                f"model {show(model)}: the answer {IGNORE} counts as a class. {IGNORE_ADVICE}",
            )


def is_set(field: str, value: object) -> bool:
    word = (class_name(value) or "0").lower()
    if word not in _YES and word not in _NO:
        raise Refusal(
            "bad_value",
            f"{field} {show(value)} is neither true nor false. Give `fields.{field}` an "
            "expression, such as \"action == 'block'\".",
        )
    return word in _YES
