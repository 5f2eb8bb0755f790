"""The classifier that decides as soon as it is sure. See docs/methods/early.md."""

from poreloop.models.early.estimator import EarlyClassifier

__all__ = ["EarlyClassifier"]
