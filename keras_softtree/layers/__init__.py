"""The layers. They use `keras.ops` only, so they run on TensorFlow, JAX and PyTorch."""

from keras_softtree.layers.constant_leaf import ConstantLeaf
from keras_softtree.layers.gate import DropConnectGate
from keras_softtree.layers.linear_leaf import LinearLeaf
from keras_softtree.layers.mixing import mix_leaves
from keras_softtree.layers.soft_tree import SoftTree

__all__ = ["ConstantLeaf", "DropConnectGate", "LinearLeaf", "SoftTree", "mix_leaves"]
