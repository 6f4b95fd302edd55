"""The layers. They use `keras.ops`, so they run on TensorFlow, JAX and PyTorch.

Every class that a `.keras` file can hold is imported here, which registers it.
"""

from keras_softtree.layers import column_codes  # noqa: F401
from keras_softtree.layers.boosted_forest import BoostedForest
from keras_softtree.layers.class_tree import ClassTree
from keras_softtree.layers.classic_trees import ClassicTrees
from keras_softtree.layers.constant_leaf import ConstantLeaf
from keras_softtree.layers.finding import set_routing
from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.linear_leaf import LinearLeaf
from keras_softtree.layers.mixing import mix_leaves
from keras_softtree.layers.oblivious_trees import ObliviousTrees
from keras_softtree.layers.readable.annealing import AnnealTemperature
from keras_softtree.layers.readable.wrapper import Readable
from keras_softtree.layers.rule_tree import RuleTree
from keras_softtree.layers.soft_forest import SoftForest
from keras_softtree.layers.soft_tree import SoftTree
from keras_softtree.layers.table_features import TableFeatures
from keras_softtree.layers.tree_layer import TreeLayer

__all__ = [
    "AnnealTemperature",
    "BoostedForest",
    "ClassTree",
    "ClassicTrees",
    "ConstantLeaf",
    "DropConnectGate",
    "LinearLeaf",
    "ObliviousTrees",
    "Readable",
    "RuleTree",
    "SoftForest",
    "SoftTree",
    "TableFeatures",
    "TreeLayer",
    "mix_leaves",
    "set_routing",
]
