"""Live accuracy, precision, recall and F1 of production classifiers.

The public Python names are `evaluate`, `connect`, `__version__`, `recalld.cli.main` and
`recalld.client.Client`. The rest may change.
"""

from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["__version__", "connect", "evaluate"]

if TYPE_CHECKING:
    from recalld.api import connect, evaluate
else:

    def __getattr__(name: str) -> object:
        """They load the whole engine, which `recalld.client` must not."""
        if name not in __all__:
            raise AttributeError(f"module 'recalld' has no attribute {name!r}")
        from recalld import api

        return getattr(api, name)
