"""Live accuracy, precision, recall and F1 of production classifiers.

The public Python names are `recalld.__version__`, `recalld.cli.main` and `recalld.client.Client`.
The rest may change.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
