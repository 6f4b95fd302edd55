"""The layers. They use `keras.ops` only, so they run on TensorFlow, JAX and PyTorch."""

from keras_softtree.layers.classic_trees import ClassicTrees
from keras_softtree.layers.constant_leaf import ConstantLeaf
from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.linear_leaf import LinearLeaf
from keras_softtree.layers.mixing import mix_leaves
from keras_softtree.layers.soft_forest import SoftForest
from keras_softtree.layers.soft_tree import SoftTree
from keras_softtree.layers.table_features import TableFeatures

__all__ = [
    "ClassicTrees",
    "ConstantLeaf",
    "DropConnectGate",
    "LinearLeaf",
    "SoftForest",
    "SoftTree",
    "TableFeatures",
    "mix_leaves",
]
