"""One list of every layer, which drives the saving, export and backend tests."""

import keras
import numpy as np

from keras_softtree import (
    ClassTree,
    ConstantLeaf,
    DropConnectGate,
    LinearLeaf,
    SoftForest,
    SoftTree,
)
from keras_softtree.layers import (
    BoostedForest,
    ClassicTrees,
    ObliviousTrees,
    RuleTree,
    TableFeatures,
)
from keras_softtree.layers.oblivious_trees import Oblivious
from keras_softtree.layers.table_features import Feature
from keras_softtree.trees.conditions import Condition, Term
from keras_softtree.trees.nodes import Nodes
from tests.helpers import randomise


def classic_tree():
    """x[0] <= 0.5 or missing gives 1. Otherwise x[2] <= 0 gives 2, and else 3."""
    arrays = (
        [1, -1, 3, -1, -1],
        [2, -1, 4, -1, -1],
        [0, 0, 2, 0, 0],
        [0.5, 0, 0, 0, 0],
        [1, 0, 0, 0, 0],
    )
    nodes = Nodes(*map(np.array, arrays), np.array([[0], [1], [0], [2], [3]]))
    return ClassicTrees.from_nodes([nodes], 4, np.zeros(1), True, "identity")


def rule_tree():
    gates = {
        0: Condition((Term(0, fill=0.5), Term(3, -0.7), Term(1, 2, members=(-2, 0))), 0.4, 1e-6),
        2: Condition((Term(2),), 0.1),
    }
    layer = RuleTree(gates, 1)
    layer.values.assign([[1.0], [2.0], [3.0]])
    return layer


FEATURES = [
    Feature(3, "number", -1, 1, 0.5, 0.1, 2),
    Feature(0, "category", 1),
    Feature(1, "missing"),
    Feature(2, "raw"),
]


def oblivious_trees():
    """The first asks whether x[0] > 0, then whether x[1] is 2. The second swaps those."""
    bounds = np.array([[[0, np.inf], [1.5, 2.5]], [[1.5, 2.5], [0, np.inf]]])
    values = np.array([[0, 0.1, 0.2, 0.3], [0, 1, 2, 3]])[..., None]
    return ObliviousTrees.of(
        Oblivious(np.array([[0, 1], [1, 0]]), bounds, values, np.ones(1), np.full(4, -9))
    )


def boosted_forest():
    soft = SoftForest(num_trees=2, depth=2, num_classes=2, dtype="float32", seed=1)
    return BoostedForest(TableFeatures(FEATURES[:3]), soft, oblivious_trees())


LAYERS = {
    "gate": lambda: DropConnectGate(3, 0.5, "dropout", temperature=2, kernel_regularizer="l2"),
    "constant-leaf": lambda: ConstantLeaf(4, 2, kernel_regularizer="l1"),
    "linear-leaf": lambda: LinearLeaf(4, 2, use_bias=True, seed=3),
    "constant-tree": lambda: SoftTree(depth=3, keep_probability=0.5, gate_regularizer="l1"),
    "linear-tree": lambda: SoftTree(depth=2, linear_leaves=True, units=3),
    "hard-tree": lambda: SoftTree(depth=7, linear_leaves=True, num_classes=3, routing="hard"),
    "pruned-tree": lambda: SoftTree(depth=3, leaf_nodes=[1, 11, 12, 6], linear_leaves=True),
    "hierarchy-tree": lambda: SoftTree(hierarchy=[1, {"pair": [2, 0]}], linear_leaves=True),
    "pooled-class-tree": lambda: ClassTree([1, {"pair": [2, 0]}, 3], kernel_regularizer="l2"),
    "linear-class-tree": lambda: ClassTree([[4, 1], [2, [3, 0]]], "linear"),
    "constant-forest": lambda: SoftForest(
        num_trees=3, depth=2, num_classes=3, row_fraction=0.5, seed=1
    ),
    "linear-forest": lambda: SoftForest(
        num_trees=2, depth=2, linear_leaves=True, units=2, feature_fraction=0.5, seed=1
    ),
    "classic-tree": classic_tree,
    "rule-tree": rule_tree,
    "oblivious-trees": oblivious_trees,
    "boosted-forest": boosted_forest,
    "table-features": lambda: TableFeatures(FEATURES),
}


def model_of(name):
    return randomise(keras.Sequential([keras.Input((4,)), LAYERS[name]()]), scale=0.5)
