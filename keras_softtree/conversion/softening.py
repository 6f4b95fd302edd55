"""Starting a soft tree from a CART tree."""

from typing import Any

import numpy as np

from keras_softtree.conversion.sklearn_trees import read_trees
from keras_softtree.defaults import MAX_DEPTH
from keras_softtree.errors import InputError
from keras_softtree.layers import SoftTree
from keras_softtree.trees.nodes import layout

# A gate's logit changes by about this much over one standard deviation of its feature.
_STEEPNESS = 4
# A class that a leaf has never seen needs a finite logit. Together they get at most this share.
_UNSEEN_SHARE = 1e-4


def soften(
    estimator: Any, x: Any, *, linear_leaves: bool = False, stop_purity: float = 1.0, **options: Any
) -> SoftTree:
    """A `SoftTree` with the shape, splits and leaves of a fitted scikit-learn decision tree.

    Gates steep enough to give the source's answers would have no gradient. So they are gentle, and
    the tree starts with `routing="hard"`, which gives those answers whatever the steepness.
    Training always mixes: after it, call `set_routing(model, "soft")`.

    Args:
        estimator: A `DecisionTreeClassifier` or `DecisionTreeRegressor`, at most 16 deep.
        x: Its training rows, whose spread sets the steepness. They must have no missing values.
            Like any layer, the tree trains best if they are standardised.
        linear_leaves: Whether each leaf also gets a linear map, which starts at zero.
        stop_purity: See `from_sklearn`.
        options: Other arguments of `SoftTree`.
    """
    (source, *others), layer = read_trees(estimator, stop_purity)
    x = np.asarray(layer.in_order(x), np.float32)
    depth = len(source.levels()) - 1
    if others:
        raise InputError(f"Only a single tree can be softened, not a {type(estimator).__name__}.")
    if not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"A tree to soften must be 1 to {MAX_DEPTH} deep. This one is {depth}.")
    if x.ndim != 2 or x.shape[1] != estimator.n_features_in_ or not len(x):
        raise InputError(f"`x` must have shape (rows, {estimator.n_features_in_}), not {x.shape}.")
    if not np.isfinite(x).all() or not np.isfinite(source.threshold).all():
        raise InputError("A soft tree takes no missing values. Fill them in before growing a tree.")

    shape, places = layout(np.c_[source.left, source.right])
    gates, leaves = ([places[n] for n in nodes] for nodes in (shape.gate_nodes, shape.leaf_nodes))
    # Multiplying by a power of two is exact, so a row on a threshold still goes left.
    spread = x.std(axis=0, dtype=np.float64)[source.feature[gates]]
    slope = 2 ** np.round(np.log2(_STEEPNESS / np.where(spread > 0, spread, 1)))
    kernel = np.zeros((x.shape[1], len(gates)))
    kernel[source.feature[gates], np.arange(len(gates))] = -slope

    values, classes = source.value[leaves], hasattr(estimator, "classes_")
    width = values.shape[1]
    if classes:
        values = np.log(np.maximum(values, _UNSEEN_SHARE / width))
        values -= values.mean(axis=1, keepdims=True)
    tree = SoftTree(
        depth=depth,
        leaf_nodes=shape.leaf_nodes,
        linear_leaves=linear_leaves,
        num_classes=width if classes else None,
        units=None if classes else width,
        **{"exact_routing": True, **options, "routing": "hard", "leaf_bias": True},
    )
    tree.build((None, x.shape[1]))
    tree.gates.set_weights([kernel, slope * source.threshold[gates]])
    maps = [np.zeros((*values.shape, x.shape[1]))] if linear_leaves else []
    tree.leaves.set_weights([*maps, values])
    return tree
