"""scikit-learn's trees and forests."""

from typing import Any

import numpy as np

from keras_softtree.errors import InputError, check_number, listing
from keras_softtree.layers import ClassicTrees
from keras_softtree.trees.nodes import Nodes


def from_sklearn(estimator: Any, *, stop_purity: float = 1.0) -> ClassicTrees:
    """A layer that gives a classifier's `predict_proba`, or a regressor's `predict` as columns.

    Args:
        estimator: A fitted decision tree, random forest or extra-trees model.
        stop_purity: Below 1, end each branch at its first node in which one class has this share
            of the rows or, for regression, which has lost this share of the root's variance.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> layer = from_sklearn(DecisionTreeRegressor().fit([[0], [1]], [5, 7]))
    >>> float(layer(np.array([[0.9]]))[0, 0])
    7.0
    """
    trees = read_trees(estimator, stop_purity)
    trees = [tree._replace(value=tree.value / len(trees)) for tree in trees]
    offset = np.zeros(trees[0].value.shape[1])
    return ClassicTrees.from_nodes(trees, estimator.n_features_in_, offset, True, "identity")


def read_trees(estimator: Any, stop_purity: float = 1.0) -> list[Nodes]:
    from sklearn import base, ensemble, tree

    check_number("stop_purity", stop_purity, 0, 1, "(]")
    kinds = (
        *(tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
        *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
        *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    )
    name = type(estimator).__name__
    if not isinstance(estimator, kinds):
        supported = listing(kind.__name__ for kind in kinds)
        raise InputError(f"{name} is not supported. These are: {supported}.")
    if not hasattr(estimator, "n_outputs_"):
        raise InputError(f"This {name} has not been fitted.")
    classes = base.is_classifier(estimator)
    if classes and estimator.n_outputs_ > 1:
        raise InputError(f"A {name} with several targets is not supported.")
    members = getattr(estimator, "estimators_", [estimator])
    return [_nodes(member.tree_, classes, stop_purity) for member in members]


def _nodes(tree: Any, classes: bool, stop_purity: float) -> Nodes:
    value, left = tree.value.reshape(tree.node_count, -1), tree.children_left
    if stop_purity < 1:
        purity = value.max(axis=1) if classes else 1 - tree.impurity / (tree.impurity[0] or 1)
        left = np.where(purity >= stop_purity, -1, left)
    # scikit-learn compares float32 inputs with float64 thresholds. Rounding down keeps the answer.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    return Nodes(left, tree.children_right, tree.feature, threshold, tree.missing_go_to_left, value)
