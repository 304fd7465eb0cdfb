"""Errors that scikit-learn must recognise. Import this module lazily: it loads scikit-learn."""

from sklearn import exceptions

from mdjl_cli.errors import MdjlError


class NotFittedError(MdjlError, exceptions.NotFittedError):
    """An estimator was used before `fit`."""
