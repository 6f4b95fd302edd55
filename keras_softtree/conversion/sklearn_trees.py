"""scikit-learn's trees and forests."""

import warnings
from typing import Any

import numpy as np

from keras_softtree.conversion.probing import check_against, probe_rows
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
    return read_trees(estimator, stop_purity)[1]


def from_spent_forest(forest: Any, *, stop_purity: float = 1.0) -> ClassicTrees:
    """As `from_sklearn`, but it empties the forest, so that the two never fill memory at once.

    The first tree alone is checked against its source.
    """
    from_sklearn(forest.estimators_[0])
    trees, classes = [], hasattr(forest, "classes_")
    while forest.estimators_:
        nodes = _nodes(forest.estimators_.pop(0).tree_, classes, stop_purity)
        kinds = (np.int32, np.int32, np.int32, np.float32, np.bool, np.float32)
        trees.append(Nodes(*map(np.array, nodes, kinds)))
    return _layer(forest, trees)


def read_trees(estimator: Any, stop_purity: float = 1.0) -> tuple[list[Nodes], ClassicTrees]:
    """The estimator's trees as arrays and as a layer, checked against its own answers."""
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
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise InputError(
            f"This {name} has categorical splits, which are not supported. One-hot encode instead."
        )
    members = getattr(estimator, "estimators_", [estimator])
    trees = [_nodes(member.tree_, classes, 1) for member in members]
    layer = _layer(estimator, trees)
    _check(estimator, layer, trees, estimator.predict_proba if classes else estimator.predict)
    if stop_purity < 1:
        trees = [_nodes(member.tree_, classes, stop_purity) for member in members]
        layer = _layer(estimator, trees)
    return trees, layer


def _layer(estimator: Any, trees: list[Nodes]) -> ClassicTrees:
    return ClassicTrees.from_nodes(
        trees,
        estimator.n_features_in_,
        np.zeros(trees[0].value.shape[1]),
        ties_left=True,
        link="identity",
        scale=1 / len(trees),
        feature_names=getattr(estimator, "feature_names_in_", None),
    )


def _check(estimator: Any, layer: ClassicTrees, trees: list[Nodes], predict: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        try:
            predict(np.full((1, estimator.n_features_in_), np.nan))
            specials = [np.nan]
        except ValueError:  # Some options rule out missing values.
            specials = []
        check_against(layer, probe_rows(layer, trees, specials), predict, type(estimator).__name__)


def _nodes(tree: Any, classes: bool, stop_purity: float) -> Nodes:
    value, left = tree.value.reshape(tree.node_count, -1), tree.children_left
    if stop_purity < 1:
        purity = value.max(axis=1) if classes else 1 - tree.impurity / (tree.impurity[0] or 1)
        left = np.where(purity >= stop_purity, -1, left)
    # scikit-learn compares float32 inputs with float64 thresholds. Rounding down keeps the answer.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    return Nodes(left, tree.children_right, tree.feature, threshold, tree.missing_go_to_left, value)
