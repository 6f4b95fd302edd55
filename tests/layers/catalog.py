"""One list of every layer, which drives the saving, export and backend tests."""

import keras

from keras_softtree import ConstantLeaf, DropConnectGate, LinearLeaf, SoftTree
from tests.helpers import randomise

LAYERS = {
    "gate": lambda: DropConnectGate(3, 0.5, "dropout", temperature=2, kernel_regularizer="l2"),
    "constant-leaf": lambda: ConstantLeaf(4, 2, kernel_regularizer="l1"),
    "linear-leaf": lambda: LinearLeaf(4, 2, use_bias=True, seed=3),
    "constant-tree": lambda: SoftTree(depth=3, keep_probability=0.5, gate_regularizer="l1"),
    "linear-tree": lambda: SoftTree(depth=2, linear_leaves=True, units=3),
    "hard-tree": lambda: SoftTree(depth=7, linear_leaves=True, num_classes=3, routing="hard"),
    "pruned-tree": lambda: SoftTree(depth=3, leaf_nodes=[1, 11, 12, 6], linear_leaves=True),
}


def model_of(name):
    return randomise(keras.Sequential([keras.Input((4,)), LAYERS[name]()]), scale=0.5)
