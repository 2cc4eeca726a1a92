"""The settings that say where things are in a record, or in a table."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from recalld.config.expressions import condition
from recalld.config.model import Sampling
from recalld.config.values import MINUTE, SECOND, Duration, Paths, Section, Several, Times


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
    reviewer: Paths | None = None
    withdrawn: Paths | None = None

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


def _format_alone(value: object) -> object:
    return {"format": value} if isinstance(value, str) else value


class Shape(Section):
    fields: Fields = Fields()
    preset: Literal["kserve", "label-studio", "sagemaker", "seldon"] | None = None
    batch: bool | None = None
    unset: Several[Literal["answer", "prediction", "score"]] | None = None
    """The fields in which a zero that Protobuf did not write means that there is none."""
    where: Annotated[str, AfterValidator(condition)] | None = None
    times: Annotated[Times, BeforeValidator(_format_alone)] | None = None

    def under(self, general: "Shape") -> "Shape":
        """These settings, with `general` filling the gaps."""
        times = self.times or general.times
        if self.times and general.times:
            own = {key: getattr(self.times, key) for key in self.times.model_fields_set}
            times = general.times.model_copy(update=own)
        return Shape.model_construct(
            where=self.where or general.where,
            times=times,
            fields=general.fields.model_copy(update=self.fields.model_dump(exclude_unset=True)),
            preset=self.preset or general.preset,
            batch=general.batch if self.batch is None else self.batch,
            unset=general.unset if self.unset is None else self.unset,
        )


class Sql(Shape):
    url: SecretStr = Field(min_length=1)
    table: str | None = Field(default=None, min_length=1)
    query: str | None = Field(default=None, min_length=1)
    cursor: str | None = Field(default=None, min_length=1)
    key: Several[str] = ()
    """The columns that tell rows apart; by default, the table's primary key."""
    timeout: Duration = 5 * MINUTE
    every: Duration = 5 * SECOND
    late: Duration = 5 * MINUTE
    """How long after a row with a greater cursor a row may still commit."""
    name: str | None = Field(default=None, min_length=1)

    @property
    def place(self) -> str:
        """The name of its position in the store. A new password or an edited query keeps it."""
        return f"sql:{self.name or self.table or 'query'}"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        return self
