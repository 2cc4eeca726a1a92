"""What is kept of a prediction's probabilities for several classes. It is stored."""

import msgspec

ALL_KEPT_UP_TO = 32
FEWEST_KEPT = 24


class Chances(msgspec.Struct, array_like=True, gc=False):
    """With no `names`, what was sent were no probabilities."""

    names: list[str] = []
    """Likeliest first."""
    values: list[float] = []
    classes: int = 0
    """How many had a probability; 0 if only some of the model's classes did."""
    answered: tuple[str, float] | None = None
    """The answer's own, if it came in the same record and is not among the others."""


pack_chances = msgspec.msgpack.Encoder().encode
unpack_chances = msgspec.msgpack.Decoder(Chances).decode
