"""Rewrites the one packed shape of format 2 that format 3 cannot read as it is.

An objective's test kept its sampling rates by predicted class, and now keeps them by stratum too.
Every other shape only gained fields, whose defaults say that formats 1 and 2 did not keep them.
"""

from typing import Any

from msgspec import Raw, Struct

from recalld.store.codec import pack, unpack

_RATES = 10
"""Their place in a saved state of the test."""
_NO_STRATUM = (0, 0, "")


class _Model(Struct):
    sums: Raw
    last_pairs: Raw
    objectives: list[tuple[Raw, str, dict[str, Any]]] | None
    examples: Raw


def converted_model(body: bytes) -> bytes | None:
    """None if it needs no change. Raises Unreadable."""
    model, changed = unpack(body, _Model), False
    for _, _, detector in model.objectives or ():
        for state in detector["marks"]:
            rates = {}
            for name, (weight, squares, made, kept, waiting, made_at) in state[_RATES].items():
                long = made + waiting, kept
                rates[name, _NO_STRATUM] = (weight, squares, made, kept, waiting, made_at, *long)
            state[_RATES], changed = rates, changed or bool(rates)
    return pack(model) if changed else None
