"""The settings that say where things are in a record."""

from typing import Any, Literal

from pydantic import model_validator

from recalld.config.model import Sampling
from recalld.config.values import Paths, Section, Several


class Fields(Section):
    answer: Paths | None = None
    prediction: Paths | None = None
    score: Paths | None = None
    confidence: Paths | None = None
    id: Paths | None = None
    model: Paths | None = None
    timestamp: Paths | None = None
    weight: Paths | None = None
    withheld: Paths | None = None

    @model_validator(mode="before")
    @classmethod
    def _none_left_blank(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key, path in given.items():
            if path in (None, ""):
                raise ValueError(f"`{key}` is empty. Give a path, or remove the key")
        return given

    @property
    def sampling(self) -> Sampling:
        withheld = Sampling.WITHHELD if self.withheld else Sampling.NONE
        return withheld | Sampling.WEIGHTED if self.weight else withheld


class Shape(Section):
    fields: Fields = Fields()
    preset: Literal["kserve", "sagemaker", "seldon"] | None = None
    batch: bool | None = None
    unset: Several[Literal["answer", "prediction", "score"]] | None = None
    """The fields in which a zero that Protobuf did not write means that there is none."""

    def under(self, general: "Shape") -> "Shape":
        """These settings, with `general` filling the gaps."""
        return Shape.model_construct(
            fields=general.fields.model_copy(update=self.fields.model_dump(exclude_unset=True)),
            preset=self.preset or general.preset,
            batch=general.batch if self.batch is None else self.batch,
            unset=general.unset if self.unset is None else self.unset,
        )
