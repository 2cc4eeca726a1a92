"""An entry of the `sql` section."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from recalld.config.shape import Shape
from recalld.config.values import MINUTE, SECOND, Duration, Several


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
        """Its position is stored under this, so a new password or an edited query keeps it."""
        return f"sql:{self.name or self.table or 'query'}"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        return self
