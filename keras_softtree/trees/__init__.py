"""Trees as NumPy arrays, with no Keras."""

from keras_softtree.trees.shape import MAX_DEPTH, TreeShape

__all__ = ["MAX_DEPTH", "TreeShape"]
