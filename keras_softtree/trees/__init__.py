"""Trees as NumPy arrays, with no Keras."""

from keras_softtree.trees.shape import TreeShape

__all__ = ["TreeShape"]
