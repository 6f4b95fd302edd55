"""Soft trees and forests as scikit-learn estimators."""

from keras_softtree.estimators.kinds import (
    SoftForestClassifier,
    SoftForestRegressor,
    SoftTreeClassifier,
    SoftTreeRegressor,
)

__all__ = ["SoftForestClassifier", "SoftForestRegressor", "SoftTreeClassifier", "SoftTreeRegressor"]
