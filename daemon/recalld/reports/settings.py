"""Which settings a model gets, and from where."""

from collections.abc import Iterator

from pydantic import BaseModel

from recalld.config.load import Loaded
from recalld.config.model import Model
from recalld.config.values import in_words
from recalld.names import show


def origins(loaded: Loaded, main: str, name: str) -> Iterator[str]:
    """A line for each setting that is given."""
    config = loaded.config
    files = {key: path for path, file in loaded.files.items() for key in file.blocks}
    blocks: list[tuple[str, Model]] = [(f"the top level of {main}", config)]
    blocks += [
        (f"{show(key)} in {files.get(key, main)}", config.models[key])
        for key in config.layers.keys_of(name)
    ]
    for key in Model.model_fields:
        if setters := [where for where, block in blocks if key in block.model_fields_set]:
            used = setters if key in ("labels", "join", "review") else setters[-1:]
            value = _written(getattr(config.model(name), key))
            yield f"{key}: {value}  (from {', then '.join(used)})"


def _written(value: object, key: str = "") -> str:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        value = {
            fields[k].alias or k: getattr(value, k) for k in fields if k in value.model_fields_set
        }
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}: {_written(v, k)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_written, value)) + "]"
    if key in ("horizon", "step", "wait") and isinstance(value, int):
        return in_words(value)
    return value if isinstance(value, str) else str(value).lower()
