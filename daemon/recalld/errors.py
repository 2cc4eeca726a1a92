"""The failures that are told to the user in a sentence, never in a traceback."""

from importlib.util import find_spec


class Failure(Exception):
    """The command cannot go on."""

    exit_status = 1


class ConfigError(Failure):
    """The flags or the config are wrong."""

    exit_status = 2


class Outage(Failure):
    """A service is away. The daemon counts nothing that depends on it, and tries again."""

    def __init__(self, part: str, message: str) -> None:
        super().__init__(message)
        self.part = part


class Refusal(Exception):
    """One record cannot be counted. `reason` is its label in `recalld_rejected_total`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type["Refusal"], tuple[str, str]]:
        return Refusal, (self.reason, str(self))


REASONS = (
    "malformed",
    "too_large",
    "too_deep",
    "unknown_schema",
    "missing_field",
    "ambiguous_field",
    "bad_value",
    "looks_like_score",
    "unknown_class",
    "bad_score",
    "bad_weight",
    "bad_timestamp",
    "too_many_models",
    "too_many_classes",
    "too_many_waiting",
    "too_many_reviewers",
    "forbidden",
)


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Raise ConfigError, with the install command, unless `module` can be imported."""
    try:
        found = find_spec(module)
    except ModuleNotFoundError:
        found = None
    if found is None:
        raise ConfigError(
            f"{purpose} needs the `{extra}` extra. "
            f"In recalld's source folder, run: pip install '.[{extra}]'"
        )
