"""Live accuracy, precision, recall and F1 of production classifiers.

The public Python names are `recalld.__version__` and `recalld.cli.main`. The rest may change.
"""

from importlib.metadata import version

__version__ = version("recalld")
__all__ = ["__version__"]
