"""Soft trees, soft forests and rules as scikit-learn estimators."""

from keras_softtree.estimators.kinds import (
    RuleTreeClassifier,
    RuleTreeRegressor,
    SoftForestClassifier,
    SoftForestRegressor,
    SoftTreeClassifier,
    SoftTreeRegressor,
)

__all__ = [
    "RuleTreeClassifier",
    "RuleTreeRegressor",
    "SoftForestClassifier",
    "SoftForestRegressor",
    "SoftTreeClassifier",
    "SoftTreeRegressor",
]
