"""The classifier that decides as soon as it is sure. docs/early.md describes the method."""

from poreloop.models.early.estimator import EarlyClassifier

__all__ = ["EarlyClassifier"]
